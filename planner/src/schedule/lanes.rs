//! How many more lanes the protocol can open.
//!
//! A fork divides the lanes that are free, and they return only once it and all later forks have been joined.

use std::ops::Range;

/// This leaves each batch about a thousand of a job's `2^32` lanes.
const MAX_DIVISOR: usize = 1 << 22;
const MAX_RUNNING: usize = 24;

pub(super) struct Lanes {
    forks: Vec<Fork>,
    most_running: usize,
}

struct Fork {
    batches: Range<usize>,
    /// How many of the batches still run.
    running: usize,
}

impl Lanes {
    pub fn new(may_fork: bool) -> Lanes {
        Lanes { forks: Vec::new(), most_running: if may_fork { MAX_RUNNING } else { 0 } }
    }

    /// The most batches that can start now.
    pub fn room(&self) -> usize {
        let divisor: usize = self.forks.iter().map(|fork| fork.batches.len() + 1).product();
        let running: usize = self.forks.iter().map(|fork| fork.running).sum();
        (MAX_DIVISOR / divisor).saturating_sub(1).min(self.most_running - running)
    }

    pub fn start(&mut self, batches: Range<usize>) {
        self.forks.push(Fork { running: batches.len(), batches });
    }

    pub fn finish(&mut self, batch: usize) {
        if let Some(fork) = self.forks.iter_mut().find(|fork| fork.batches.contains(&batch)) {
            fork.running -= 1;
        }
        while self.forks.last().is_some_and(|fork| fork.running == 0) {
            self.forks.pop();
        }
    }
}
