//! What the parties do together for one request. Every party calls the same functions in the same order.

pub(crate) mod agreement;
pub(crate) mod audit;
mod commit;
pub(crate) mod dealer;
pub(crate) mod execution;
pub(crate) mod joint;
mod links;
mod migration;
pub(crate) mod partitions;
pub(crate) mod peers;
pub(crate) mod shares;
pub(crate) mod snapshot;
pub(crate) mod spread;
pub(crate) mod transaction;
