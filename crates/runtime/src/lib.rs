//! Runs a plan on shares, whichever protocol and links carry them.
//!
//! An owner checks its rows ([`failed_checks`]) and cuts each column into [`Piece`]s, which it [`share`]s. A party keeps
//! those in a [`Store`] and [`execute`]s plans on them. The analyst [`reconstruct`]s the result from their shares of it,
//! and reads the rows of the [`Answer`].

mod answer;
mod batch;
mod checks;
mod clear;
mod error;
mod execute;
mod formula;
mod local;
mod memory;
mod pieces;
mod result;
mod stats;
mod store;
mod values;

pub use answer::{Answer, Column};
pub use checks::{failed_checks, repeated_key};
pub use clear::in_the_clear;
pub use error::{Error, ErrorKind, Result};
pub use execute::{Execution, Watcher, evaluate, execute};
pub use formula::evaluate_formula;
pub use memory::default_memory_limit;
pub use pieces::{Piece, pieces, share};
pub use result::{read_rows, reconstruct};
pub use stats::{Revealed, Stats, Stopwatch, measured};
pub use store::{MemoryStore, Store};

use orq_circuit::Fingerprint;
use orq_cost::Tally;
use orq_mpc::Scheme;
use orq_planner::{Budget, Context, Costs, Options, TableSize};

/// What the planner knows of a protocol.
pub fn costs_of(scheme: Scheme) -> Costs {
    let model = scheme.cost_model();
    let mut start = Tally::new(model.senders());
    scheme.charge_start(&mut start);
    Costs { model: model.into(), start, clear: Scheme::Clear.cost_model().into() }
}

/// Calls `plan` with the context of a plan that no analyst wrote, such as a check of constraints.
pub fn with_context<T>(
    scheme: Scheme,
    options: &Options,
    tables: &[TableSize],
    stored: &(dyn Fn(&Fingerprint) -> bool + Sync),
    plan: impl FnOnce(&Context<'_>) -> T,
) -> T {
    let Costs { model, start, .. } = costs_of(scheme);
    plan(&Context { model: &*model, start: &start, options, budget: &Budget::default(), tables, stored })
}
