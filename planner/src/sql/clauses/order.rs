//! The order of a subquery, which the query around it keeps where PostgreSQL does.
//!
//! While a query is bound, a [`Plan::Limit`] marks the order of its rows even if it drops none. A query that keeps
//! that order takes its keys as its own, so it costs one sort, and rows that tie are shuffled as ever.

use crate::logical::{ColumnId, Expr, JoinKind, Names, Plan, Selection, SortKey};

/// Returns the selection's rows, in its order.
pub fn selected(plan: Plan, selection: Selection) -> Plan {
    if selection.drops_rows() || !selection.order.is_empty() {
        Plan::Limit { input: Box::new(plan), selection }
    } else {
        plan
    }
}

/// Removes the limits that only mark an order.
pub fn without_marks(plan: Plan) -> Plan {
    plan.rewrite(&mut |plan| match plan {
        Plan::Limit { input, selection } if !selection.drops_rows() => *input,
        other => other,
    })
}

/// Returns the order that the plan's rows are known to be in.
pub fn order_of(plan: &Plan) -> Vec<SortKey> {
    match plan {
        Plan::Limit { selection, .. } => selection.order.clone(),
        Plan::Filter { input, .. } | Plan::Extend { input, .. } | Plan::GroupJoin { left: input, .. } => {
            order_of(input)
        }
        Plan::Join { kind: JoinKind::Inner | JoinKind::Left, left, right, .. } if right.has_at_most_one_row() => {
            order_of(left)
        }
        Plan::Join { kind: JoinKind::Inner, left, right, .. } if left.has_at_most_one_row() => order_of(right),
        _ => Vec::new(),
    }
}

/// Rows that are already in the order that is asked for stay as they are.
pub fn continued(asked: Vec<SortKey>, inherited: Vec<SortKey>) -> Vec<SortKey> {
    if inherited.starts_with(&asked) { inherited } else { asked }
}

/// Makes a `UNION ALL`. If an input is in order, each input's rows follow those of the one before, in their own order.
pub fn one_after_another(mut columns: Vec<ColumnId>, mut inputs: Vec<(Plan, Vec<Expr>)>, names: &mut Names) -> Plan {
    let orders = Vec::from_iter(inputs.iter().map(|(input, _)| order_of(input)));
    if orders.iter().all(Vec::is_empty) {
        return Plan::Union { columns, inputs };
    }
    let side = names.fresh("side");
    let mut order = vec![SortKey::ascending(side.into())];
    columns.push(side);
    for (position, (_, exprs)) in inputs.iter_mut().enumerate() {
        exprs.push(Expr::integer(position));
    }
    for (branch, keys) in orders.into_iter().enumerate() {
        for key in keys {
            let id = names.holding(&key.expr);
            columns.push(id);
            for (position, (_, exprs)) in inputs.iter_mut().enumerate() {
                exprs.push(if position == branch { key.expr.clone() } else { Expr::NULL });
            }
            order.push(SortKey { expr: id.into(), ..key });
        }
    }
    selected(Plan::Union { columns, inputs }, Selection { order, ..Selection::default() })
}
