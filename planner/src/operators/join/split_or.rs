//! The rule `split-or`: a join on an `OR` is made of one cheap join for each branch.
//!
//! The rule is sound because a pair matches exactly if some branch is true of it. Where pairs are formed, each belongs
//! to the first such branch. An extreme is the extreme of the branches' extremes, and a sum follows by inclusion and
//! exclusion.

use orq_catalog::SqlError;

use super::binary::join;
use super::condition::JoinCondition;
use super::group_join::group_join;
use super::many_to_many::{PairingPlan, cut_to_stated_bound, pairs_of};
use crate::logical::{Aggregate, ColumnId, ColumnSet, Expr, Func, JoinKind, Reducer, columns_of};
use crate::operators::lowering::Lowering;
use crate::operators::relation::Relation;
use crate::operators::scalar::filter;
use crate::operators::union::concat;
use crate::physical::{
    Band, Disjunction, Intersection, LEFT, PairingAlgorithm, RIGHT, is_sortable, prefers_several_sorts,
};
use crate::rewrite::Rule;
use crate::value::Column;

/// How the pairs of a join on an `OR` of equalities are formed.
pub struct BranchJoins {
    branches: Vec<Expr>,
    /// Each branch's join has these conditions too: the keys, and a band if there is one.
    shared: Vec<Expr>,
    /// These are tested once, on the pairs of all branches.
    later: Vec<Expr>,
    /// The analyst's bound on the pairs, if some branch needs it.
    stated_bound: Option<usize>,
}

impl BranchJoins {
    /// There is no plan unless each branch is a lookup or an expansion.
    pub fn plan(
        cx: &mut Lowering<'_>,
        left: &Relation,
        right: &Relation,
        condition: &JoinCondition,
    ) -> Result<Option<BranchJoins>, SqlError> {
        let sides = [left.ids(), right.ids()];
        let Some(Disjunction { branches, rest }) = Disjunction::of_equalities(cx.rules, &condition.residual, &sides)
        else {
            return Ok(None);
        };
        if !prefers_several_sorts([left.rows, right.rows]) {
            return Ok(None);
        }
        let mut joins = BranchJoins { branches, shared: condition.equalities(), later: rest, stated_bound: None };
        if [LEFT, RIGHT].into_iter().any(|side| Band::of(&joins.later, &sides, side).is_some()) {
            joins.shared.append(&mut joins.later);
        }
        let whole = PairingPlan::new(cx, left, right, condition).pairing;
        let is_bounded_by_keys = whole.algorithm == Some(PairingAlgorithm::Expansion) && !whole.is_stated;
        for branch in &joins.branches {
            let mut left = left.clone();
            let mut right = right.clone();
            let own = JoinCondition::analyse(&mut cx.evaluator, &mut left, &mut right, &joins.condition_of(branch))?;
            if own.is_lookup(&left, &right) {
                continue;
            }
            let pairing = PairingPlan::new(cx, &left, &right, &own).pairing;
            if is_bounded_by_keys || pairing.algorithm != Some(PairingAlgorithm::Expansion) {
                return Ok(None);
            }
            if pairing.is_stated {
                joins.stated_bound = Some(pairing.bound);
            }
        }
        Ok(Some(joins))
    }

    fn condition_of(&self, branch: &Expr) -> Vec<Expr> {
        [&self.shared[..], &branch.terms(Func::And)].concat()
    }

    pub fn emit(
        &self,
        cx: &mut Lowering<'_>,
        left: &Relation,
        right: &Relation,
        wanted: &ColumnSet,
    ) -> Result<Relation, SqlError> {
        cx.rules.fire(Rule::SplitOr);
        let wanted = wanted | &columns_of(&self.later);
        let mut parts = Vec::new();
        for (place, branch) in self.branches.iter().enumerate() {
            let is_new = Vec::from_iter(self.branches[..place].iter().map(Expr::is_not_true));
            let needed = &wanted | &columns_of(&is_new);
            let pairs = join(cx, JoinKind::Inner, left.clone(), right.clone(), &self.condition_of(branch), &needed)?;
            parts.push(filter(&mut cx.evaluator, pairs, &is_new)?.keeping(&wanted));
        }
        let mut joined = concat(&mut cx.evaluator, &parts)?;
        let mut dependencies = pairs_of(&mut cx.evaluator.names, left, right, joined.rows).dependencies;
        dependencies.add([dependencies.row], joined.ids());
        joined.dependencies = dependencies;
        if let Some(bound) = self.stated_bound {
            joined = cut_to_stated_bound(cx, joined, bound)?;
        }
        filter(&mut cx.evaluator, joined, &self.later)
    }
}

