//! The errors of writing a file.

use std::error::Error;
use std::path::PathBuf;

/// Why a result could not be written to a file.
#[derive(Debug, thiserror::Error)]
#[error("cannot write {}: {reason}", path.display())]
pub struct ExportError {
    pub path: PathBuf,
    pub reason: String,
}

/// Why a format's writer failed. Its caller adds the path.
pub(crate) type WriteError = Box<dyn Error>;
