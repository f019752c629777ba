//! Runs a plan on shares, whichever protocol and links carry them.
//!
//! An owner checks its rows ([`failed_checks`]) and cuts each column into [`Piece`]s, which it [`share`]s. A party keeps
//! those in a [`Store`] and [`execute`]s plans on them. The analyst [`reconstruct`]s the result from their shares of it,
//! and reads the rows of the [`Answer`].
//!
//! A plan that fits the memory limit runs on `whole` vectors. A larger one runs in `blocks`, by the same local steps and
//! the same calls of the protocol. If a party has workers, each of them follows such a plan as a `site`.

mod answer;
mod batch;
mod blocks;
mod checks;
mod clear;
mod costs;
mod execute;
mod formula;
mod inputs;
mod local;
mod memory;
mod order_check;
mod pieces;
mod pipeline;
mod reconstruct;
mod result;
mod run;
mod site;
mod spool;
mod stats;
mod store;
mod values;
mod vectors;
mod views;
mod whole;

pub use answer::{Answer, Column};
pub use checks::{failed_checks, repeated_key};
pub use clear::in_the_clear;
pub use costs::{costs_of, with_context};
pub use execute::{Execution, evaluate, execute};
pub use formula::evaluate_formula;
pub use memory::{check_disk, check_order_memory, default_memory_limit};
pub use order_check::{OfferedOrder, OrderCheck, blame_order};
pub use pieces::{Piece, PlainPiece, order_form, pieces, share, shared_bytes};
pub use reconstruct::reconstruct;
pub use result::{PackedRows, read_rows};
pub use run::Watcher;
pub use site::{SiteReport, follow_at_site};
pub use spool::{Spool, SpooledColumn};
pub use stats::{Revealed, Stats, Stopwatch, measured};
pub use store::{MemoryStore, SpreadOutcome, Store};
