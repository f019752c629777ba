//! A plan on rows that one member holds alone: the parties' operators, under the protocol of one party.

use std::collections::BTreeSet;

use orq_catalog::TableData;
use orq_mpc::Scheme;
use orq_net::{Stream, StreamId};
use orq_planner::Plan;

use crate::{Error, MemoryStore, Piece, Result, Watcher, execute, share};

/// One party's lanes never wait on each other.
struct Unwatched;

impl Watcher for Unwatched {
    fn failed(&self, _: &Error) {}
}

/// Runs the plan on these tables, each with its place in the schema. `read` takes its delivery from the stream.
pub fn in_the_clear<'a, T>(
    plan: &Plan,
    tables: impl IntoIterator<Item = (usize, &'a TableData)>,
    read: impl FnOnce(&mut Stream) -> Result<T>,
) -> Result<T> {
    let pieces = BTreeSet::from_iter(plan.program.inputs().map(|it| (it.table as usize, Piece::holding(it.part).0)));
    let (scheme, mut store) = (Scheme::Clear, MemoryStore::default());
    for (table, data) in tables {
        store.reset(table, [data.rows]);
        for &(_, piece) in pieces.iter().filter(|(own, _)| *own == table) {
            share(scheme, data, piece, data.rows)?.into_iter().for_each(|input| store.insert(table, 0, piece, input));
        }
    }
    let (meshes, id) = (orq_net::memory(2), StreamId { job: 1, shard: 0, lane: 0 });
    execute(plan, &mut *scheme.start(meshes[0].stream(id))?, &store, 1, &Unwatched)?;
    read(&mut meshes[1].stream(id))
}
