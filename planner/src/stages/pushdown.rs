//! The parts of an owner's work that its database could do. Their expressions name a column by its place in the table.

use orq_catalog::{Schema, Table, with_deep_stack};
use orq_cost::CostModel;

use super::work::{Alone, Work};
use crate::context::TableSize;
use crate::logical::{Aggregate, ColumnId, Expr, Plan};

/// A grouping of one table's rows, and what is left of the work once a table holds the groups.
pub struct Grouping {
    pub conditions: Vec<Expr>,
    pub keys: Vec<Expr>,
    pub aggregates: Vec<Aggregate>,
    /// The table of the groups has a first column that is not read, then the keys, and then the aggregates.
    pub definition: Table,
    /// The rest reads the groups as a further table, after those of the schema.
    pub rest: Work,
}

/// Filters and computed columns over one scan.
struct Chain {
    table: usize,
    columns: Vec<(ColumnId, Expr)>,
    conditions: Vec<Expr>,
}

impl Chain {
    fn of(plan: &Plan) -> Option<Chain> {
        match plan {
            Plan::Scan { table, columns, .. } => {
                let columns = columns.iter().map(|&(id, place)| (id, ColumnId(place as u32).into())).collect();
                Some(Chain { table: *table, columns, conditions: Vec::new() })
            }
            Plan::Filter { input, conditions } => {
                let mut chain = Chain::of(input)?;
                chain.conditions.extend(conditions.iter().map(|condition| condition.substitute(&chain.columns)));
                Some(chain)
            }
            Plan::Extend { input, columns } => {
                let mut chain = Chain::of(input)?;
                for (id, expr) in columns {
                    chain.columns.push((*id, expr.substitute(&chain.columns)));
                }
                Some(chain)
            }
            _ => None,
        }
    }

    /// The longest chain over each scan.
    fn all(plan: &Plan) -> Vec<Chain> {
        match Chain::of(plan) {
            Some(chain) => vec![chain],
            None => plan.inputs().into_iter().flat_map(Chain::all).collect(),
        }
    }
}

/// The first grouping that stands on a chain over the table.
fn grouping_of(plan: &mut Plan, table: usize) -> Option<(Chain, &mut Plan)> {
    if let Plan::Aggregate { input, .. } = plan
        && let Some(chain) = Chain::of(input)
        && chain.table == table
    {
        return Some((chain, plan));
    }
    plan.inputs_mut().into_iter().find_map(|input| grouping_of(input, table))
}

impl Work {
    /// A row of the table for which one of these is not true has no part in the output.
    pub fn conditions(&self, table: usize) -> Vec<Expr> {
        let mut chains = with_deep_stack(|| Chain::all(&self.plan)).into_iter().filter(|chain| chain.table == table);
        let mut common = chains.next().map(|chain| chain.conditions).unwrap_or_default();
        for chain in chains {
            common.retain(|condition| chain.conditions.contains(condition));
        }
        common
    }

    /// The work's grouping of this table, which has so many rows, if it has one.
    pub fn grouping(&self, schema: &Schema, table: usize, rows: usize, clear: &dyn CostModel) -> Option<Grouping> {
        with_deep_stack(|| {
            let mut rest = self.clone();
            let (chain, node) = grouping_of(&mut rest.plan, table)?;
            let Plan::Aggregate { keys, aggregates, .. } = node.clone() else { return None };
            let ids = Vec::from_iter(keys.iter().map(|(id, _)| *id).chain(aggregates.iter().map(|(id, _)| *id)));
            let scan = Plan::scan(schema.tables.len(), ids.iter().copied().zip(1..).collect());
            let sizes = vec![TableSize { rows, padded: true, version: 0 }; schema.tables.len()];
            let grouping = std::mem::replace(node, scan);
            let alone = Alone { schema, sizes: &sizes, labels: &[], clear, max_join_rows: None };
            let (groups, _) = alone.with_builder(&self.names, |builder| builder.describe_rows(grouping, &ids)).ok()?;
            if !groups.is_typed() {
                return None;
            }
            let mut on_table = |expr: &Expr| expr.substitute(&chain.columns);
            let keys = keys.iter().map(|(_, key)| on_table(key)).collect();
            let aggregates = aggregates.iter().map(|(_, aggregate)| aggregate.map(&mut on_table)).collect();
            Some(Grouping { conditions: chain.conditions, keys, aggregates, definition: groups.definition, rest })
        })
    }
}
