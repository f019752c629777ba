//! What measured work may take, what it took, and why it was stopped.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

/// What a piece of work may take.
#[derive(Clone, Debug)]
pub struct Bounds {
    pub steps: u64,
    /// All [`optional`](crate::optional) work together may take these further steps.
    pub optional_steps: u64,
    /// One graph may have this many nodes.
    pub gates: usize,
    /// This work may hold these bytes. All measured work in the process has no more together.
    pub bytes: u64,
    /// However many bytes are to be had, it may hold only these, and some more for each gate.
    pub spare_bytes: u64,
    pub bytes_for_gate: u64,
    pub cancelled: Arc<AtomicBool>,
}

/// Why work was stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Steps,
    Gates,
    Bytes,
    /// All measured work together holds too much, and this work has more than an equal part.
    SharedBytes,
    /// The work holds more than its gates account for.
    SpareBytes,
    Cancelled,
}

/// What a piece of work took.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub steps: u64,
    pub optional_steps: u64,
    /// The largest graph had this many nodes.
    pub gates: usize,
    /// It held about this many bytes at its peak.
    pub bytes: u64,
}
