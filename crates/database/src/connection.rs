//! What is asked of each kind of database.

use orq_runtime::{Error, ErrorKind, Result};

use crate::dialect::{Dialect, Kind};

/// Takes each value of a row as the bytes of its text.
pub type OnRow<'a> = &'a mut dyn FnMut(&[Option<&[u8]>]) -> Result<()>;

/// An open, read-only transaction that sees one state of the database.
pub(crate) trait Connection: Send {
    fn dialect(&self) -> Dialect;

    /// The columns that the query gives. It does not run.
    fn columns(&mut self, sql: &str) -> Result<Vec<(String, Kind)>>;

    /// Every parameter is bound as text.
    fn query(&mut self, sql: &str, parameters: &[&str], on_row: OnRow<'_>) -> Result<()>;

    /// Whether the engine's own checks of all rows have run where the rows are. A fault is an error.
    fn check_in_place(&mut self) -> Result<bool> {
        Ok(false)
    }
}

pub(crate) fn failed(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Failed, orq_catalog::escape_controls(&why.to_string()))
}

pub(crate) fn invalid(why: impl Into<String>) -> Error {
    Error::new(ErrorKind::Invalid, why)
}
