//! What a party needs of the cluster that its workers run in.

use std::ops::RangeInclusive;

use orq_error::Result;

/// Places and restarts a party's workers. It never sees a key.
pub trait Cluster: Send + Sync {
    /// Has each worker [`begin`](crate::Worker::begin) a run with its invitation, and gives their answers in order.
    fn invite(&self, run: &str, invitations: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>>;
}

#[derive(Clone, Debug)]
pub struct WorkerSettings {
    pub count: usize,
    /// A worker listens on the first of these that is free, or else on any.
    pub ports: Option<RangeInclusive<u16>>,
    /// Workers on the driver's machine listen where the party does, and are reached at its host.
    pub are_local: bool,
}
