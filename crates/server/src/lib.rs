//! The process of a party or of the dealer.
//!
//! Each folder imports only those below it in this table.
//!
//! | folder | job |
//! | --- | --- |
//! | `network` | accepts connections, authenticates callers, and gives each request its threads |
//! | `handlers` | checks the caller's role, and serves each kind of request |
//! | `rebuild` | restores a lost or old store from the other parties, before the party serves |
//! | `coordination` | what the parties do together: snapshots, two-phase commits, audit entries, running a plan |
//! | `sites` | a party's workers, and the links between those that run the same lanes |
//! | `state` | what the requests of one process share: jobs, locks and queues |
//! | `store` | what a party keeps on disk |
//!
//! A **query** starts in `handlers::query`:
//!
//! 1. The parties open links that serve this job alone (`coordination::peers`). So a job's end frees all that it held,
//!    and a party that comes back needs no reconnecting.
//! 2. They agree on a snapshot of their stores (`coordination::agreement`), which also recovers a transaction that a
//!    crash left in doubt.
//! 3. Each follows the lifecycle in [`orq_engine::query`]. Its host (`handlers::query::host`) supplies the owners'
//!    consent, the audit log, the agents and the party's memory.
//! 4. Each checks that the owners still consent (`state::revalidation`), and sends the analyst its share of the result.
//!    It keeps the share of a detached query for a later fetch.
//!
//! An **upload** starts in `handlers::upload`, and a change of **consent** in `handlers::consent`. Both end in a
//! two-phase commit of the manifest (`coordination::transaction`).

pub mod allocator;
mod cluster;
mod coordination;
mod handlers;
mod listener;
pub mod log;
mod network;
mod options;
mod rebuild;
mod reload;
mod reload_request;
mod server;
mod settings;
mod sites;
mod state;
mod store;

pub use cluster::{Cluster, WorkerSettings};
pub use options::{PartyArgs, ServerArgs};
pub use orq_mpc::blocks::Courier;
pub use reload_request::request_reload;
pub use server::Server;
pub use settings::Settings;
pub use sites::worker::Worker;
