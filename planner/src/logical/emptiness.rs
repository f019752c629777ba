//! Proves that a plan has no rows, from its constants and the schema's types and `CHECK`s alone.

use num_traits::{Signed, Zero};
use orq_catalog::Schema;

use super::expr::Expr;
use super::func::Func;
use super::plan::{JoinKind, Plan};
use super::range_analysis::RangeAnalysis;

/// An answer of no may be wrong.
pub fn is_always_empty(plan: &Plan, schema: &Schema) -> bool {
    is_empty(plan, &RangeAnalysis::of_plan(plan, schema))
}

fn is_empty(plan: &Plan, ranges: &RangeAnalysis) -> bool {
    let never_hold = |conditions: &[Expr]| conditions.iter().any(|condition| is_never_true(condition, ranges));
    match plan {
        Plan::Scan { .. } | Plan::Privacy { .. } => false,
        Plan::Values { rows, .. } => rows.is_empty(),
        Plan::Filter { input, conditions } => never_hold(conditions) || is_empty(input, ranges),
        Plan::Join { kind: JoinKind::Inner, left, right, on } => {
            never_hold(on) || is_empty(left, ranges) || is_empty(right, ranges)
        }
        Plan::Join { kind: JoinKind::Left, left, .. } | Plan::GroupJoin { left, .. } => is_empty(left, ranges),
        Plan::Aggregate { keys, .. } if keys.is_empty() => false,
        Plan::Join { kind: JoinKind::Full, .. }
        | Plan::Aggregate { .. }
        | Plan::Extend { .. }
        | Plan::Window { .. }
        | Plan::Limit { .. }
        | Plan::Union { .. } => plan.inputs().into_iter().all(|input| is_empty(input, ranges)),
    }
}

fn is_never_true(condition: &Expr, ranges: &RangeAnalysis) -> bool {
    let difference = |a: &Expr, b: &Expr| {
        ranges.of(a).and(ranges.of(b))?;
        ranges.of(&a.with(Func::Subtract, b)).filter(|range| !range.counts_rows)
    };
    match condition.as_call() {
        None => *condition == Expr::FALSE || *condition == Expr::NULL,
        Some((Func::And, terms)) => terms.iter().any(|term| is_never_true(term, ranges)),
        Some((Func::Or, terms)) => terms.iter().all(|term| is_never_true(term, ranges)),
        Some((Func::Less, [a, b])) => difference(a, b).is_some_and(|range| !range.low.is_negative()),
        Some((Func::Equal, [a, b])) => {
            difference(a, b).is_some_and(|range| range.low.is_positive() || range.high.is_negative())
        }
        Some((Func::Not, [opposite])) => match opposite.as_call() {
            Some((Func::Less, [a, b])) => difference(a, b).is_some_and(|range| range.high.is_negative()),
            Some((Func::Equal, [a, b])) => difference(a, b).is_some_and(|range| range.magnitude().is_zero()),
            _ => false,
        },
        Some(_) => false,
    }
}
