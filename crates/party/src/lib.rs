//! A federation of separate processes: its members, a party's store and server, and their client.
//!
//! Every member has a [`Home`] with its key and its copy of the [`Federation`]. Follow a query:
//!
//! 1. The analyst's [`Client`] dials each party, and the `link` layer compares certificates, releases and terms.
//! 2. Each party's [`Server`] checks the caller's role and opens a `meeting`: links to the other parties that serve
//!    this job alone. So a job's end frees all that it held, and a party that comes back needs no reconnecting.
//! 3. The parties agree on a `snapshot` of their `store`s, which also settles a change that a crash left in doubt.
//! 4. Each follows the lifecycle of `orq_query`, with a `host` that has the owners' `consent`, the `audit` log, the
//!    agents and the party's memory.
//! 5. Each party sends the analyst its share of the result, or keeps it for a later fetch. It first checks that the
//!    owners' consent is still `standing`.

mod audit;
mod basis;
mod client;
mod config;
mod consent;
mod files;
mod home;
mod id;
mod link;
mod presence;
mod server;
mod store;
mod units;
mod wire;

pub use audit::{Act, Audit, Audited, Ending, Entry};
pub use client::{AgentSettings, Blocks, Client, Deputy, Event, Padding, PartyStatus, Review, Status};
pub use config::{Draft, Federation, Member, Role};
pub use consent::{Approval, Decision, Deed, InstalledPolicy, Paper, Proposal, ProposalId, Ruling, Signed};
pub use home::{Home, Trial, check_private};
pub use id::{AttemptId, JobId};
pub use orq_runtime::{Error, ErrorKind, Result};
pub use server::{Server, Settings};
pub use wire::{Holdings, JobInfo, JobState, UploadInfo, UploadMode};

/// Locks `mutex` even after a panic in one job, so that the others go on.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
