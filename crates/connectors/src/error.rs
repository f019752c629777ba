//! Builds this crate's errors.

use orq_error::{Error, ErrorKind};

pub(crate) fn failed(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Failed, orq_error::escape_controls(&why.to_string()))
}

pub(crate) fn invalid(why: impl Into<String>) -> Error {
    Error::new(ErrorKind::Invalid, why)
}

/// `place` is the file or the DataFrame at fault.
pub(crate) fn located(place: &str, error: Error) -> Error {
    Error::new(error.kind(), format!("{place}: {error}"))
}
