//! Tests of federations whose members are real processes, linked over loopback.

mod agents;
mod audit;
mod blocks;
mod budget;
mod cheat;
mod client;
pub mod cluster;
mod consent;
mod faults;
mod identity;
mod invitations;
mod jobs;
mod monitoring;
mod orders;
mod partitions;
mod protocols;
mod proxy;
mod rebuild;
mod reload;
mod reports;
mod schema;
mod setup;
mod shell;
#[cfg(target_os = "linux")]
mod soak;
mod standing;
mod store;
mod sync;
mod uploads;
mod wildcards;
