//! Rows that were shared before one of their table's columns was widened.

use std::ops::Range;

use orq_catalog::{Column, Table};
use serde::{Deserialize, Serialize};

/// Consecutive rows of a table that have an earlier definition's codes in one column.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EarlierCodes {
    /// This is the column's place in the table as it is now.
    pub place: usize,
    pub rows: Range<usize>,
    pub column: Column,
}

impl EarlierCodes {
    /// Whether the runs are in the order of their columns and rows, and fit a table of so many rows.
    pub fn all_fit(runs: &[EarlierCodes], table: &Table, rows: usize) -> bool {
        let fits = |run: &EarlierCodes| {
            let is_held = table.columns.get(run.place).is_some_and(|column| column.holds_values_of(&run.column));
            is_held && !run.rows.is_empty() && run.rows.end <= rows
        };
        runs.iter().all(fits) && runs.is_sorted_by(|a, b| (a.place, a.rows.end) <= (b.place, b.rows.start))
    }
}
