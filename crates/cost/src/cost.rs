//! The cost of simulated messages, counted as the links count real ones.

use serde::{Deserialize, Serialize};

/// Bytes, rounds and work, for each sender or in all.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    /// Each sender's bytes, with their framing.
    pub bytes: Vec<u64>,
    /// Each sender's logical (Lamport) clock: the length of the longest chain of messages that it has waited on.
    pub clocks: Vec<u64>,
    /// The number of secret bits that came from an interactive product.
    pub and_gates: u64,
    /// The number of secret numbers that came from an interactive product or conversion.
    pub multiplications: u64,
    /// The estimated processor time of one party, in nanoseconds.
    pub work: f64,
    /// The most memory that one party needs inside an operation, beyond its inputs and outputs, in bytes.
    pub scratch: u64,
    /// The oblivious transfers that this branch has used in each direction. They are made ahead, in blocks.
    pub transfers: [u64; 2],
}

impl Cost {
    pub fn new(senders: usize) -> Cost {
        Cost { bytes: vec![0; senders], clocks: vec![0; senders], ..Cost::default() }
    }

    /// Counts messages `(from, to, framed bytes)` that are all sent before any of them is received. A receiver past the
    /// last sender, such as the analyst, ends a chain.
    pub fn exchange(&mut self, messages: &[(usize, usize, u64)]) {
        let before = self.clocks.clone();
        for &(from, to, bytes) in messages {
            self.bytes[from] += bytes;
            let waiter = if to < before.len() { to } else { from };
            self.clocks[waiter] = self.clocks[waiter].max(before[from] + 1);
        }
    }

    /// Returns an empty cost for work that starts now, beside other work.
    pub fn branch(&self) -> Cost {
        Cost { clocks: self.clocks.clone(), ..Cost::new(self.bytes.len()) }
    }

    /// Adds a finished [`branch`](Cost::branch).
    pub fn merge(&mut self, branch: &Cost) {
        for (mine, theirs) in self.bytes.iter_mut().zip(&branch.bytes) {
            *mine += theirs;
        }
        for (mine, theirs) in self.clocks.iter_mut().zip(&branch.clocks) {
            *mine = (*mine).max(*theirs);
        }
        self.and_gates += branch.and_gates;
        self.multiplications += branch.multiplications;
        self.work += branch.work;
        self.scratch = self.scratch.max(branch.scratch);
    }

    pub fn rounds(&self) -> u64 {
        self.clocks.iter().copied().max().unwrap_or(0)
    }

    pub fn mean_bytes(&self) -> f64 {
        self.bytes.iter().sum::<u64>() as f64 / self.bytes.len().max(1) as f64
    }
}
