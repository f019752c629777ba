//! A fair queue for a share of something: memory, or the whole of a lock.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, PoisonError};

use orq_engine::federation::link::POLL;
use orq_error::{Result, lock};

#[derive(Default)]
pub(crate) struct Gate {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    used: u64,
    queue: VecDeque<u64>,
    tickets: u64,
}

/// Gives its share back when dropped.
pub(crate) struct Pass<'a> {
    gate: &'a Gate,
    amount: u64,
}

impl Gate {
    /// Waits behind earlier callers until `amount` more stays within `limit`, or until `check` fails.
    pub(crate) fn enter(&self, amount: u64, limit: u64, check: impl Fn() -> Result) -> Result<Pass<'_>> {
        let mut state = lock(&self.state);
        state.tickets += 1;
        let ticket = state.tickets;
        state.queue.push_back(ticket);
        let outcome = loop {
            if state.queue.front() == Some(&ticket) && state.used.saturating_add(amount) <= limit {
                state.used += amount;
                break Ok(Pass { gate: self, amount });
            }
            if let Err(error) = check() {
                break Err(error);
            }
            state = self.changed.wait_timeout(state, POLL).unwrap_or_else(PoisonError::into_inner).0;
        };
        state.queue.retain(|&waiting| waiting != ticket);
        self.changed.notify_all();
        outcome
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        lock(&self.gate.state).used -= self.amount;
        self.gate.changed.notify_all();
    }
}
