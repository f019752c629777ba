//! The parts in which owners have shared a table, with the orders that came with them.

use std::ops::Range;

use orq_catalog::RowOrder;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TableParts {
    /// The parts have all of the table's rows, in their order. Without any, the plan counts on no owner's order.
    pub parts: Vec<StoredPart>,
    pub settled: Option<Settled>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredPart {
    pub rows: usize,
    /// The parties have verified each of these, or will before the plan runs.
    pub orders: Vec<RowOrder>,
}

/// The first parts of a table, after which only a few rows have been appended.
///
/// Joins take them apart from the recent rows, so that what the parties have stored of them outlasts an append.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settled {
    pub rows: usize,
    /// This is the version that the table had while these were all its rows.
    pub version: u128,
}

impl TableParts {
    /// Gives each part with the rows that it has in the table.
    pub(crate) fn spans(&self) -> impl Iterator<Item = (Range<usize>, &StoredPart)> {
        self.parts.iter().scan(0, |end, part| {
            *end += part.rows;
            Some((*end - part.rows..*end, part))
        })
    }
}