/// How the aggregates over each left row's matches are put together from those of simpler joins.
pub struct BranchAggregates {
    disjunction: Disjunction,
    keys: Vec<Expr>,
    /// Each of these takes the place of the `OR` in one join.
    parts: Vec<Intersection>,
}

fn is_sum(aggregate: &Aggregate) -> bool {
    matches!(aggregate.reducer, Reducer::Sum | Reducer::Count)
}

impl BranchAggregates {
    /// There is no plan unless all of the simpler joins do without pairs.
    pub fn plan(
        cx: &mut Lowering<'_>,
        left: &Relation,
        right: &Relation,
        condition: &JoinCondition,
        aggregates: &[(ColumnId, Aggregate)],
    ) -> Result<Option<BranchAggregates>, SqlError> {
        let combines = |aggregate: &Aggregate| match aggregate.reducer {
            _ if aggregate.exprs().any(Expr::may_fail) => false,
            Reducer::Min | Reducer::Max | Reducer::Only => true,
            _ => is_sum(aggregate) && aggregate.distinct.is_empty(),
        };
        if !aggregates.iter().all(|(_, aggregate)| combines(aggregate)) {
            return Ok(None);
        }
        let has_sums = aggregates.iter().any(|(_, aggregate)| is_sum(aggregate));
        for disjunction in Disjunction::all(cx.rules, &condition.residual) {
            let alone = |branch: &Expr| Intersection { condition: branch.clone(), weight: 1 };
            let parts = if has_sums {
                disjunction.intersections()
            } else {
                Some(disjunction.branches.iter().map(alone).collect())
            };
            let Some(parts) = parts else { continue };
            let keys = [&condition.equalities()[..], &condition.one_sided[LEFT]].concat();
            let plan = BranchAggregates { disjunction, keys, parts };
            if plan.forms_no_pairs(cx, left, right, aggregates)? {
                return Ok(Some(plan));
            }
        }
        Ok(None)
    }

    fn forms_no_pairs(
        &self,
        cx: &mut Lowering<'_>,
        left: &Relation,
        right: &Relation,
        aggregates: &[(ColumnId, Aggregate)],
    ) -> Result<bool, SqlError> {
        let sides = [left.ids(), right.ids()];
        for part in &self.parts {
            let on = self.condition_of(part);
            let mut left = left.clone();
            let mut right = right.clone();
            let condition = JoinCondition::analyse(&mut cx.evaluator, &mut left, &mut right, &on)?;
            if !condition.is_lookup(&left, &right) && !is_sortable(cx.rules, &on, &sides, aggregates) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn condition_of(&self, part: &Intersection) -> Vec<Expr> {
        [&self.keys[..], &self.disjunction.with(&part.condition)].concat()
    }

    /// The aggregates must read only the right side.
    pub fn emit(
        &self,
        cx: &mut Lowering<'_>,
        left: &Relation,
        right: &Relation,
        aggregates: &[(ColumnId, Aggregate)],
    ) -> Result<Vec<Column>, SqlError> {
        cx.rules.fire(Rule::SplitOr);
        let mut joined = left.clone();
        // Each aggregate has a value in each part.
        let mut values = vec![Vec::new(); aggregates.len()];
        for part in &self.parts {
            let mut own = Vec::new();
            for ((_, aggregate), values) in aggregates.iter().zip(&mut values) {
                let id = cx.evaluator.names.aggregating(aggregate);
                own.push((id, aggregate.clone()));
                values.push(Expr::from(id));
            }
            joined = group_join(cx, joined, right.clone(), &self.condition_of(part), &own)?;
        }
        let combined = aggregates.iter().zip(values).map(|((_, aggregate), values)| self.combine(aggregate, values));
        cx.evaluator.evaluate_all(&joined, &Vec::from_iter(combined))
    }

    /// Every match is in some part, and every row of a part is a match.
    fn combine(&self, aggregate: &Aggregate, values: Vec<Expr>) -> Expr {
        let zero = Expr::integer(0);
        match aggregate.reducer {
            Reducer::Min => Expr::call(Func::Least, values),
            Reducer::Max => Expr::call(Func::Greatest, values),
            // If one row matches, each part has that row or none.
            Reducer::Only => Expr::call(Func::Coalesce, values),
            _ => {
                let mut sum = zero.clone();
                for (part, value) in self.parts.iter().zip(&values) {
                    let term = value.with(Func::Coalesce, &zero).with(Func::Multiply, &Expr::integer(part.weight));
                    sum = sum.with(Func::Add, &term);
                }
                Expr::when(Expr::any(values.iter().map(Expr::is_present)), sum, Expr::NULL)
            }
        }
    }
}
