//! A fault in a file, with its place.

use std::fmt;
use std::path::Path;

use orq_error::{escape_controls, excerpt};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IngestError {
    pub file: Box<str>,
    /// From 1. In a workbook or a Parquet file it is the row.
    pub line: Option<u64>,
    pub column: Option<String>,
    pub message: String,
    /// Lines that show the way out, such as a recipe to start from.
    pub help: Option<Box<str>>,
    unit: &'static str,
}

/// A file as messages name it.
#[derive(Clone, Debug)]
pub(crate) struct Place {
    pub file: String,
    /// "line" or "row".
    pub unit: &'static str,
}

impl Place {
    pub fn new(path: &Path) -> Self {
        Self { file: escape_controls(&path.to_string_lossy()).into_owned(), unit: "line" }
    }

    pub fn error(&self, message: impl ToString) -> IngestError {
        IngestError {
            file: self.file.as_str().into(),
            line: None,
            column: None,
            message: message.to_string(),
            help: None,
            unit: self.unit,
        }
    }

    pub fn unreadable(&self, why: impl fmt::Display) -> IngestError {
        self.error(format!("cannot be read: {}", escape_controls(&why.to_string())))
    }
}

impl IngestError {
    pub(crate) fn on(self, line: u64) -> Self {
        // A header on line 0 is not among the file's rows.
        Self { line: (line > 0).then_some(line), ..self }
    }

    pub(crate) fn with_help(self, help: String) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub(crate) fn in_column(self, name: &str) -> Self {
        Self { column: Some(name.to_owned()), ..self }
    }
}

impl fmt::Display for IngestError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.file)?;
        if let Some(line) = self.line {
            write!(out, ", {} {line}", self.unit)?;
        }
        if let Some(column) = &self.column {
            write!(out, ", column {}", excerpt(column))?;
        }
        write!(out, ": {}", self.message)
    }
}

impl std::error::Error for IngestError {}

impl From<IngestError> for orq_error::Error {
    fn from(fault: IngestError) -> orq_error::Error {
        let error = orq_error::Error::invalid(&fault);
        match fault.help {
            Some(help) => error.with_help(help),
            None => error,
        }
    }
}
