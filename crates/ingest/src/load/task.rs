//! The parameters of one load.

use orq_catalog::Table;

use crate::recipe::Evaluator;

/// What a load is for.
#[derive(Clone, Copy)]
pub(super) struct LoadTask<'a> {
    pub table: &'a Table,
    /// This marks the columns whose values the caller wants.
    pub keep: &'a [bool],
    /// Whether the load stops at the first fault, and makes no summaries of the columns.
    pub fails_fast: bool,
    pub evaluator: Evaluator,
}

impl LoadTask<'_> {
    /// Whether the caller needs the column at this position, for itself or for one of the table's checks.
    pub fn wants(&self, position: usize) -> bool {
        self.keep.get(position) == Some(&true)
            || self.table.checks.iter().any(|check| check.columns.contains(&position))
    }
}
