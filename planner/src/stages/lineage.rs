//! Which stored columns a value depends on, and so whose consent it takes to show it.

use std::collections::{BTreeMap, BTreeSet};

use orq_policy::ColumnRef;

use crate::logical::{ColumnId, Expr, Plan, WindowCall, columns_of};

/// This column stands for which rows of a padded table are real.
pub(super) const PADDING: usize = usize::MAX;

/// A set of stored columns.
pub(super) type Sources = BTreeSet<ColumnRef>;

#[derive(Clone, Debug, Default)]
pub(super) struct Lineage {
    /// What decides which rows there are.
    pub rows: Sources,
    /// What else each column's values depend on.
    pub columns: BTreeMap<ColumnId, Sources>,
}

impl Lineage {
    /// `scan` gives the lineage of a table's rows with these columns.
    pub fn of(plan: &Plan, scan: &impl Fn(usize, &[(ColumnId, usize)]) -> Lineage) -> Lineage {
        let inputs: Vec<Lineage> = plan.inputs().into_iter().map(|input| Lineage::of(input, scan)).collect();
        let mut all = Lineage::default();
        for input in &inputs {
            all.rows.extend(&input.rows);
            for (id, sources) in &input.columns {
                all.columns.entry(*id).or_default().extend(sources);
            }
        }
        match plan {
            Plan::Scan { table, columns, .. } => return scan(*table, columns),
            // A noisy query is never cut into fragments.
            Plan::Values { .. } | Plan::Privacy { .. } => {}
            Plan::Filter { conditions, .. } | Plan::Join { on: conditions, .. } => all.rows = all.behind(conditions),
            Plan::Extend { columns, .. } => {
                for (id, expr) in columns {
                    all.columns.insert(*id, all.read_by([expr]));
                }
            }
            Plan::GroupJoin { on, aggregates, .. } => {
                for (id, aggregate) in aggregates {
                    all.columns.insert(*id, all.behind(on.iter().chain(aggregate.exprs())));
                }
                all.rows = inputs[0].rows.clone();
            }
            Plan::Aggregate { keys, aggregates, .. } => {
                all.rows = all.behind(keys.iter().map(|(_, key)| key));
                for (id, aggregate) in aggregates {
                    all.columns.insert(*id, all.read_by(aggregate.exprs()));
                }
            }
            Plan::Window { partition, order, calls, .. } => {
                let window = all.behind(partition.iter().chain(order.iter().map(|key| &key.expr)));
                for (id, call) in calls {
                    let own = match call {
                        WindowCall::RowNumber | WindowCall::Rank | WindowCall::DenseRank => Sources::new(),
                        WindowCall::Aggregate(aggregate, frame) => all.read_by(aggregate.exprs().chain(frame.values())),
                    };
                    all.columns.insert(*id, &own | &window);
                }
            }
            Plan::Limit { selection, .. } => all.rows = all.behind(selection.order.iter().map(|key| &key.expr)),
            Plan::Union { columns, inputs } => {
                for (place, id) in columns.iter().enumerate() {
                    all.columns.insert(*id, all.read_by(inputs.iter().map(|(_, exprs)| &exprs[place])));
                }
            }
        }
        all
    }

    fn read_by<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> Sources {
        let columns = columns_of(exprs);
        columns.iter().filter_map(|id| self.columns.get(id)).flatten().copied().collect()
    }

    /// All that the values of these expressions on the rows depend on.
    pub fn behind<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> Sources {
        &self.read_by(exprs) | &self.rows
    }
}
