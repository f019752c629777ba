//! Removes every reference from a join's right side to its left. This always runs.
//!
//! When the references are not just conditions that can be lifted, the right side is computed once for each distinct
//! combination of the outer values, and joined back on them (Neumann and Kemper, "Unnesting Arbitrary Queries").

use orq_catalog::SqlError;

use super::rule::{Rule, Rules};
use super::{fuse_group_join, pull_up_correlation};
use crate::limits::MAX_OPERATORS;
use crate::logical::{ColumnId, ColumnSet, Expr, Func, JoinKind, Names, Plan, WindowCall, exprs_of};

pub fn apply(mut plan: Plan, names: &mut Names, rules: &Rules) -> Result<Plan, SqlError> {
    if let Some(fused) = fuse_group_join::apply(&plan, names, rules) {
        return apply(fused, names, rules);
    }
    for input in plan.inputs_mut() {
        *input = apply(std::mem::take(input), names, rules)?;
    }
    let (Plan::Join { left, right, on, .. } | Plan::GroupJoin { left, right, on, .. }) = &mut plan else {
        return Ok(plan);
    };
    let outer_columns_of =
        |right: &mut Plan| -> ColumnSet { right.outer_columns().intersection(&left.outputs()).copied().collect() };
    let outer = outer_columns_of(right);
    if outer.is_empty() {
        return Ok(plan);
    }
    let mut lifted_from = (**right).clone();
    let lifted = pull_up_correlation::lift(&mut lifted_from, &outer);
    if outer_columns_of(&mut lifted_from).is_empty() && rules.fire(Rule::PullUpCorrelation) {
        **right = lifted_from;
        on.extend(lifted);
        return Ok(fuse_group_join::apply(&plan, names, rules).unwrap_or(plan));
    }
    if left.operators() * right.operators() > MAX_OPERATORS {
        return Err(SqlError::limit(format!(
            "written out, the subqueries are over the limit of {MAX_OPERATORS} operators"
        )));
    }
    let values = (**left).clone();
    let (pushed, copies) = Domain { values, outer: &outer, names }.push(std::mem::take(right));
    **right = pushed;
    on.extend(same(&Vec::from_iter(outer), &copies));
    Ok(plan)
}

/// Returns the conditions that each column of `a` is not distinct from its partner in `b`.
fn same(a: &[ColumnId], b: &[ColumnId]) -> Vec<Expr> {
    a.iter().zip(b).map(|(&a, &b)| Expr::from(a).with(Func::Same, &b.into())).collect()
}

/// The outer values that a subquery must be answered for.
struct Domain<'a> {
    values: Plan,
    outer: &'a ColumnSet,
    names: &'a mut Names,
}

impl Domain<'_> {
    /// Makes a new column for a copy of each outer one.
    fn fresh(&mut self) -> Vec<ColumnId> {
        self.outer.iter().map(|&column| self.names.holding(&column.into())).collect()
    }

    fn distinct_values(&mut self) -> (Plan, Vec<ColumnId>) {
        let copies = self.fresh();
        let keys = copies.iter().zip(self.outer).map(|(&copy, &column)| (copy, column.into())).collect();
        (self.values.clone().aggregate(keys, Vec::new()), copies)
    }

    fn is_correlated(&self, plan: &mut Plan) -> bool {
        !plan.outer_columns().is_disjoint(self.outer)
    }

    /// Returns a substitution that makes an expression read the copies in place of the outer columns.
    fn reading(&self, copies: &[ColumnId]) -> impl FnMut(&Expr) -> Expr + use<> {
        let renamed: Vec<(ColumnId, Expr)> = self.outer.iter().copied().zip(exprs_of(copies)).collect();
        move |expr| expr.substitute(&renamed)
    }

    fn push_into(&mut self, input: &mut Plan) -> Vec<ColumnId> {
        let (pushed, copies) = self.push(std::mem::take(input));
        *input = pushed;
        copies
    }

    /// Returns the plan's rows for each combination of outer values, and the columns that hold the combination.
    fn push(&mut self, mut plan: Plan) -> (Plan, Vec<ColumnId>) {
        if !self.is_correlated(&mut plan) {
            let (values, copies) = self.distinct_values();
            return (plan.join(JoinKind::Inner, values, Vec::new()), copies);
        }
        let copies = match &mut plan {
            // The policy pass puts none of its steps over a correlated plan.
            Plan::Scan { .. } | Plan::Values { .. } | Plan::Privacy { .. } => Vec::new(),
            Plan::Filter { input, .. } | Plan::Extend { input, .. } => self.push_into(input),
            Plan::Window { input, partition, .. } => {
                let copies = self.push_into(input);
                partition.splice(0..0, exprs_of(&copies));
                copies
            }
            Plan::Limit { input, selection } => {
                let number = self.names.fresh("row_number");
                let calls = vec![(number, WindowCall::RowNumber)];
                let numbered = std::mem::take(input).window(Vec::new(), selection.order.clone(), calls);
                let mut conditions = selection.as_conditions_on(number);
                if selection.count == Some(1) {
                    // An equality shows that one row is left for each combination of outer values.
                    let place = Expr::integer(selection.offset.saturating_add(1));
                    conditions = vec![Expr::from(number).with(Func::Equal, &place)];
                }
                return self.push(numbered.filter(conditions));
            }
            Plan::Aggregate { input, keys, aggregates } if keys.is_empty() => {
                let (values, copies) = self.distinct_values();
                let inner = self.push_into(input);
                let mut reading = self.reading(&inner);
                let aggregates = aggregates.iter().map(|(id, aggregate)| (*id, aggregate.map(&mut reading))).collect();
                return (values.group_join(std::mem::take(input), same(&copies, &inner), aggregates), copies);
            }
            Plan::Aggregate { input, keys, .. } => {
                let inner = self.push_into(input);
                let copies = self.fresh();
                keys.extend(copies.iter().copied().zip(exprs_of(&inner)));
                return (plan.map_exprs(&mut self.reading(&inner)), copies);
            }
            Plan::Union { columns, inputs } => {
                for (input, row) in inputs {
                    let inner = self.push_into(input);
                    *row = row.iter().map(self.reading(&inner)).chain(exprs_of(&inner)).collect();
                }
                let copies = self.fresh();
                columns.extend(&copies);
                copies
            }
            Plan::Join { kind: JoinKind::Full, left, right, on } => {
                let a = self.push_into(left);
                let b = self.push_into(right);
                let copies = self.fresh();
                *on = on.iter().map(self.reading(&a)).chain(same(&a, &b)).collect();
                let either = exprs_of(&a).into_iter().zip(exprs_of(&b)).map(|(a, b)| a.with(Func::Coalesce, &b));
                return (plan.extend(copies.iter().copied().zip(either).collect()), copies);
            }
            Plan::Join { left, right, on, .. } | Plan::GroupJoin { left, right, on, .. } => {
                let copies = self.push_into(left);
                if self.is_correlated(right) {
                    on.extend(same(&copies, &self.push_into(right)));
                }
                copies
            }
        };
        (plan.map_exprs(&mut self.reading(&copies)), copies)
    }
}
