//! Finds whether a table's keys are unique across its owners' parts.

use orq_catalog::{OrderForm, RowOrder, SqlError};
use orq_circuit::{Bit, Permutation};
use orq_cost::{Keep, Route};

use super::delivery::Delivery;
use crate::context::UnverifiedKey;
use crate::operators::lowering::Lowering;
use crate::operators::scalar::SecretFault;
use crate::operators::scan::is_unfiltered;
use crate::operators::sort::{Gathered, PartOrder, matching_word, run_starts};
use crate::physical::{Method, OperatorKind};
use crate::rewrite::Rule;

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
    if let Some(repeats) = shares_a_slot(cx, table, key) {
        return Ok(repeats);
    }
    let repeats = find_repeats(cx, table, key)?;
    Ok(cx.graph.any_row(repeats.marks, cx.scanner.sizes[table].rows))
}

/// Whether two parts have taken the same slot, if all have put their keys into slots.
fn shares_a_slot(cx: &mut Lowering<'_>, table: usize, key: &[usize]) -> Option<Bit> {
    let graph = cx.graph;
    let orders = cx.sorter.orders;
    let definition = &cx.scanner.schema.tables[table];
    let &[place] = key else { return None };
    let column = cx.scanner.stored_column(table, place);
    let parts = orders.parts(&orders.stored_key(std::slice::from_ref(&column))?);
    let is_slotted = |order: &RowOrder| order.form == OrderForm::Slots && order.columns == key;
    let slotted: Vec<PartOrder> = parts.iter().map(|part| part.order(definition, is_slotted)).collect::<Option<_>>()?;
    let range = slotted.first()?.definition.range(definition).filter(|_| cx.rules.fire(Rule::RangeJoin))?;

    cx.recorder.begin(OperatorKind::KeyCheck { table: definition.name.clone() }, &[]);
    cx.recorder.note(Method::OwnerOrder);
    let relation = cx.scanner.scan(&mut cx.evaluator.names, table, &[]);
    let counts = graph.and_not(relation.valid, column.null);
    let mut taken = Bit::ZERO;
    let mut twice = Vec::new();
    for (part, order) in parts.iter().zip(slotted) {
        let rows = part.rows.len();
        let own = graph.concat(&[(graph.slice(counts, part.rows.start, rows), rows), (Bit::ZERO, order.length - rows)]);
        let own = graph.route(order.permutation(graph), Route::Forward, Keep::all(range), own);
        twice.push(graph.and(taken, own));
        taken = graph.xor(taken, own);
    }
    cx.recorder.end(relation);
    Some(graph.any_row(graph.any(twice), range))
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
    // Rows that an earlier check has dropped are no dummies to their owners.
    let stored = if is_unfiltered(graph, &relation) { cx.sorter.gather_stored(&columns)? } else { None };
    let Gathered { order, word } = match stored {
        Some(gathered) => gathered,
        None => {
            let planes: Vec<Bit> = columns.iter().flat_map(|column| column.word(graph)).collect();
            let mut word = matching_word(graph, cx.rules, &planes, rows);
            word.push(graph.not(counts));
            Gathered { order: cx.sorter.gather(&word, rows)?, word }
        }
    };
    cx.sorter.store(order);
    let marks = graph.and_not(graph.forward(order, counts), run_starts(graph, order, &word, rows));
    cx.recorder.end(relation);
    Ok(Repeats { order, marks })
}
