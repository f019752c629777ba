//! A subquery that groups by the very keys on which it is matched is aggregated straight onto the rows that use it.
//!
//! Sound because each outer row meets at most one group: the inner rows whose keys equal its own. That group exists
//! if there is such a row, and always when there are no keys.

use super::rule::{Rule, Rules};
use crate::logical::{Aggregate, ColumnId, Expr, Func, Names, Plan};

/// The fused plan, in which the inner group join may still be correlated.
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
        let other_side = |condition: &Expr| match condition.as_call()? {
            (Func::Equal, [a, b]) => [(a, b), (b, a)].into_iter().find_map(|(this, other)| {
                (this.as_column() == Some(*id) && other.avoids(&grouped)).then(|| other.clone())
            }),
            _ => None,
        };
        let (index, outer) = conditions.iter().enumerate().find_map(|(index, it)| Some((index, other_side(it)?)))?;
        conditions.remove(index);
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
        fused.push((names.aggregating(aggregate), aggregate.clone()));
        renamed.push((*id, fused[fused.len() - 1].0.into()));
    }
    if !keys.is_empty() {
        fused.push((names.fresh("count"), Aggregate::count()));
        conditions.push(Expr::from(fused[fused.len() - 1].0).is_positive());
    }
    let exists = Expr::all(conditions);
    let columns = aggregates.iter().map(|(id, aggregate)| (*id, aggregate.over_one_row(&exists).substitute(&renamed)));
    Some((**left).clone().group_join((**input).clone(), matched, fused).extend(columns.collect()))
}
