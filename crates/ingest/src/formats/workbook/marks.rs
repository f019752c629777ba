//! What a sheet shows of its cells besides their values. Rows and columns count from 0.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use calamine::Dimensions;

use crate::record::RowMark;

pub(super) const MAX_ROWS: u32 = 1 << 20;
pub(super) const MAX_COLUMNS: u32 = 1 << 14;

/// A cell's row and column, in the form that the library uses.
pub(super) type Position = (u32, u32);

#[derive(Default)]
pub(super) struct SheetMarks {
    pub rows: BTreeMap<u32, RowMark>,
    pub hidden_columns: Vec<RangeInclusive<u32>>,
    pub merged: Vec<Dimensions>,
    /// The formulas whose saved result is missing, or is what a program writes in place of one.
    pub uncomputed: BTreeSet<Position>,
}

impl SheetMarks {
    /// Marks the row if this formula in it adds up a range above its own cell.
    pub fn note_formula(&mut self, formula: &str, position: Position) {
        let (row, column) = position;
        if !formula.contains(':') || formula.contains('!') {
            return;
        }
        // OpenDocument writes a range as `[.B2:.B9]`.
        let formula = formula.to_ascii_uppercase().replace("[.", "").replace(":.", ":");
        let is_above = |range: Dimensions| range.start.1 == column && range.end.1 == column && range.end.0 < row;
        let words = formula.split(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, ':' | '$' | '.'));
        let is_aggregate = ["SUM(", "SUBTOTAL(", "AVERAGE("].iter().any(|call| formula.contains(call));
        if is_aggregate && words.filter(|word| word.contains(':')).filter_map(area).any(is_above) {
            self.rows.entry(row).or_insert(RowMark::AddsUp);
        }
    }
}

/// Parses a cell's reference, such as `B7` or `$B$7`.
pub(super) fn position(reference: &str) -> Option<Position> {
    let (letters, digits) = reference.split_at(reference.find(|c: char| c.is_ascii_digit())?);
    let letters = letters.trim_matches('$');
    if !(1..=3).contains(&letters.len()) || !letters.bytes().all(|letter| letter.is_ascii_alphabetic()) {
        return None;
    }
    let column = letters.bytes().fold(0, |sum, letter| sum * 26 + u32::from(letter.to_ascii_uppercase() - b'A') + 1);
    Some((digits.parse::<u32>().ok()?.checked_sub(1)?, column - 1))
}

/// Parses a range's reference, such as `A2:B7`, or that of one cell.
pub(super) fn area(reference: &str) -> Option<Dimensions> {
    let (start, end) = reference.split_once(':').unwrap_or((reference, reference));
    Some(Dimensions { start: position(start)?, end: position(end)? })
}
