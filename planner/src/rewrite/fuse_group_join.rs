//! A subquery that groups by the very keys on which it is matched is aggregated straight onto the rows that use it.
//!
//! Sound because each outer row meets at most one group: the inner rows whose keys equal its own. That group exists
//! if there is such a row, and always when there are no keys.

use super::rule::{Rule, Rules};
use crate::logical::{Aggregate, ColumnId, ColumnSet, Expr, Func, Names, Plan};

/// Returns the fused plan, in which the inner group join may still be correlated.
pub fn apply(plan: &Plan, names: &mut Names, rules: &Rules) -> Option<Plan> {
    let Plan::GroupJoin { left, right, on, aggregates } = plan else { return None };
    let mut grouping = &**right;
    let mut conditions = on.clone();
    while let Plan::Filter { input, conditions: having } = grouping {
        conditions.extend(having.iter().cloned());
        grouping = input;
    }
    let Plan::Aggregate { input, keys, aggregates: inner } = grouping else { return None };
    let grouped = grouping.outputs();
    let mut matched = Vec::new();
    let mut renamed = Vec::new();
    for (id, key) in keys {
        let outer = take_equality(&mut conditions, *id, &grouped)?;
        matched.push(key.with(Func::Equal, &outer));
        // An equal number may have more digits after its point than the key's type shows.
        let read_later = |expr: &Expr| expr.columns().contains(id);
        if aggregates.iter().any(|(_, aggregate)| read_later(&aggregate.argument)) {
            return None;
        }
        renamed.push((*id, outer));
    }
    if !rules.fire(Rule::FuseGroupJoin) {
        return None;
    }
    let mut fused: Vec<(ColumnId, Aggregate)> = Vec::new();
    for (id, aggregate) in inner {
        let column = names.aggregating(aggregate);
        fused.push((column, aggregate.clone()));
        renamed.push((*id, column.into()));
    }
    if !keys.is_empty() {
        let count = names.fresh("count");
        fused.push((count, Aggregate::count()));
        conditions.push(Expr::from(count).is_positive());
    }
    let exists = Expr::all(conditions);
    let columns = aggregates.iter().map(|(id, aggregate)| (*id, aggregate.over_one_row(&exists).substitute(&renamed)));
    Some((**left).clone().group_join((**input).clone(), matched, fused).extend(columns.collect()))
}

/// Removes the first condition that equates the key with a value from outside the grouping, and returns that value.
fn take_equality(conditions: &mut Vec<Expr>, key: ColumnId, grouped: &ColumnSet) -> Option<Expr> {
    for index in 0..conditions.len() {
        let Some((Func::Equal, [a, b])) = conditions[index].as_call() else { continue };
        let is_key_and_outer = |this: &Expr, other: &Expr| this.as_column() == Some(key) && other.avoids(grouped);
        let outer = if is_key_and_outer(a, b) {
            b.clone()
        } else if is_key_and_outer(b, a) {
            a.clone()
        } else {
            continue;
        };
        conditions.remove(index);
        return Some(outer);
    }
    None
}
