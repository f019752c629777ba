//! The parts of an owner's work that its database could do. Their expressions name a column by its place in the table.

use orq_catalog::{Schema, Table, with_deep_stack};
use orq_cost::CostModel;

use super::stage::{Work, derive_alone};
use crate::context::TableSize;
use crate::logical::{Aggregate, ColumnId, Expr, Plan};

/// A grouping of one table's rows, and what is left of the work once a table holds the groups.
pub struct Grouping {
    pub conditions: Vec<Expr>,
    pub keys: Vec<Expr>,
    pub aggregates: Vec<Aggregate>,
    /// After a first column that is not read: the keys, then the aggregates.
    pub definition: Table,
    /// It reads the groups as a further table, after those of the schema.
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
            Plan::Scan { table, columns } => {
                let columns = columns.iter().map(|&(id, place)| (id, ColumnId(place as u32).into())).collect();
                Some(Chain { table: *table, columns, conditions: Vec::new() })
            }
            Plan::Filter { input, conditions } => Chain::of(input).map(|mut chain| {
                chain.conditions.extend(conditions.iter().map(|condition| condition.substitute(&chain.columns)));
                chain
            }),
            Plan::Extend { input, columns } => Chain::of(input).map(|mut chain| {
                for (id, expr) in columns.iter() {
                    chain.columns.push((*id, expr.substitute(&chain.columns)));
                }
                chain
            }),
            _ => None,
        }
    }

    /// The longest one over each scan.
    fn all(plan: &Plan) -> Vec<Chain> {
        Chain::of(plan).map_or_else(|| plan.inputs().into_iter().flat_map(Chain::all).collect(), |chain| vec![chain])
    }
}

/// The first grouping that stands on a chain over the table.
fn grouping_of(plan: &mut Plan, table: usize) -> Option<(Chain, &mut Plan)> {
    let below = if let Plan::Aggregate { input, .. } = plan { Chain::of(input) } else { None };
    match below.filter(|chain| chain.table == table) {
        Some(chain) => Some((chain, plan)),
        None => plan.inputs_mut().into_iter().find_map(|input| grouping_of(input, table)),
    }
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
    pub fn grouping(&self, schema: &Schema, (table, rows): (usize, usize), clear: &dyn CostModel) -> Option<Grouping> {
        with_deep_stack(|| {
            let mut rest = self.clone();
            let (chain, node) = grouping_of(&mut rest.plan, table)?;
            let Plan::Aggregate { keys, aggregates, .. } = node.clone() else { return None };
            let ids = Vec::from_iter(keys.iter().map(|(id, _)| *id).chain(aggregates.iter().map(|(id, _)| *id)));
            let scan = Plan::Scan { table: schema.tables.len(), columns: ids.iter().copied().zip(1..).collect() };
            let sizes = vec![TableSize { rows, padded: true, version: 0 }; schema.tables.len()];
            let whole = (std::mem::replace(node, scan), &ids[..]);
            let (derived, _) = derive_alone((schema, &sizes), clear, None, self.names.clone(), whole).ok()?;
            let mut own = |expr: &Expr| expr.substitute(&chain.columns);
            let keys = keys.iter().map(|(_, key)| own(key)).collect();
            let aggregates = aggregates.iter().map(|(_, aggregate)| aggregate.map(&mut own)).collect();
            let conditions = chain.conditions;
            let is_typed = derived.is_typed();
            is_typed.then_some(Grouping { conditions, keys, aggregates, definition: derived.definition, rest })
        })
    }
}
