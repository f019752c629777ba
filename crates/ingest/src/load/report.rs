//! The outcome of a load, and the list in which its faults are collected.

use orq_catalog::TableData;

use crate::convert::ColumnSummary;
use crate::error::IngestError;

/// A report lists this many faults, and only counts the rest.
pub const MAX_LISTED_FAULTS: usize = 100;

/// What [`validate`](crate::validate) found.
#[derive(Debug)]
pub struct Report {
    /// The number of rows of data, with or without faults.
    pub rows: usize,
    /// The faults are in the order of the file.
    pub faults: Vec<IngestError>,
    pub unlisted_faults: usize,
    pub notes: Vec<String>,
    pub columns: Vec<ColumnSummary>,
    /// The columns of the table's keys and `checks`, in the rows where they could be read.
    pub data: TableData,
}

/// Counts all faults, and keeps the first of them.
#[derive(Default)]
pub(super) struct FaultList {
    pub listed: Vec<IngestError>,
    pub count: usize,
}

impl FaultList {
    /// Counts a fault, and builds its error only if there is room to list it.
    pub fn add(&mut self, fault: impl FnOnce() -> IngestError) {
        if self.listed.len() < MAX_LISTED_FAULTS {
            self.listed.push(fault());
        }
        self.count += 1;
    }

    /// Takes back the faults that this one explains: those of its cell, or of its whole row if it names no column.
    pub fn replace(&mut self, cause: IngestError) {
        let before = self.listed.len();
        let is_explained = |fault: &IngestError| {
            fault.file == cause.file
                && fault.line == cause.line
                && (cause.column.is_none() || fault.column == cause.column)
        };
        self.listed.retain(|fault| !is_explained(fault));
        self.count = self.count + 1 - (before - self.listed.len());
        if cause.column.is_some() {
            self.listed.insert(0, cause);
        } else if self.listed.len() < MAX_LISTED_FAULTS {
            self.listed.push(cause);
        }
    }
}
