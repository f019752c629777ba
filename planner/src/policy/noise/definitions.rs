//! Where each column of a plan takes its values from.

use std::collections::BTreeMap;

use crate::logical::{ColumnId, Expr, Plan, Reducer, WindowCall};

/// Each of these columns holds, on every row, the value that one of its expressions has on some row. A NULL is among
/// them if an aggregate may give one. Stored columns, sums and estimates have no entry.
pub(super) type Definitions = BTreeMap<ColumnId, Vec<Expr>>;

pub(super) fn definitions(plan: &Plan) -> Definitions {
    let mut all = Definitions::new();
    add_definitions(plan, &mut all);
    all
}

fn add_definitions(plan: &Plan, all: &mut Definitions) {
    for input in plan.inputs() {
        add_definitions(input, all);
    }
    let mut defined = Vec::new();
    let mut aggregates = Vec::new();
    match plan {
        Plan::Values { columns, rows } => {
            for row in rows {
                defined.extend(columns.iter().copied().zip(row.iter().cloned().map(Expr::Constant)));
            }
        }
        Plan::Extend { columns, .. } => defined.clone_from(columns),
        Plan::Aggregate { keys, aggregates: own, .. } => {
            defined.clone_from(keys);
            aggregates.extend(own.iter().map(|(id, aggregate)| (*id, aggregate)));
        }
        Plan::GroupJoin { aggregates: own, .. } => {
            aggregates.extend(own.iter().map(|(id, aggregate)| (*id, aggregate)))
        }
        Plan::Window { calls, .. } => {
            for (id, call) in calls {
                if let WindowCall::Aggregate(aggregate, _) = call {
                    aggregates.push((*id, aggregate));
                }
            }
        }
        Plan::Union { columns, inputs } => {
            for (_, exprs) in inputs {
                defined.extend(columns.iter().copied().zip(exprs.iter().cloned()));
            }
        }
        Plan::Scan { .. } | Plan::Filter { .. } | Plan::Join { .. } | Plan::Limit { .. } | Plan::Privacy { .. } => {}
    }
    for (id, aggregate) in aggregates {
        if matches!(aggregate.reducer, Reducer::Min | Reducer::Max | Reducer::Only | Reducer::First | Reducer::Last) {
            defined.extend([(id, aggregate.argument.clone()), (id, Expr::NULL)]);
        }
    }
    // The union of grouping sets has the ids of its branches.
    for (id, expr) in defined.into_iter().filter(|(id, expr)| expr.as_column() != Some(*id)) {
        all.entry(id).or_default().push(expr);
    }
}
