//! The kinds of random identifiers.

pub use crate::query::{Digest, Hex};

/// Names an upload, a change or a stored permutation.
pub type Id = Hex<16>;
/// Names a job at all parties.
pub type JobId = Hex<8>;
/// Names one sending of a block of an upload.
pub type AttemptId = Hex<16>;
