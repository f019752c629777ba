//! The first rows of a file, among which its header is looked for.

use std::ops::ControlFlow;

use crate::error::IngestError;
use crate::formats::{Need, Reading, Source};
use crate::recipe::Recipe;
use crate::record::Record;

/// The header must be among this many first rows, unless a recipe gives its line.
pub(super) const HEAD_ROWS: usize = 100;

/// The first rows under one reading.
pub(super) struct Head {
    /// Those that are not blank.
    pub records: Vec<Record>,
    /// What cut them short.
    pub fault: Option<IngestError>,
}

impl Head {
    pub fn read(source: &mut Source<'_>, reading: &Reading, recipe: &Recipe) -> Self {
        let mut records = Vec::new();
        let mut rows = 0;
        let mut size = 0;
        let outcome = source.scan(reading, Need::Head, &mut |record| {
            if record.line >= recipe.header.unwrap_or(0) && !recipe.skip_rows.contains(&record.line) {
                records.extend((!record.is_blank()).then(|| record.clone()));
                rows += 1;
                size += record.cells.len() * size_of::<crate::record::Cell>() + record.text.len();
            }
            if rows >= HEAD_ROWS || size > 32 << 20 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        Self { records, fault: outcome.err() }
    }
}
