//! What the requests of one process share. Nothing here exchanges messages with another party.

pub(crate) mod block_upload;
pub(crate) mod comparison;
pub(crate) mod connections;
pub(crate) mod context;
pub(crate) mod job;
pub(crate) mod limits;
pub(crate) mod named_workers;
pub(crate) mod process;
pub(crate) mod rendezvous;
pub(crate) mod revalidation;
pub(crate) mod semaphore;
mod totals;
mod undelivered;
