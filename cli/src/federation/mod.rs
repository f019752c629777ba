//! The commands of a federation whose members are separate processes.

mod agent;
mod analyst;
mod audit;
mod budget;
mod command;
mod home;
mod membership;
mod policy;
mod proposal;
mod report;
mod schema;
mod serve;
mod setup;
mod status;
mod upload;

pub use analyst::explain;
pub use command::{Command, main};
