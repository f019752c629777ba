//! Gives rows that were shared before their column was widened the codes that it has now.
//!
//! No share is rewritten when a schema changes. Such rows come in with their own codes, filled up with zero planes.

use num_bigint::BigInt;
use orq_catalog::{Column, Encoding};
use orq_circuit::{Bit, Graph, Int};

use crate::context::EarlierCodes;
use crate::value::Number;

/// Takes the planes of all `rows` rows as they are stored. The runs of `earlier` codes are in the order of their rows.
pub fn recoded(graph: &Graph, column: &Column, stored: &[Bit], rows: usize, earlier: &[&EarlierCodes]) -> Vec<Bit> {
    let slice = |planes: &[Bit], start: usize, count: usize| {
        Vec::from_iter(planes.iter().map(|&plane| graph.slice(plane, start, count)))
    };
    let mut runs = Vec::new();
    let mut end = 0;
    for run in earlier {
        let gap = run.rows.start - end;
        if gap > 0 {
            runs.push((slice(stored, end, gap), gap));
        }
        let word = slice(&stored[..run.column.encoding.width()], run.rows.start, run.rows.len());
        let mut codes = convert(graph, &run.column, column, word);
        codes.resize(stored.len(), Bit::ZERO);
        runs.push((codes, run.rows.len()));
        end = run.rows.end;
    }
    if end < rows {
        runs.push((slice(stored, end, rows - end), rows - end));
    }
    let plane = |bit: usize| graph.concat(&Vec::from_iter(runs.iter().map(|(codes, rows)| (codes[bit], *rows))));
    (0..stored.len()).map(plane).collect()
}

/// The column `now` holds every value of the one `before`. Planes that are left out at the top are zero.
fn convert(graph: &Graph, before: &Column, now: &Column, word: Vec<Bit>) -> Vec<Bit> {
    let factor = now.units_for_unit_of(before).unwrap_or(1);
    let width = now.encoding.width();
    let code_of_units = |units: i128| {
        let code = now.encode_units(units * factor).unwrap_or(0);
        code.to_le_bytes().to_vec()
    };
    let code_of_text = |text: &String| match now.encode_text(text) {
        Ok(Some(index)) => index.to_le_bytes().to_vec(),
        _ => text.as_bytes().to_vec(),
    };
    let codes: Vec<Vec<u8>> = match (&before.encoding, &now.encoding) {
        (Encoding::Text { .. }, _) => return word,
        (&Encoding::Range { low, high }, &Encoding::Range { low: new_low, .. }) => {
            let low = BigInt::from(low);
            let units = Number::from_int(Int::new(low.clone(), word).within(&low, &high.into()), 0);
            let units = units.multiply(graph, &Number::constant(graph, factor.into(), 0));
            return units.int(graph).word(graph, &new_low.into(), width);
        }
        (&Encoding::Range { low, high }, _) => (low..=high).map(code_of_units).collect(),
        (Encoding::Numbers(list), _) => list.iter().copied().map(code_of_units).collect(),
        (Encoding::Texts(list), _) => list.iter().map(code_of_text).collect(),
    };
    let has_bit = |code: &Vec<u8>, bit: usize| code.get(bit / 8).is_some_and(|byte| byte >> (bit % 8) & 1 == 1);
    let plane = |bit: usize| graph.table(&word, &Vec::from_iter(codes.iter().map(|code| has_bit(code, bit))));
    (0..width).map(plane).collect()
}

/// Whether these rows' arithmetic shares are those that the column's owners send now.
pub fn has_same_numbers(column: &Column, run: &EarlierCodes) -> bool {
    run.column.has_arithmetic_form() && column.units_for_unit_of(&run.column) == Some(1)
}
