//! Runs a plan on shares, whichever protocol and links carry them.
//!
//! An owner checks its rows ([`failed_checks`]) and cuts each column into [`Piece`]s, which it [`share`]s. A party keeps
//! those in a [`Store`] and [`execute`]s plans on them. The analyst [`reconstruct`]s the result from their shares of it,
//! and reads the rows of the [`Answer`].

mod answer;
mod batch;
mod checks;
mod clear;
mod costs;
mod execute;
mod formula;
mod local;
mod memory;
mod pieces;
mod reconstruct;
mod result;
mod stats;
mod store;
mod values;

pub use answer::{Answer, Column};
pub use checks::{failed_checks, repeated_key};
pub use clear::in_the_clear;
pub use costs::{costs_of, with_context};
pub use execute::{Execution, Watcher, evaluate, execute};
pub use formula::evaluate_formula;
pub use memory::default_memory_limit;
pub use pieces::{Piece, pieces, share};
pub use reconstruct::reconstruct;
pub use result::read_rows;
pub use stats::{Revealed, Stats, Stopwatch, measured};
pub use store::{MemoryStore, Store};
