//! Builds this crate's errors.

use orq_error::{Error, ErrorKind};

/// Reports a failure of the database, whose text is not trusted with a terminal.
pub(crate) fn failed(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Failed, orq_error::escape_controls(&why.to_string()))
}

pub(crate) fn invalid(why: impl Into<String>) -> Error {
    Error::new(ErrorKind::Invalid, why)
}

/// Starts the error's message with `origin`, the file or the DataFrame at fault.
pub(crate) fn located(origin: &str, error: Error) -> Error {
    Error::new(error.kind(), format!("{origin}: {error}"))
}
