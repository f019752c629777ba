//! Moves a condition that fixes a column to a constant below groupings and unions. A key that is fixed splits no group,
//! so the grouping may shrink to the rows of one table, and a branch of a union with another constant goes altogether.
//!
//! Sound because a group's rows all have its keys, so they pass or fail together, and because a condition on a union
//! is that condition on each branch.

use super::filter_pushdown;
use super::rule::{Rule, Rules};
use crate::logical::{ColumnId, Constant, Expr, Func, Plan};

pub fn apply(mut plan: Plan, rules: &Rules) -> Plan {
    if !rules.allows(Rule::ConstantPushdown) {
        return plan;
    }
    if let Plan::Filter { input, conditions } = &mut plan {
        let fixing = Vec::from_iter(conditions.iter().filter(|term| fixed_column(term).is_some()).cloned());
        if !fixing.is_empty() {
            **input = push_into(std::mem::take(input), &fixing, rules);
        }
    }
    plan.map_inputs(&mut |input| apply(input, rules))
}

fn fixed_column(condition: &Expr) -> Option<ColumnId> {
    match condition.as_call()? {
        (Func::Equal, [Expr::Column(id), Expr::Constant(_)] | [Expr::Constant(_), Expr::Column(id)]) => Some(*id),
        _ => None,
    }
}

/// The conditions on columns that have one of these definitions, as conditions on what those read.
fn translated(conditions: &[Expr], definitions: &[(ColumnId, Expr)]) -> Expr {
    let is_defined = |id| definitions.iter().any(|(own, expr)| *own == id && !expr.may_fail());
    let known = conditions.iter().filter(|condition| fixed_column(condition).is_some_and(is_defined));
    Expr::all(known.map(|condition| with_texts_compared(condition.substitute(definitions)))).as_condition()
}

/// A branch is often tagged by a text, and of constants only numbers are compared as a call is made.
fn with_texts_compared(condition: Expr) -> Expr {
    match condition.as_call() {
        Some((Func::Equal, [Expr::Constant(Constant::Text(a)), Expr::Constant(Constant::Text(b))])) => {
            Expr::Constant(Constant::Boolean(a == b))
        }
        _ => condition,
    }
}

/// The conditions on a union's `columns`, as one on a branch. It is false if that is a union of which no branch stays.
fn on_branch(conditions: &[Expr], columns: &[ColumnId], branch: &Plan, exprs: &[Expr]) -> Expr {
    let own = translated(conditions, &Vec::from_iter(columns.iter().copied().zip(exprs.iter().cloned())));
    let Plan::Union { columns, inputs } = branch else { return own };
    let terms = own.terms(Func::And);
    let goes = |(input, exprs): &(Plan, Vec<Expr>)| on_branch(&terms, columns, input, exprs) == Expr::FALSE;
    if inputs.iter().all(goes) { Expr::FALSE } else { own }
}

fn filtered(plan: Plan, condition: Expr, rules: &Rules) -> Plan {
    if condition == Expr::TRUE {
        return plan;
    }
    rules.fire(Rule::ConstantPushdown);
    filter_pushdown::apply(plan.filter([condition]), rules)
}

fn push_into(plan: Plan, conditions: &[Expr], rules: &Rules) -> Plan {
    match plan {
        Plan::Aggregate { input, keys, aggregates } => {
            filtered(*input, translated(conditions, &keys), rules).aggregate(keys, aggregates)
        }
        Plan::Union { columns, inputs } => {
            let own = Vec::from_iter(inputs.iter().map(|(input, exprs)| on_branch(conditions, &columns, input, exprs)));
            let some_stay = own.iter().any(|condition| *condition != Expr::FALSE);
            let mut kept = Vec::new();
            for ((input, exprs), condition) in inputs.into_iter().zip(own) {
                if condition != Expr::FALSE {
                    kept.push((filtered(input, condition, rules), exprs));
                } else if !some_stay {
                    kept.push((input, exprs));
                } else {
                    rules.fire(Rule::ConstantPushdown);
                }
            }
            Plan::Union { columns, inputs: kept }
        }
        other => other,
    }
}
