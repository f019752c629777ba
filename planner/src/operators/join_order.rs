//! The search for a block's join tree: dynamic programming over connected sets of tables, or a greedy pass when those
//! are too many.
//!
//! A step looks one side up by its key, reduces one side to partial aggregates, or forms pairs. Which table's rows a
//! plan ends on decides what later steps cost, so each set keeps its best plan for each such table. An alignment that
//! the query or the parties already have is free. Any tree is sound: inner joins commute and associate.

use std::rc::Rc;

use orq_meter::spend;
use rustc_hash::FxHashMap;

use super::block::{Block, split_over};
use super::condition::Key;
use super::expansion::EXPANSION_OVERHEAD;
use super::group_join::Shape;
use super::{Demand, Lowering};
use crate::limits::MAX_PAIRS;
use crate::logical::{ColumnId, ColumnSet, Expr, columns_of};
use crate::rewrite::Rule;

/// Sets of tables and of classes are bit masks. A larger block is joined as it was written.
const MAX_SEARCHED: usize = 64;
const MAX_EXHAUSTIVE_TABLES: usize = 13;
/// The exhaustive search gives way to the greedy one after this many candidates.
const MAX_CANDIDATES: usize = 300_000;
/// The steps of planning that it takes to price one candidate.
const STEPS_FOR_CANDIDATE: usize = 60;
const PLANS_KEPT: usize = 3;
/// A key of more classes than this is not taken apart.
const MAX_KEY_CLASSES: u32 = 6;
/// A guess at the bits of one partial sum.
const SUM_BITS: usize = 40;

#[derive(Debug)]
pub enum Tree {
    Table(usize),
    /// The left side's rows if the right side is unique on the keys.
    Join(Rc<Tree>, Rc<Tree>),
    /// The left side's rows, with partial aggregates over the right side.
    Reduce(Rc<Tree>, Rc<Tree>),
}

pub struct Choice {
    pub tree: Rc<Tree>,
    pub price: f64,
    /// Whether some step forms the rows of a many-to-many join.
    pub forms_pairs: bool,
}

#[derive(Clone)]
struct Candidate {
    tree: Rc<Tree>,
    tables: u64,
    /// The tables whose rows tell this plan's rows apart.
    distinguishing: u64,
    rows: usize,
    price: f64,
    forms_pairs: bool,
}

/// What does not depend on how a set of tables is joined.
#[derive(Clone, Copy)]
struct Summary {
    classes: u64,
    /// The tables that a class or a condition links it to.
    neighbours: u64,
    /// The bits that later steps read of it, outside the classes.
    outgoing: usize,
    /// The bits of its partial aggregates, if it can be reduced.
    reduced: Option<usize>,
}

struct ClassFacts {
    tables: u64,
    bits: usize,
    domain: usize,
    demanded: bool,
}

struct Search<'a, 'b> {
    lowering: &'a Lowering<'b>,
    block: &'a Block,
    demand: &'a Demand,
    classes: Vec<ClassFacts>,
    /// For each table, the sets of classes that are a key of it.
    keys: Vec<Vec<u64>>,
    /// For each condition, the tables that it reads.
    conditions: Vec<u64>,
    summaries: FxHashMap<u64, Summary>,
    aligned: FxHashMap<(u64, u64, u64), bool>,
    candidates: usize,
}

fn members(mask: u64) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(mask), |rest| Some(rest & rest.wrapping_sub(1)))
        .take_while(|&rest| rest != 0)
        .map(|rest| rest.trailing_zeros() as usize)
}

/// The subsets of `mask` other than itself and the empty one.
fn subsets(mask: u64) -> impl Iterator<Item = u64> {
    std::iter::successors(Some(mask), move |part| Some(part.wrapping_sub(1) & mask))
        .skip(1)
        .take_while(|&part| part != 0)
}

fn mask_of(indices: impl IntoIterator<Item = usize>) -> u64 {
    indices.into_iter().fold(0, |mask, index| mask | 1 << index)
}

