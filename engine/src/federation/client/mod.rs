//! An owner's or an analyst's side. Every request goes to all parties, and none is trusted to speak for another.

mod agent;
mod audit;
mod base;
mod blocks;
mod budget;
mod call;
mod consent;
mod copies;
mod join;
mod partitions;
mod proposal_run;
mod query;
mod review;
mod status;
mod sync;
mod upload;

pub use agent::AgentSettings;
pub use base::{Client, Event};
pub use blocks::{Blocks, Deputy};
pub use budget::Account;
pub use review::{QueryReview, Review};
pub use status::{PartyStatus, Status};
pub use sync::Update;
pub use upload::Padding;
