//! A party's or the dealer's process. Follow a query:
//!
//! 1. The `listener` takes the analyst's call, and a `session` checks the caller's role.
//! 2. The parties open a `peers`: links that serve this job alone. So a job's end frees all that it held, and a party
//!    that comes back needs no reconnecting.
//! 3. They agree on a `snapshot` of their `store`s, which also settles a change that a crash left in doubt.
//! 4. Each follows the lifecycle in [`orq_engine::query`], with a `host` that has the owners' `consent`, the `audit`
//!    log, the agents and the party's memory.
//! 5. Each party sends the analyst its share of the result, or keeps it for a later fetch. It first checks that the
//!    owners' consent is still `standing`.

mod agents;
mod audit;
mod blocks;
mod consent;
mod gate;
mod host;
mod index;
mod inquiry;
mod job;
mod keys;
mod listener;
mod migration;
mod peers;
mod query;
mod relay;
mod rendezvous;
mod run;
mod server;
mod session;
mod settings;
mod snapshot;
mod standing;
mod store;
mod transaction;
mod unread;
mod upload;

pub use server::Server;
pub use settings::Settings;