impl Lowering<'_> {
    pub(super) fn join_order(&self, block: &Block, demand: &Demand) -> Choice {
        let count = block.tables.len();
        let as_written = || {
            let tree =
                (1..count).fold(Tree::Table(0), |left, table| Tree::Join(Rc::new(left), Rc::new(Tree::Table(table))));
            Choice { tree: Rc::new(tree), price: f64::INFINITY, forms_pairs: false }
        };
        if count.max(block.classes.len()) > MAX_SEARCHED {
            return as_written();
        }
        let mut search = Search::new(self, block, demand);
        let mut parts: Vec<Vec<Candidate>> = (0..count).map(|table| vec![search.single(table)]).collect();
        if count > 2 && !self.rules.fire(Rule::JoinOrder) {
            parts = Vec::from_iter(parts.into_iter().reduce(|left, right| search.joined(&left, &right)));
        } else if let Some(components) = search.exhaustive(&parts) {
            parts = components;
        }
        let plans = search.greedy(parts);
        let best = plans
            .into_iter()
            .map(|plan| (plan.price + search.final_price(&plan), plan))
            .min_by(|a, b| a.0.total_cmp(&b.0));
        best.map_or_else(as_written, |(price, plan)| Choice { tree: plan.tree, price, forms_pairs: plan.forms_pairs })
    }
}

impl<'a, 'b> Search<'a, 'b> {
    fn new(lowering: &'a Lowering<'b>, block: &'a Block, demand: &'a Demand) -> Self {
        let demanded = demand.columns();
        let classes = block.classes.iter().map(|class| {
            let columns = || class.members.iter().map(|(table, id)| &block.tables[*table].columns[id]);
            ClassFacts {
                tables: mask_of(class.members.iter().map(|(table, _)| *table)),
                bits: columns().map(|column| column.width()).min().unwrap_or(0),
                domain: columns().map(|column| column.domain()).min().unwrap_or(0),
                demanded: class.members.iter().any(|(_, id)| demanded.contains(id)),
            }
        });
        let reading = |condition: &Expr| {
            mask_of((0..block.tables.len()).filter(|&table| !condition.avoids(&block.tables[table].ids())))
        };
        let classes = classes.collect();
        let conditions = block.conditions.iter().map(reading).collect();
        let (keys, summaries, aligned) = Default::default();
        let mut search =
            Search { lowering, block, demand, classes, keys, conditions, summaries, aligned, candidates: 0 };
        search.keys = (0..block.tables.len()).map(|table| search.keys_of(table)).collect();
        search
    }

    fn classes_of(&self, tables: u64) -> u64 {
        mask_of((0..self.classes.len()).filter(|&class| self.classes[class].tables & tables != 0))
    }

    /// The smallest sets come first.
    fn keys_of(&self, table: usize) -> Vec<u64> {
        let all = self.classes_of(1 << table);
        let mut keys: Vec<u64> =
            subsets(if all.count_ones() <= MAX_KEY_CLASSES { all } else { 0 }).chain([0, all]).collect();
        keys.sort_by_key(|key| key.count_ones());
        keys.retain(|&key| {
            let ids: Vec<ColumnId> =
                members(key).filter_map(|class| self.block.classes[class].member_in(table)).collect();
            self.block.tables[table].is_unique(&ids, &ids)
        });
        keys
    }

    fn columns_of(&self, tables: u64) -> ColumnSet {
        members(tables).flat_map(|table| self.block.tables[table].ids()).collect()
    }

    fn summary(&mut self, tables: u64) -> Summary {
        if let Some(&known) = self.summaries.get(&tables) {
            return known;
        }
        let classes = self.classes_of(tables);
        let all = self.columns_of(tables);
        let links = members(classes).map(|class| self.classes[class].tables).chain(self.conditions.iter().copied());
        let neighbours = links.filter(|link| link & tables != 0).fold(0, |mask, link| mask | link) & !tables;
        let later = self.block.conditions.iter().zip(&self.conditions).filter(|(_, reads)| *reads & !tables != 0);
        let mut read: ColumnSet =
            columns_of(later.map(|(condition, _)| condition)).union(&self.demand.columns()).copied().collect();
        let mut own = all.clone();
        for class in members(classes) {
            for (_, id) in &self.block.classes[class].members {
                read.remove(id);
                if self.classes[class].tables & !tables != 0 {
                    own.remove(id);
                }
            }
        }
        let columns =
            members(tables).flat_map(|table| &self.block.tables[table].columns).filter(|(id, _)| read.contains(id));
        let outgoing = columns.map(|(_, column)| column.width()).sum();
        let reducible =
            self.demand.exprs.iter().all(|expr| expr.avoids(&own)) && self.lowering.rules.allows(Rule::PreAggregate);
        let split = self
            .demand
            .aggregates
            .as_ref()
            .filter(|_| reducible)
            .and_then(|it| split_over([&own, &all], it, &mut |_| ColumnId(u32::MAX)));
        let reduced = split.map(|(_, partials, _)| partials.len() * SUM_BITS - SUM_BITS / 2);
        *self.summaries.entry(tables).or_insert(Summary { classes, neighbours, outgoing, reduced })
    }

