//! The stable API: the three kinds of session, and what they take and give.

pub(crate) mod cancel;
pub(crate) mod client;
pub mod dataflow;
pub(crate) mod describe;
pub(crate) mod engine;
pub mod member;
pub(crate) mod options;
mod owners;
pub(crate) mod rows;
pub(crate) mod session;
