//! Groups a many-to-many join by keys from several of its tables, where all but one table's keys have small domains.
//!
//! The table that keeps its keys is repeated for each value of a foreign key, and so is each table on the way there.
//! Those copies are joined on that value too, which moves the key to one side and lets the others be pre-aggregated.
//! The rule is sound because each joined row has one value of the key, and so meets exactly one copy of each repeated
//! row.

use orq_catalog::SqlError;
use orq_cost::{MAX_ROWS, Pattern};

use super::equivalence::{add_equality, best_order};
use crate::logical::{ColumnId, Expr, Func, columns_of};
use crate::operators::dependencies::KeyDomain;
use crate::operators::limits::within_row_limit;
use crate::operators::lowering::Lowering;
use crate::operators::relation::Relation;
use crate::operators::scalar::{DomainCode, enumerate_domain};
use crate::physical::{Demand, JoinGraph, JoinOrder, OperatorKind};
use crate::rewrite::Rule;
use crate::value::{Column, Movement};

/// The most copies of a table.
const MAX_COPIES: usize = 1024;
/// Each table that could keep its keys takes a search for a join order.
const MAX_TABLES: usize = 8;

struct Rewritten {
    joins: JoinGraph<Relation>,
    demand: Demand,
}

/// Rewrites the join graph and the demand if that beats the `best` order so far. Returns the order to use.
pub fn group_both_sides(
    cx: &mut Lowering<'_>,
    joins: &mut JoinGraph<Relation>,
    demand: &mut Demand,
    mut best: JoinOrder,
) -> Result<JoinOrder, SqlError> {
    let applies = best.forms_pairs && demand.aggregates.is_some() && joins.tables.len() <= MAX_TABLES;
    if !applies || !cx.rules.allows(Rule::GroupBothSides) {
        return Ok(best);
    }
    let mut chosen = None;
    for root in 0..joins.tables.len() {
        let Some(trial) = cx.recorder.unrecorded(|| with_keys_at(cx, root, joins, demand))? else { continue };
        let order = best_order(&cx.sorter, &trial.joins, &trial.demand);
        if order.price < best.price {
            chosen = Some(root);
            best = order;
        }
    }
    if let Some(root) = chosen
        && let Some(rewritten) = with_keys_at(cx, root, joins, demand)?
    {
        cx.rules.fire(Rule::GroupBothSides);
        *joins = rewritten.joins;
        *demand = rewritten.demand;
    }
    Ok(best)
}

/// Moves all the group keys to the table `root`, unless none needs moving or that takes too many copies.
fn with_keys_at(
    cx: &mut Lowering<'_>,
    root: usize,
    joins: &JoinGraph<Relation>,
    demand: &Demand,
) -> Result<Option<Rewritten>, SqlError> {
    let mut joins = joins.clone();
    let mut demand = demand.clone();
    let nearer = joins.paths_to(root);
    let mut copies = 1usize;
    for id in columns_of(&demand.exprs) {
        let Some(mut table) = joins.tables.iter().position(|table| table.columns.contains_key(&id)) else { continue };
        let root_has_an_equal = joins
            .classes
            .iter()
            .any(|class| class.columns().any(|member| member == id) && class.column_in(root).is_some());
        if table == root || root_has_an_equal {
            continue;
        }
        let key = joins.tables[table].columns[&id].clone();
        copies = copies.saturating_mul(key.domain().saturating_add(1));
        if copies > MAX_COPIES || joins.tables.iter().any(|table| table.rows.saturating_mul(copies) > MAX_ROWS) {
            return Ok(None);
        }
        let mut value = id;
        while table != root {
            table = nearer[table];
            let copy = cx.evaluator.names.holding(&id.into());
            joins.tables[table] = repeat_operator(cx, &joins.tables[table], copy, &key)?;
            add_equality(&mut cx.evaluator, &mut joins, &Expr::from(copy).with(Func::Same, &value.into()))?;
            value = copy;
        }
        for expr in &mut demand.exprs {
            *expr = expr.substitute(&[(id, value.into())]);
        }
    }
    Ok((copies > 1).then_some(Rewritten { joins, demand }))
}

/// A copy of the rows for each value that `key` can take, NULL too, with that value as the column `id`.
fn repeat_operator(cx: &mut Lowering<'_>, input: &Relation, id: ColumnId, key: &Column) -> Result<Relation, SqlError> {
    let graph = cx.graph;
    cx.recorder.begin(OperatorKind::Repeat { column: cx.evaluator.names.describe(&id.into()) }, &[input]);
    let values = enumerate_domain(graph, &[DomainCode::of(graph, key)]).remove(0);
    let rows = within_row_limit(input.rows as u128 * values.size as u128)?;
    let copies = input.moved(graph, Movement::Take(Pattern::Tile { times: values.size }), rows);
    let mut output = Relation {
        bound: input.bound * values.size,
        valid: copies.valid,
        columns: copies.columns,
        ..Relation::new(&mut cx.evaluator.names, rows)
    };
    output.dependencies.absorb(&input.dependencies);
    output.dependencies.add_key(vec![input.dependencies.row, id], Vec::new());
    output.dependencies.domains.push(KeyDomain { column: id, size: values.size });
    output.add(id, values.column.moved(graph, Movement::Take(Pattern::Repeat { times: input.rows })));
    Ok(cx.recorder.end(output))
}