    fn single(&self, table: usize) -> Candidate {
        let rows = self.block.tables[table].rows;
        Candidate {
            tree: Rc::new(Tree::Table(table)),
            tables: 1 << table,
            distinguishing: 1 << table,
            rows,
            price: 0.0,
            forms_pairs: false,
        }
    }

    /// The fewest of `classes` that are known to find at most one row of the plan.
    fn key_among(&mut self, plan: &Candidate, classes: u64) -> Option<u64> {
        if plan.distinguishing.is_power_of_two() {
            let direct =
                self.keys[plan.distinguishing.trailing_zeros() as usize].iter().find(|&&key| key & !classes == 0);
            if direct.is_some() || plan.tables == plan.distinguishing {
                return direct.copied();
            }
        }
        spend(plan.tables.count_ones().pow(2) as usize / 2);
        let mut known = classes;
        let mut found = 0;
        while let Some(table) =
            members(plan.tables & !found).find(|&table| self.keys[table].iter().any(|key| key & !known == 0))
        {
            found |= 1 << table;
            known |= self.summary(1 << table).classes;
        }
        (plan.distinguishing & !found == 0).then_some(classes)
    }

    /// Whether the two plans are on the rows of tables whose alignment on these classes exists.
    fn is_aligned(&mut self, left: &Candidate, right: &Candidate, classes: u64) -> bool {
        let lowering = self.lowering;
        let block = self.block;
        let roots = [left.distinguishing, right.distinguishing];
        let exists = || {
            let tables = roots.map(|root| root.trailing_zeros() as usize);
            let key = |class: usize| {
                let (class, nulls_match) = (&block.classes[class], block.classes[class].nulls_match);
                Some(Key { columns: [class.member_in(tables[0])?, class.member_in(tables[1])?], nulls_match })
            };
            let keys: Option<Vec<Key>> = members(classes).map(key).collect();
            keys.is_some_and(|keys| {
                let sides = || lowering.sides(tables.map(|table| &block.tables[table]), &keys).0;
                lowering.is_aligned(&lowering.graph.tentatively(sides))
            })
        };
        roots.iter().all(|root| root.is_power_of_two())
            && *self.aligned.entry((roots[0], roots[1], classes)).or_insert_with(exists)
    }

    /// A sort on a key that an earlier step must fetch cannot run beside that step's sort.
    fn alignment_price(&mut self, left: &Candidate, right: &Candidate, key: u64, cargo: usize) -> f64 {
        let lowering = self.lowering;
        let bits = self.bits(key);
        let exists = self.is_aligned(left, right, key);
        let is_fetched =
            |plan: &Candidate| members(key).any(|class| self.classes[class].tables & plan.distinguishing == 0);
        let waits = !exists && (is_fetched(left) || is_fetched(right));
        let wait = if waits {
            lowering.prices.serial_sort(left.rows.saturating_add(right.rows), lowering.short_width(bits, left.rows))
        } else {
            0.0
        };
        wait + lowering.alignment_price([left.rows, right.rows], bits, cargo, exists)
    }

    fn bits(&self, classes: u64) -> usize {
        members(classes).map(|class| self.classes[class].bits).sum()
    }

