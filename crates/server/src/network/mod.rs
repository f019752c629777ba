//! Takes a connection from its socket to the handler of its request, or to the job that waits for it.

mod metrics;
pub(crate) mod monitor;
pub(crate) mod reception;
mod relay;
mod request;
pub(crate) mod standby;
