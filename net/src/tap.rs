//! The hook through which tests see the messages of an in-memory mesh.

use std::sync::Arc;

use crate::stream_id::StreamId;

/// A message that is being sent, for a test to record or to change.
pub struct Tapped<'a> {
    pub from: usize,
    pub to: usize,
    pub stream: StreamId,
    pub message: &'a mut Vec<u8>,
}

pub(crate) type Tap = Arc<dyn Fn(Tapped<'_>) + Send + Sync>;