    /// The best way to join `right` to the rows of `left`.
    fn step(&mut self, left: &Candidate, right: &Candidate) -> Candidate {
        spend(STEPS_FOR_CANDIDATE + self.conditions.len());
        self.candidates += 1;
        let lowering = self.lowering;
        let tables = left.tables | right.tables;
        let rows = [left.rows, right.rows];
        let ours = self.summary(left.tables);
        let theirs = self.summary(right.tables);
        let shared = ours.classes & theirs.classes;
        let is_read_later = |class: &usize| self.classes[*class].tables & !tables != 0;
        let passed_on = mask_of(
            members(theirs.classes & !shared).filter(|class| is_read_later(class) || self.classes[*class].demanded),
        );
        let plan = |tree: fn(_, _) -> Tree, distinguishing: u64, rows, price: f64| {
            let tree = Rc::new(tree(left.tree.clone(), right.tree.clone()));
            let forms_pairs = left.forms_pairs || right.forms_pairs || !distinguishing.is_power_of_two();
            Candidate { tree, tables, distinguishing, rows, price: left.price + right.price + price, forms_pairs }
        };
        let stays_inside = !members(theirs.classes & !shared).any(|class| is_read_later(&class))
            && self.conditions.iter().all(|reads| reads & right.tables == 0 || reads & !tables == 0);

        if let Some(key) = self.key_among(right, shared) {
            let planes = theirs.outgoing + self.bits(passed_on | (shared & !key)) + 1;
            let domain = members(key).fold(1usize, |product, class| product.saturating_mul(self.classes[class].domain));
            let aligned = self.alignment_price(left, right, key, planes);
            let price = lowering.table_price(rows, domain, planes).map_or(aligned, |(table, _)| table.min(aligned));
            return plan(Tree::Join, left.distinguishing, left.rows, if right.rows <= 1 { 0.0 } else { price });
        }
        let pairs = left.rows.saturating_mul(right.rows);
        let by_pairs = pairs as f64
            * (self.bits(shared) + 16) as f64
            * lowering.prices.gate
            * if pairs > MAX_PAIRS { 1e3 } else { 1.0 };
        if let Some(bits) = theirs.reduced.filter(|_| stays_inside) {
            let crosses = |(_, reads): &(&Expr, &u64)| **reads & right.tables != 0 && **reads & left.tables != 0;
            let residual: Vec<Expr> =
                self.block.conditions.iter().zip(&self.conditions).filter(crosses).map(|(it, _)| it.clone()).collect();
            let sorted =
                |extra: usize, exists: bool| lowering.alignment_price(rows, self.bits(shared) + extra, bits, exists);
            let price = if residual.is_empty() {
                self.alignment_price(left, right, shared, bits)
            } else {
                let sides = [left.tables, right.tables].map(|side| self.columns_of(side));
                let partials = self.partials(right.tables);
                match lowering.shape(&residual, &sides, rows, &partials) {
                    Some(Shape::Keys | Shape::Band(_)) => sorted(SUM_BITS / 2, false),
                    Some(Shape::Unequal(_)) => 2.0 * sorted(SUM_BITS / 4, false),
                    None => {
                        let fetching = sorted(0, false) + lowering.prices.sweep(right.rows, right.rows, ours.outgoing);
                        if self.key_among(left, shared).is_some() { fetching } else { by_pairs * 2.0 }
                    }
                }
            };
            return plan(Tree::Reduce, left.distinguishing, left.rows, price);
        }
        if self.key_among(left, shared).is_some() {
            // The join turns round and looks the left side up.
            return Candidate {
                tree: Rc::new(Tree::Join(right.tree.clone(), left.tree.clone())),
                ..self.step(right, left)
            };
        }
        let distinguishing = left.distinguishing | right.distinguishing;
        match lowering.context.options.max_join_rows.filter(|&bound| bound < pairs && shared != 0) {
            Some(bound) => {
                let expanded = (bound as f64 + rows[0] as f64 + rows[1] as f64) * EXPANSION_OVERHEAD as f64;
                plan(Tree::Join, distinguishing, bound, by_pairs.min(expanded * 64.0 * lowering.prices.gate))
            }
            None => plan(Tree::Join, distinguishing, pairs, by_pairs),
        }
    }

    fn partials(&self, tables: u64) -> crate::rewrite::pre_aggregate::Aggregates {
        let all = self.columns_of(tables);
        let split =
            self.demand.aggregates.as_ref().and_then(|it| split_over([&all, &all], it, &mut |_| ColumnId(u32::MAX)));
        split.map(|(_, partials, _)| partials).unwrap_or_default()
    }

    /// About what is still to pay for each of a plan's rows.
    fn outlook(&self, plan: &Candidate) -> f64 {
        plan.price + plan.rows as f64 * 400.0 * self.lowering.prices.gate
    }

    /// Adds the ways to join two sets to `kept`.
    fn add_joins(&mut self, left: &[Candidate], right: &[Candidate], kept: &mut Vec<Candidate>) {
        for (a, b) in left.iter().flat_map(|a| right.iter().flat_map(move |b| [(a, b), (b, a)])) {
            let plan = self.step(a, b);
            match kept.iter_mut().find(|known| known.distinguishing == plan.distinguishing) {
                Some(known) if plan.price < known.price => *known = plan,
                Some(_) => {}
                None => kept.push(plan),
            }
        }
    }

    fn pruned(&self, mut plans: Vec<Candidate>) -> Vec<Candidate> {
        plans.sort_by(|a, b| self.outlook(a).total_cmp(&self.outlook(b)));
        // The plans of the whole block are told apart by what follows them, so they all stay.
        if plans.first().is_some_and(|plan| (plan.tables.count_ones() as usize) < self.block.tables.len()) {
            plans.truncate(PLANS_KEPT);
        }
        plans
    }

