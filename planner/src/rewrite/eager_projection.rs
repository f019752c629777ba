//! Drops the columns that nothing reads, and operators that only make such columns.
//!
//! Sound because an extension, a group join and a window keep their input's rows exactly, and a grouping's rows
//! depend on its keys alone.

use orq_meter::spend;

use super::rule::{Rule, Rules};
use crate::logical::{ColumnId, ColumnSet, Plan, PrivacyStep};

pub fn apply(plan: Plan, wanted: &ColumnSet, rules: &Rules) -> Plan {
    if rules.allows(Rule::EagerProjection) { prune(plan, wanted, rules) } else { plan }
}

fn prune(mut plan: Plan, wanted: &ColumnSet, rules: &Rules) -> Plan {
    // The rule is on here, so `fire` only records that a column has gone.
    let stays = |id: &ColumnId| wanted.contains(id) || !rules.fire(Rule::EagerProjection);
    match &mut plan {
        Plan::Scan { columns, .. } => columns.retain(|(id, _)| stays(id)),
        Plan::Extend { columns, .. } => columns.retain(|(id, _)| stays(id)),
        Plan::Window { calls, .. } => calls.retain(|(id, _)| stays(id)),
        Plan::GroupJoin { aggregates, .. } | Plan::Aggregate { aggregates, .. } => {
            aggregates.retain(|(id, _)| stays(id));
        }
        Plan::Union { columns, inputs } => {
            for (_, exprs) in inputs {
                let mut ids = columns.iter();
                exprs.retain(|_| ids.next().is_some_and(stays));
            }
            columns.retain(stays);
        }
        Plan::Values { .. } | Plan::Filter { .. } | Plan::Join { .. } | Plan::Limit { .. } | Plan::Privacy { .. } => {}
    }
    match plan {
        Plan::Extend { input, columns } if columns.is_empty() => return prune(*input, wanted, rules),
        Plan::Window { input, calls, .. } if calls.is_empty() => return prune(*input, wanted, rules),
        Plan::GroupJoin { left, aggregates, .. } if aggregates.is_empty() => return prune(*left, wanted, rules),
        _ => {}
    }
    spend(6 * wanted.len());
    let mut needed = plan.reads();
    if !matches!(
        plan,
        Plan::Aggregate { .. } | Plan::Union { .. } | Plan::Privacy { step: PrivacyStep::Release(_), .. }
    ) {
        needed.extend(wanted);
    }
    if let Plan::Join { left, right, .. } | Plan::GroupJoin { left, right, .. } = &mut plan {
        **right = prune(std::mem::take(right), &needed, rules);
        needed.extend(right.outer_columns());
        **left = prune(std::mem::take(left), &needed, rules);
        return plan;
    }
    plan.map_inputs(&mut |input| prune(input, &needed, rules))
}
