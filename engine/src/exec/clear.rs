//! A plan on rows that one member holds alone: the parties' operators, under the protocol of one party.

use std::collections::BTreeSet;

use orq_catalog::TableData;
use orq_error::{Error, Result};
use orq_mpc::Scheme;
use orq_planner::Plan;

use super::execute::execute;
use super::pieces::{Piece, share};
use super::reconstruct::reconstruct;
use super::run::Watcher;
use super::store::MemoryStore;

/// One party's lanes never wait on each other.
struct Unwatched;

impl Watcher for Unwatched {
    fn failed(&self, _: &Error) {}
}

/// Runs the plan on these tables, each with its place in the schema. Gives the words of the planes of its delivery.
pub fn in_the_clear<'a>(
    plan: &Plan,
    tables: impl IntoIterator<Item = (usize, &'a TableData)>,
) -> Result<Vec<Vec<u64>>> {
    let mut pieces = BTreeSet::new();
    for input in plan.program.inputs() {
        pieces.insert((input.table as usize, Piece::holding(input.part).0));
    }
    let scheme = Scheme::Clear;
    let mut store = MemoryStore::default();
    for (table, data) in tables {
        store.reset(table, [(data.rows, false)]);
        for &(_, piece) in pieces.iter().filter(|(own, _)| *own == table) {
            for input in share(scheme, data, piece, data.rows)? {
                store.insert(table, 0, piece, input);
            }
        }
    }
    let execution = execute(plan, &mut *Scheme::start_alone(), &store, &Unwatched)?;
    reconstruct(scheme, &plan.delivery, &[execution.share])
}
