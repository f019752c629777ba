//! How many more lanes the protocol can open.
//!
//! A fork divides the lanes that are free, and they return only once it and all later forks have been joined.

use std::ops::Range;

/// Leaves each batch about a thousand of a job's `2^32` lanes.
const MAX_DIVISOR: usize = 1 << 22;
const MAX_RUNNING: usize = 24;

pub(super) struct Lanes {
    /// The batches of each fork, and how many of them still run.
    forks: Vec<(Range<usize>, usize)>,
    most_running: usize,
}

impl Lanes {
    pub fn new(may_fork: bool) -> Lanes {
        Lanes { forks: Vec::new(), most_running: if may_fork { MAX_RUNNING } else { 0 } }
    }

    /// The most batches that can start now.
    pub fn room(&self) -> usize {
        let divisor: usize = self.forks.iter().map(|(batches, _)| batches.len() + 1).product();
        let running: usize = self.forks.iter().map(|(_, running)| running).sum();
        (MAX_DIVISOR / divisor).saturating_sub(1).min(self.most_running - running)
    }

    pub fn start(&mut self, batches: Range<usize>) {
        self.forks.push((batches.clone(), batches.len()));
    }

    pub fn finish(&mut self, batch: usize) {
        for (_, running) in self.forks.iter_mut().filter(|(batches, _)| batches.contains(&batch)) {
            *running -= 1;
        }
        while self.forks.pop_if(|(_, running)| *running == 0).is_some() {}
    }
}
