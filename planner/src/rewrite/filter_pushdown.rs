//! Moves each condition to the lowest join side that has its columns.
//!
//! A filter saves no rows here, so this pays only by evaluating it on the smaller table; for the same reason nothing
//! moves below a grouping. Sound because a condition on one side commutes with an inner join, with the kept side of
//! an outer join, and from an `ON` clause with its other side. A condition that is never true on a side's NULLs
//! discards the rows that an outer join adds, so the join need not add them.

use super::rule::{Rule, Rules};
use crate::logical::{ColumnSet, Expr, JoinKind, Plan};

pub fn apply(plan: Plan, rules: &Rules) -> Plan {
    if rules.allows(Rule::FilterPushdown) { push(plan, Vec::new(), rules) } else { plan }
}

/// Removes and returns the conditions that can move to the side with these columns.
fn take_movable(conditions: &mut Vec<Expr>, side: &ColumnSet, rules: &Rules) -> Vec<Expr> {
    let moved: Vec<Expr> =
        conditions.extract_if(.., |condition| condition.within(side) && !condition.may_fail()).collect();
    if !moved.is_empty() {
        rules.fire(Rule::FilterPushdown);
    }
    moved
}

/// Returns the plan filtered by the conditions from `above`, with those and its own as low as they can go.
fn push(plan: Plan, mut above: Vec<Expr>, rules: &Rules) -> Plan {
    let plan = match plan {
        Plan::Filter { input, conditions } => {
            let (failing, safe): (Vec<Expr>, Vec<Expr>) = conditions.into_iter().chain(above).partition(Expr::may_fail);
            return push(*input, safe, rules).filter(failing);
        }
        Plan::Extend { input, columns } => {
            let below = take_movable(&mut above, &input.outputs(), rules);
            push(*input, below, rules).extend(columns)
        }
        Plan::GroupJoin { left, right, mut on, aggregates } => {
            let to_left = take_movable(&mut above, &left.outputs(), rules);
            let to_right = take_movable(&mut on, &right.outputs(), rules);
            push(*left, to_left, rules).group_join(push(*right, to_right, rules), on, aggregates)
        }
        Plan::Join { mut kind, mut left, mut right, mut on } => {
            let rejects_nulls = |side: &Plan| {
                let columns = side.outputs();
                above.iter().any(|condition| condition.with_nulls(&columns).as_condition() == Expr::FALSE)
            };
            if kind == JoinKind::Full && (rejects_nulls(&left) || rejects_nulls(&right)) {
                if !rejects_nulls(&left) {
                    std::mem::swap(&mut left, &mut right);
                }
                kind = JoinKind::Left;
            }
            if kind == JoinKind::Left && rejects_nulls(&right) {
                kind = JoinKind::Inner;
            }
            let (to_left, to_right) = match kind {
                JoinKind::Inner => {
                    on.append(&mut above);
                    (take_movable(&mut on, &left.outputs(), rules), take_movable(&mut on, &right.outputs(), rules))
                }
                JoinKind::Left => {
                    (take_movable(&mut above, &left.outputs(), rules), take_movable(&mut on, &right.outputs(), rules))
                }
                JoinKind::Full => (Vec::new(), Vec::new()),
            };
            push(*left, to_left, rules).join(kind, push(*right, to_right, rules), on)
        }
        other => other.map_inputs(&mut |input| push(input, Vec::new(), rules)),
    };
    plan.filter(above)
}
