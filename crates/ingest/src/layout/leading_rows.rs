//! The first rows of a file, among which its header is looked for.

use std::ops::ControlFlow;

use crate::error::IngestError;
use crate::formats::{FileReader, Framing, ScanScope};
use crate::recipe::Recipe;
use crate::record::Record;

/// The header must be among this many first rows, unless a recipe gives its line.
pub(super) const MAX_LEADING_ROWS: usize = 100;
const MAX_LEADING_BYTES: usize = 32 << 20;

/// The first rows of a file under one framing.
pub(super) struct LeadingRows {
    /// Blank rows are not kept.
    pub records: Vec<Record>,
    /// The fault that ended the scan early, if one did.
    pub fault: Option<IngestError>,
}

impl LeadingRows {
    pub fn read(reader: &mut FileReader<'_>, framing: &Framing, recipe: &Recipe) -> Self {
        let mut records = Vec::new();
        let mut rows = 0;
        let mut size = 0;
        let outcome = reader.scan(framing, ScanScope::LeadingRows, &mut |record| {
            if record.line >= recipe.header.unwrap_or(0) && !recipe.skip_rows.contains(&record.line) {
                if !record.is_blank() {
                    records.push(record.clone());
                }
                rows += 1;
                size += record.size_in_bytes();
            }
            if rows >= MAX_LEADING_ROWS || size > MAX_LEADING_BYTES {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        });
        Self { records, fault: outcome.err() }
    }
}
