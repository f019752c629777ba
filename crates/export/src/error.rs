//! The errors of writing a file.

use std::error::Error;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
#[error("cannot write {}: {reason}", path.display())]
pub struct ExportError {
    pub path: PathBuf,
    pub reason: String,
}

/// Why a writer failed; the caller adds the path.
pub(crate) type Failure = Box<dyn Error>;
