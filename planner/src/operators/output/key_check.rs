//! Finds whether a table's keys are unique across its owners' parts.

use orq_catalog::SqlError;
use orq_circuit::{Bit, Permutation};

use super::delivery::Delivery;
use crate::context::UnverifiedKey;
use crate::operators::lowering::Lowering;
use crate::operators::scalar::SecretFault;
use crate::operators::sort::{matching_word, run_starts};
use crate::physical::{Method, OperatorKind};

/// Delivers one bit for each of the table's keys, which is set if the key repeats.
pub fn repeated_keys(cx: &mut Lowering<'_>, table: usize) -> Result<Delivery, SqlError> {
    let mut verdicts = Vec::new();
    for key in &cx.scanner.schema.tables[table].keys {
        verdicts.push(key_check_operator(cx, table, key)?);
    }
    Ok(Delivery::of_planes(&verdicts, 1))
}

/// Delivers one bit, which is set if the key repeats.
pub fn repeated_key(cx: &mut Lowering<'_>, key: &UnverifiedKey) -> Result<Delivery, SqlError> {
    let repeats = key_check_operator(cx, key.table, &key.columns)?;
    Ok(Delivery::of_planes(&[repeats], 1))
}

/// Makes the result fail, for the analyst alone, if the key repeats.
pub fn guard_key(cx: &mut Lowering<'_>, key: &UnverifiedKey) -> Result<(), SqlError> {
    let repeats = key_check_operator(cx, key.table, &key.columns)?;
    cx.evaluator.faults.push(SecretFault { error: key.collision(cx.scanner.schema), happened: repeats });
    Ok(())
}

/// Has every later scan of the table keep only the first row with each value of the key.
pub fn drop_repeats(cx: &mut Lowering<'_>, key: &UnverifiedKey) -> Result<(), SqlError> {
    let graph = cx.graph;
    let repeats = find_repeats(cx, key.table, &key.columns)?;
    cx.recorder.note(Method::DropRepeats);
    let dropped = cx.scanner.repeats.entry(key.table).or_insert(Bit::ZERO);
    *dropped = graph.or(*dropped, graph.backward(repeats.order, repeats.marks));
    Ok(())
}

/// Whether two real rows agree in the key and have no NULL there.
fn key_check_operator(cx: &mut Lowering<'_>, table: usize, key: &[usize]) -> Result<Bit, SqlError> {
    let repeats = find_repeats(cx, table, key)?;
    Ok(cx.graph.any_row(repeats.marks, cx.scanner.sizes[table].rows))
}

/// The rows that have the key of an earlier real row.
struct Repeats {
    order: Permutation,
    /// The rows are marked in that order.
    marks: Bit,
}

fn find_repeats(cx: &mut Lowering<'_>, table: usize, key: &[usize]) -> Result<Repeats, SqlError> {
    let graph = cx.graph;
    cx.recorder.begin(OperatorKind::KeyCheck { table: cx.scanner.schema.tables[table].name.clone() }, &[]);
    let relation = cx.scanner.scan(&mut cx.evaluator.names, table, &[]);
    let rows = relation.rows;
    let columns = Vec::from_iter(key.iter().rev().map(|&place| cx.scanner.stored_column(table, place)));
    let counts = graph.and_not(relation.valid, graph.any(columns.iter().map(|column| column.null)));
    let planes: Vec<Bit> = columns.iter().flat_map(|column| column.word(graph)).collect();
    let mut word = matching_word(graph, cx.rules, &planes, rows);
    word.push(graph.not(counts));
    let order = cx.sorter.gather(&word, rows)?;
    cx.sorter.store(order);
    let marks = graph.and_not(graph.forward(order, counts), run_starts(graph, order, &word, rows));
    cx.recorder.end(relation);
    Ok(Repeats { order, marks })
}
