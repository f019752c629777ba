//! The address of a stream, which every frame carries.

/// Names a stream. Members that open the same id talk to each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StreamId {
    pub job: u64,
    pub shard: u16,
    pub lane: u32,
}
