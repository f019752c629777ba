//! What a party has while it runs a program, whether on whole vectors or in blocks.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

use orq_circuit::{NodeId, Op};
use orq_error::{Error, Result};
use orq_mpc::blocks::Space;
use orq_mpc::{Layout, Permutation, Protocol};
use orq_planner::Program;

use super::store::Store;

/// Hears how a run goes, from any of its threads.
pub trait Watcher: Sync {
    /// Hears the predicted seconds of what is done, and of all.
    fn progress(&self, _done: f64, _total: f64) {}

    /// Hears as soon as a lane fails. It must abort the job, or the other lanes would wait for ever.
    fn failed(&self, error: &Error);
}

/// The bytes that a party has sent for a batch, and the seconds that it took.
#[derive(Clone, Copy, Default)]
pub(super) struct Spent {
    pub bytes_sent: u64,
    pub seconds: f64,
}

pub(super) struct Run<'a> {
    pub program: &'a Program,
    pub layout: Layout,
    pub store: &'a dyn Store,
    pub watcher: &'a dyn Watcher,
    /// Each batch has the bytes that this party sent and the seconds that it took.
    pub batches: Vec<(u64, f64)>,
    completed: usize,
}

impl<'a> Run<'a> {
    pub fn new(program: &'a Program, layout: Layout, store: &'a dyn Store, watcher: &'a dyn Watcher) -> Run<'a> {
        Run { program, layout, store, watcher, batches: vec![(0, 0.0); program.batches.len()], completed: 0 }
    }

    /// Records that a batch is done, and tells the watcher how far that is.
    pub fn complete(&mut self, batch: usize, spent: Spent) {
        self.batches[batch] = (spent.bytes_sent, spent.seconds);
        let milestones = &self.program.milestones;
        self.watcher.progress(milestones[self.completed], milestones[milestones.len() - 1]);
        self.completed += 1;
    }

    /// Offers a sort's permutation to the store, if it has a name.
    pub fn offer(&self, sort: NodeId, permutation: &Arc<Permutation>) -> Result {
        match self.program.stored_name(sort) {
            Some(name) => self.store.keep(name, &self.program.nodes.rows_under(sort), permutation),
            None => Ok(()),
        }
    }

    /// Reads an owner's order or a sort's permutation from the store.
    pub fn load(&self, id: NodeId, space: &Space) -> Result<Arc<Permutation>> {
        let node = self.program.nodes.get(id);
        let stored = match node.op {
            Op::Order(order) => self.store.order(order, space)?,
            _ => self.store.permutation(&self.program.stored_name(id).ok_or_else(internal)?, space)?,
        };
        if stored.rows() != node.rows {
            return Err(Error::failed("a stored permutation has the wrong size"));
        }
        Ok(stored)
    }
}

/// Does `work`, and says what it took.
pub(super) fn timed<T, E>(
    protocol: &mut dyn Protocol,
    work: impl FnOnce(&mut dyn Protocol) -> std::result::Result<T, E>,
) -> std::result::Result<(T, Spent), E> {
    let start = Instant::now();
    let sent = protocol.counters().bytes_sent;
    let done = work(protocol)?;
    Ok((done, Spent { bytes_sent: protocol.counters().bytes_sent - sent, seconds: start.elapsed().as_secs_f64() }))
}

/// Tells the watcher of a failure, and of a panic too, which must not leave the peers waiting.
pub(super) fn watched<T>(watcher: &dyn Watcher, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let outcome = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(internal()));
    if let Err(error) = &outcome {
        watcher.failed(error);
    }
    outcome
}

pub(super) fn internal() -> Error {
    Error::failed("a party met an internal fault")
}
