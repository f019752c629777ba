//! A fault in a file, with the line and the column at which it was found.

use std::fmt;
use std::path::Path;

use orq_error::{escape_controls, excerpt};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IngestError {
    pub file: Box<str>,
    /// Lines count from 1. In a workbook or a Parquet file, this is the row.
    pub line: Option<u64>,
    pub column: Option<String>,
    pub message: String,
    /// The help is further lines that show a remedy, such as a recipe to start from.
    pub help: Option<Box<str>>,
    unit: LineUnit,
}

/// What messages call a file's records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LineUnit {
    Line,
    Row,
}

impl LineUnit {
    pub fn name(self) -> &'static str {
        match self {
            Self::Line => "line",
            Self::Row => "row",
        }
    }
}

impl fmt::Display for LineUnit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name())
    }
}

/// A file as messages name it.
#[derive(Clone, Debug)]
pub(crate) struct FileLocation {
    pub file: String,
    pub unit: LineUnit,
}

impl FileLocation {
    pub fn new(path: &Path) -> Self {
        Self { file: escape_controls(&path.to_string_lossy()).into_owned(), unit: LineUnit::Line }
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
    pub(crate) fn at_line(self, line: u64) -> Self {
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
