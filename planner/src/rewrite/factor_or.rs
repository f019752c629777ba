//! `(a AND b) OR (a AND c)` becomes `a AND (b OR c)`, which shows a join's key to the planner.
//!
//! Sound because AND distributes over OR in three-valued logic too.

use orq_meter::spend;

use super::rule::{Rule, Rules};
use crate::logical::{Expr, Func, Plan};

pub fn apply(plan: Plan, rules: &Rules) -> Plan {
    plan.rewrite(&mut |mut plan| {
        if let Plan::Filter { conditions, .. } | Plan::Join { on: conditions, .. } = &mut plan {
            *conditions = conditions.iter().flat_map(|condition| factor(condition, rules)).collect();
        }
        plan
    })
}

fn factor(condition: &Expr, rules: &Rules) -> Vec<Expr> {
    let branches: Vec<Vec<Expr>> = condition.terms(Func::Or).iter().map(|branch| branch.terms(Func::And)).collect();
    let mut common = branches.first().cloned().unwrap_or_default();
    spend(common.len() * branches.iter().map(Vec::len).sum::<usize>());
    common.retain(|term| branches.iter().all(|branch| branch.contains(term)));
    if branches.len() < 2 || common.is_empty() || !rules.fire(Rule::FactorOr) {
        return vec![condition.clone()];
    }
    let rest = branches.into_iter().map(|branch| Expr::all(branch.into_iter().filter(|term| !common.contains(term))));
    [Expr::any(rest).terms(Func::And), common].concat()
}