    fn joined(&mut self, left: &[Candidate], right: &[Candidate]) -> Vec<Candidate> {
        let mut plans = Vec::new();
        self.add_joins(left, right, &mut plans);
        self.pruned(plans)
    }

    /// The best plans for each connected component.
    fn exhaustive(&mut self, singles: &[Vec<Candidate>]) -> Option<Vec<Vec<Candidate>>> {
        if singles.len() > MAX_EXHAUSTIVE_TABLES {
            return None;
        }
        let mut best: Vec<Vec<Candidate>> = vec![Vec::new(); 1 << singles.len()];
        let mut components = Vec::new();
        for tables in 1..best.len() as u64 {
            spend(1 << tables.count_ones());
            let mut plans =
                if tables.is_power_of_two() { singles[tables.trailing_zeros() as usize].clone() } else { Vec::new() };
            for part in subsets(tables).filter(|&part| part < tables ^ part) {
                let left = &best[part as usize];
                let right = &best[(tables ^ part) as usize];
                if !left.is_empty() && !right.is_empty() && self.summary(part).neighbours & tables != 0 {
                    self.add_joins(left, right, &mut plans);
                }
            }
            if self.candidates > MAX_CANDIDATES {
                return None;
            }
            best[tables as usize] = self.pruned(plans);
            if !best[tables as usize].is_empty() && self.summary(tables).neighbours == 0 {
                components.push(best[tables as usize].clone());
            }
        }
        Some(components)
    }

    /// Joins the two parts that add least, linked ones first, until one is left.
    fn greedy(&mut self, mut parts: Vec<Vec<Candidate>>) -> Vec<Candidate> {
        /// Whether the parts are unlinked, and what joining them adds.
        type Rank = (bool, f64);
        while parts.len() > 1 {
            let mut best: Option<(Rank, usize, usize, Vec<Candidate>)> = None;
            for (a, b) in (0..parts.len()).flat_map(|b| (0..b).map(move |a| (a, b))) {
                let unlinked = self.summary(parts[a][0].tables).neighbours & parts[b][0].tables == 0;
                if unlinked && best.as_ref().is_some_and(|(rank, ..)| !rank.0) {
                    continue;
                }
                let plans = self.joined(&parts[a], &parts[b]);
                let rank = (unlinked, self.outlook(&plans[0]) - parts[a][0].price - parts[b][0].price);
                if best.as_ref().is_none_or(|(least, ..)| rank < *least) {
                    best = Some((rank, a, b, plans));
                }
            }
            let Some((_, a, b, plans)) = best else { break };
            parts[a] = plans;
            parts.remove(b);
        }
        parts.pop().unwrap_or_default()
    }

    /// What grouping the plan's rows costs, or else passing them on.
    fn final_price(&mut self, plan: &Candidate) -> f64 {
        let prices = &self.lowering.prices;
        let rows = plan.rows as f64;
        let Some(aggregates) = &self.demand.aggregates else { return self.outlook(plan) - plan.price };
        let sums = (aggregates.len() * SUM_BITS) as f64;
        let keys: Vec<ColumnId> = self.demand.exprs.iter().filter_map(Expr::as_column).collect();
        let classes = self.block.classes.iter().filter(|class| class.members.iter().any(|(_, id)| keys.contains(id)));
        let known: Vec<ColumnId> =
            classes.flat_map(|class| class.members.iter().map(|(_, id)| *id)).chain(keys.iter().copied()).collect();
        let identified = members(plan.distinguishing).all(|table| self.block.tables[table].is_unique(&known, &[]));
        if self.demand.exprs.is_empty() || identified {
            return rows * sums * prices.select / 2.0;
        }
        let columns = || {
            self.block
                .tables
                .iter()
                .flat_map(|table| &table.columns)
                .filter(|(id, _)| keys.contains(id))
                .map(|(_, it)| it)
        };
        let groups = columns().fold(1usize, |product, column| product.saturating_mul(column.domain()));
        let key_bits = if keys.is_empty() { SUM_BITS / 2 } else { columns().map(|column| column.width()).sum() };
        let sorted = self.lowering.alignment_price([1, plan.rows], key_bits, sums as usize, false);
        if keys.is_empty() {
            sorted
        } else {
            sorted.min(rows * groups as f64 * (sums * prices.select / 2.0 + 2.0 * prices.gate))
        }
    }
}
