//! Enumerates join trees, and keeps the cheapest.

use std::rc::Rc;

use orq_meter::spend;

use super::estimate::{Candidate, Estimator, JoinTree, OrderLookup};
use super::mask::{Mask, only_member, overlap, proper_subsets};
use crate::physical::demand::Demand;
use crate::physical::join_graph::{JoinGraph, JoinInput};
use crate::physical::optimizer::Optimizer;
use crate::rewrite::Rule;

/// A join graph with more tables or classes than a mask holds is joined as it was written.
const MAX_SEARCHED: usize = Mask::BITS as usize;
const MAX_EXHAUSTIVE_TABLES: usize = 13;
/// The exhaustive search gives way to the greedy one after this many candidates.
const MAX_CANDIDATES: usize = 300_000;
const PLANS_KEPT: usize = 3;

pub struct JoinOrder {
    pub tree: Rc<JoinTree>,
    pub price: f64,
    /// Whether some step forms the rows of a many-to-many join.
    pub forms_pairs: bool,
}

/// The best plans that are known for one set of tables, the most promising first.
type Plans = Vec<Candidate>;

pub fn choose_join_order<T: JoinInput>(
    optimizer: &Optimizer<'_>,
    joins: &JoinGraph<T>,
    demand: &Demand,
    orders: &dyn OrderLookup,
) -> JoinOrder {
    let tables = joins.tables.len();
    if tables.max(joins.classes.len()) > MAX_SEARCHED {
        return as_written(tables);
    }
    let mut search = Search { estimator: Estimator::new(optimizer, joins, demand, orders), tables, candidates: 0 };
    let mut sets: Vec<Plans> = (0..tables).map(|table| vec![search.estimator.single(table)]).collect();
    if tables > 2 && !optimizer.rules.fire(Rule::JoinOrder) {
        sets = Vec::from_iter(sets.into_iter().reduce(|left, right| search.joined(&left, &right)));
    } else if let Some(components) = search.exhaustive(&sets) {
        sets = components;
    }
    let finished = search.greedy(sets).into_iter().map(|plan| JoinOrder {
        price: plan.price + search.estimator.final_price(&plan),
        tree: plan.tree,
        forms_pairs: plan.forms_pairs,
    });
    finished.min_by(|a, b| a.price.total_cmp(&b.price)).unwrap_or_else(|| as_written(tables))
}

fn as_written(tables: usize) -> JoinOrder {
    let mut tree = Rc::new(JoinTree::Table(0));
    for table in 1..tables {
        tree = Rc::new(JoinTree::Join(tree, Rc::new(JoinTree::Table(table))));
    }
    JoinOrder { tree, price: f64::INFINITY, forms_pairs: false }
}

struct Search<'a, T> {
    estimator: Estimator<'a, T>,
    tables: usize,
    /// How many joins have been priced.
    candidates: usize,
}

/// Two sets of tables that the greedy pass could join next.
struct GreedyStep {
    first: usize,
    second: usize,
    is_cross_join: bool,
    added_price: f64,
    plans: Plans,
}

impl GreedyStep {
    fn is_better_than(&self, other: &GreedyStep) -> bool {
        (self.is_cross_join, self.added_price) < (other.is_cross_join, other.added_price)
    }
}

impl<T: JoinInput> Search<'_, T> {
    /// Adds the ways to join two sets to `kept`, which has one plan for each table whose rows a plan can end on.
    fn add_joins(&mut self, left: &[Candidate], right: &[Candidate], kept: &mut Plans) {
        for a in left {
            for b in right {
                self.add_join(a, b, kept);
                self.add_join(b, a, kept);
            }
        }
    }

    fn add_join(&mut self, left: &Candidate, right: &Candidate, kept: &mut Plans) {
        let plan = self.estimator.join(left, right, &mut self.candidates);
        match kept.iter_mut().find(|known| known.distinguishing == plan.distinguishing) {
            Some(known) if plan.price < known.price => *known = plan,
            Some(_) => {}
            None => kept.push(plan),
        }
    }

    fn pruned(&self, mut plans: Plans) -> Plans {
        plans.sort_by(|a, b| self.estimator.outlook(a).total_cmp(&self.estimator.outlook(b)));
        // The plans for all tables are told apart by what follows them, so they all stay.
        if plans.first().is_some_and(|plan| (plan.tables.count_ones() as usize) < self.tables) {
            plans.truncate(PLANS_KEPT);
        }
        plans
    }

    fn joined(&mut self, left: &[Candidate], right: &[Candidate]) -> Plans {
        let mut plans = Vec::new();
        self.add_joins(left, right, &mut plans);
        self.pruned(plans)
    }

    /// The best plans for each connected component, unless there are too many to try.
    fn exhaustive(&mut self, singles: &[Plans]) -> Option<Vec<Plans>> {
        if singles.len() > MAX_EXHAUSTIVE_TABLES {
            return None;
        }
        let mut best: Vec<Plans> = vec![Vec::new(); 1 << singles.len()];
        let mut components = Vec::new();
        for tables in 1..best.len() as Mask {
            spend(1 << tables.count_ones());
            let mut plans = match only_member(tables) {
                Some(table) => singles[table].clone(),
                None => Vec::new(),
            };
            for subset in proper_subsets(tables).filter(|&subset| subset < tables ^ subset) {
                let left = &best[subset as usize];
                let right = &best[(tables ^ subset) as usize];
                if !left.is_empty() && !right.is_empty() && overlap(self.estimator.neighbours(subset), tables) {
                    self.add_joins(left, right, &mut plans);
                }
            }
            if self.candidates > MAX_CANDIDATES {
                return None;
            }
            let plans = self.pruned(plans);
            if !plans.is_empty() && self.estimator.neighbours(tables) == 0 {
                components.push(plans.clone());
            }
            best[tables as usize] = plans;
        }
        Some(components)
    }

    /// Joins the two sets that add least, linked ones first, until one is left.
    fn greedy(&mut self, mut sets: Vec<Plans>) -> Plans {
        while let Some(step) = self.best_step(&sets) {
            sets[step.first] = step.plans;
            sets.remove(step.second);
        }
        sets.pop().unwrap_or_default()
    }

    fn best_step(&mut self, sets: &[Plans]) -> Option<GreedyStep> {
        let mut best: Option<GreedyStep> = None;
        for second in 0..sets.len() {
            for first in 0..second {
                let left = &sets[first];
                let right = &sets[second];
                let is_cross_join = !overlap(self.estimator.neighbours(left[0].tables), right[0].tables);
                if is_cross_join && best.as_ref().is_some_and(|best| !best.is_cross_join) {
                    continue;
                }
                let plans = self.joined(left, right);
                let added_price = self.estimator.outlook(&plans[0]) - left[0].price - right[0].price;
                let step = GreedyStep { first, second, is_cross_join, added_price, plans };
                if best.as_ref().is_none_or(|best| step.is_better_than(best)) {
                    best = Some(step);
                }
            }
        }
        best
    }
}
