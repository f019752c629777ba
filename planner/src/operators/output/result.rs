//! The result as the analyst gets it, which must say nothing more than its rows do.
//!
//! Valid rows come first, with ties in the order of a fresh shuffle. Every bit of an invalid row, of a NULL, and of a
//! failed query is zero, and each value has just one encoding.

use orq_catalog::SqlError;
use orq_circuit::Bit;
use orq_cost::Pattern;

use super::analyst_finishes::{SentColumn, Split, split_outputs};
use super::delivery::{Delivery, Fault};
use super::layout::{encode_column, own_type};
use crate::logical::{Expr, Output, Plan, Selection, columns_of};
use crate::operators::driver::lower_for;
use crate::operators::lowering::Lowering;
use crate::operators::relation::Relation;
use crate::operators::scalar::Evaluator;
use crate::operators::sort::{describe_selection, select_rows};
use crate::physical::{Demand, OperatorKind};
use crate::rewrite::Rule;
use crate::value::Column;

/// Lowers a whole query. Without a `selection`, every row is delivered in its place, which is for an owner that
/// checks its own rows.
pub fn deliver(
    cx: &mut Lowering<'_>,
    plan: Plan,
    outputs: &[Output],
    selection: Option<&Selection>,
) -> Result<Delivery, SqlError> {
    cx.scanner.largest_table = cx.scanner.largest_table_of(&plan);
    let mut exprs: Vec<Expr> = outputs.iter().map(|output| output.expr.clone()).collect();
    // Outputs wait for a limit because that is cheaper, and because none must fail on a row that the limit drops.
    let may_wait = cx.rules.allows(Rule::LateFetch) || exprs.iter().any(Expr::may_fail);
    let outputs_wait = may_wait && selection.is_some_and(Selection::drops_rows);

    let sort_keys = selection.iter().flat_map(|selection| &selection.order);
    let mut demand = Demand::rows(sort_keys.map(|key| key.expr.clone()).collect());
    demand.selection = selection.cloned();
    let key_count = demand.exprs.len();
    if outputs_wait {
        demand.exprs.extend(columns_of(&exprs).into_iter().map(Expr::from));
    } else {
        demand.exprs.extend(exprs.iter().cloned());
    }
    let mut rows = lower_for(cx, plan, &mut demand)?;
    if !outputs_wait {
        exprs = demand.exprs.split_off(key_count);
    }
    let mut selection = demand.rewritten_selection();

    let described = selection.as_ref().map(|selection| describe_selection(&cx.evaluator.names, selection));
    cx.recorder.begin(OperatorKind::Result(described.unwrap_or_default()), &[&rows]);
    let split;
    if outputs_wait {
        rows = select(cx, rows, selection.as_ref(), &mut exprs)?;
        split = split_outputs(cx.recorder, &mut cx.evaluator, &rows, &exprs, outputs, Some(&mut Selection::default()))?;
        exprs = split.add_sent_columns(&mut cx.evaluator.names, &mut rows);
    } else {
        split = split_outputs(cx.recorder, &mut cx.evaluator, &rows, &exprs, outputs, selection.as_mut())?;
        exprs = split.add_sent_columns(&mut cx.evaluator.names, &mut rows);
        rows = select(cx, rows, selection.as_ref(), &mut exprs)?;
    }
    let columns = cx.evaluator.evaluate_all(&rows, &exprs)?;
    let delivery = encode_result(&mut cx.evaluator, &rows, outputs, &split, columns)?;
    cx.recorder.end(rows.keeping(&columns_of(&exprs)));
    Ok(delivery)
}

/// Sorts and limits the rows. The expressions then read the sort keys' columns in place of computing them again.
fn select(
    cx: &mut Lowering<'_>,
    rows: Relation,
    selection: Option<&Selection>,
    exprs: &mut [Expr],
) -> Result<Relation, SqlError> {
    let Some(selection) = selection else { return Ok(rows) };
    let selected = select_rows(&mut cx.sorter, &mut cx.evaluator, rows, selection, &columns_of(&*exprs))?;
    for expr in exprs {
        *expr = expr.replace(&mut |part| {
            let key = selection.order.iter().position(|key| key.expr == *part)?;
            selected.keys[key].map(Expr::from)
        });
    }
    Ok(selected.relation)
}

fn encode_result(
    evaluator: &mut Evaluator<'_>,
    relation: &Relation,
    outputs: &[Output],
    split: &Split,
    columns: Vec<Column>,
) -> Result<Delivery, SqlError> {
    let graph = evaluator.graph;
    let rows = relation.rows;
    let failed = graph.any(evaluator.faults.iter().map(|fault| fault.happened));
    let valid = graph.and_not(relation.valid, graph.take(failed, Pattern::Repeat { times: rows }));
    let mut planes = vec![valid];
    let mut sent = Vec::new();
    for column in columns {
        let word = encode_column(graph, &column, own_type(&column)).word;
        let start = planes.len();
        let is_shown = graph.and_not(valid, column.null);
        planes.push(graph.xor(valid, is_shown));
        planes.extend(word.into_iter().map(|bit| graph.and(bit, is_shown)));
        sent.push(SentColumn { column, planes: start..planes.len() });
    }
    let mut delivery = Delivery::of_planes(&planes, rows);
    split.describe(graph, &evaluator.names, outputs, &sent, &mut delivery)?;
    // Only the first fault is told, since later ones may have been computed from its garbage.
    let mut failed_earlier = Bit::ZERO;
    for fault in std::mem::take(&mut evaluator.faults) {
        delivery.faults.push(Fault { error: fault.error, plane: delivery.planes.len() });
        delivery.planes.push((graph.and_not(fault.happened, failed_earlier), 1));
        failed_earlier = graph.or(failed_earlier, fault.happened);
    }
    Ok(delivery)
}
