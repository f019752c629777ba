//! Lifts the conditions that tie a subquery to its outer query up into the join between them.
//!
//! Sound because a filter commutes with other filters, inner joins, and operators that keep their left input's rows.

use crate::logical::{ColumnSet, Expr, JoinKind, Plan};

/// Takes from `plan` the conditions that read `outer` and can rise to its top. Others may remain.
pub fn lift(plan: &mut Plan, outer: &ColumnSet) -> Vec<Expr> {
    let correlated =
        |conditions: &mut Vec<Expr>| conditions.extract_if(.., |term| !term.avoids(outer)).collect::<Vec<_>>();
    match plan {
        Plan::Filter { input, conditions } => {
            let lifted = [lift(input, outer), correlated(conditions)].concat();
            if conditions.is_empty() {
                *plan = std::mem::take(input);
            }
            lifted
        }
        Plan::Join { kind: JoinKind::Inner, left, right, on } => {
            [lift(left, outer), lift(right, outer), correlated(on)].concat()
        }
        Plan::Join { kind: JoinKind::Left, left: input, .. }
        | Plan::GroupJoin { left: input, .. }
        | Plan::Extend { input, .. } => lift(input, outer),
        _ => Vec::new(),
    }
}
