//! The parameters of one load.

use orq_catalog::Table;

use crate::recipe::Evaluator;

/// What a load is for.
#[derive(Clone, Copy)]
pub(super) struct Task<'a> {
    pub table: &'a Table,
    pub keep: &'a [bool],
    /// It stops at the first fault, and sums nothing up.
    pub is_hasty: bool,
    pub evaluator: Evaluator,
}

impl Task<'_> {
    pub fn wants(&self, position: usize) -> bool {
        self.keep.get(position) == Some(&true) || self.table.checks.iter().any(|it| it.columns.contains(&position))
    }
}
