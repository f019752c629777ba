//! Moves a subquery, or a computed column, to the side of a join that it reads, which leaves the joins above it free
//! to be ordered and pre-aggregated. One that reads nothing joins as a table of one row.
//!
//! Sound because the new columns are a function of the columns that they read, and adding them keeps every row.

use super::rule::{Rule, Rules};
use crate::logical::{ColumnSet, Expr, JoinKind, Plan};

pub fn apply(plan: Plan, rules: &Rules) -> Plan {
    if !rules.allows(Rule::SubqueryPushdown) {
        return plan;
    }
    plan.rewrite(&mut |mut plan| {
        let reads = plan.reads();
        match plan {
            Plan::GroupJoin { left, right, on, aggregates } => {
                let reads: ColumnSet = reads.difference(&right.outputs()).copied().collect();
                if reads.is_empty() && !on.iter().any(Expr::may_fail) {
                    left.join(JoinKind::Inner, right.filter(on).aggregate(Vec::new(), aggregates), Vec::new())
                } else {
                    sink(*left, &reads, Box::new(|left| left.group_join(*right, on, aggregates)), rules)
                }
            }
            Plan::Extend { input, columns } if !columns.iter().any(|(_, expr)| expr.may_fail()) => {
                sink(*input, &reads, Box::new(|input| input.extend(columns)), rules)
            }
            other => other,
        }
    })
}

/// Returns the input of `plan` through which an operator that reads these columns may move.
fn input_to_sink_into<'a>(plan: &'a mut Plan, reads: &ColumnSet) -> Option<&'a mut Plan> {
    let eligible_inputs = match plan {
        Plan::Join { kind: JoinKind::Inner, .. } => 2,
        Plan::Join { kind: JoinKind::Left, .. }
        | Plan::Filter { .. }
        | Plan::Extend { .. }
        | Plan::GroupJoin { .. } => 1,
        _ => 0,
    };
    plan.inputs_mut().into_iter().take(eligible_inputs).find(|input| reads.is_subset(&input.outputs()))
}

/// Applies `add` to the lowest operator of the plan that has the columns that it reads.
fn sink(mut plan: Plan, reads: &ColumnSet, add: Box<dyn FnOnce(Plan) -> Plan + '_>, rules: &Rules) -> Plan {
    let crosses_join = matches!(plan, Plan::Join { .. });
    let Some(input) = input_to_sink_into(&mut plan, reads) else { return add(plan) };
    if crosses_join {
        rules.fire(Rule::SubqueryPushdown);
    }
    *input = sink(std::mem::take(input), reads, add, rules);
    plan
}
