//! Chooses the rows of a limit before the left joins that only add columns to them, so that those columns are fetched
//! for few rows.
//!
//! The rule `late-fetch` is sound here because a left join gives each of its left rows at least once. If the order reads
//! only those, the first rows of the join come from as many first rows of its left side.

use super::rule::{Rule, Rules};
use crate::logical::{JoinKind, Plan, Query, Selection};

/// A longer limit may keep most rows, and would take the joins their owners' orders for nothing.
const MAX_ROWS_KEPT: usize = 1000;

pub fn apply(query: &mut Query, rules: &Rules) {
    push(&mut query.plan, &query.selection, rules);
    within(&mut query.plan, rules);
}

fn within(plan: &mut Plan, rules: &Rules) {
    for input in plan.inputs_mut() {
        within(input, rules);
    }
    if let Plan::Limit { input, selection } = plan {
        push(input, selection, rules);
    }
}

fn push(plan: &mut Plan, selection: &Selection, rules: &Rules) {
    let Some(count) = selection.count.map(|count| count.saturating_add(selection.offset)) else { return };
    if count <= MAX_ROWS_KEPT
        && let Some(side) = ordered_side(plan, selection)
        && rules.fire(Rule::LateFetch)
    {
        let first = Selection { order: selection.order.clone(), offset: 0, count: Some(count) };
        *side = Plan::Limit { input: Box::new(std::mem::take(side)), selection: first };
    }
}

/// The lowest left side of a chain of left joins that has all that the order reads.
fn ordered_side<'a>(plan: &'a mut Plan, selection: &Selection) -> Option<&'a mut Plan> {
    let has_order = |side: &Plan| {
        let columns = side.outputs();
        selection.order.iter().all(|key| key.expr.within(&columns) && !key.expr.may_fail())
    };
    let leads_on = |plan: &Plan| matches!(plan, Plan::Join { kind: JoinKind::Left, left, .. } if has_order(left));
    if !leads_on(plan) {
        return None;
    }
    let mut side = plan;
    while leads_on(side) {
        side = side.inputs_mut().remove(0);
    }
    Some(side)
}
