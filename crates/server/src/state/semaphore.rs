//! A first-come, first-served counting semaphore. It shares out memory, and with a limit of one it is a lock.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, PoisonError};

use orq_engine::federation::link::POLL;
use orq_error::{Result, lock};

#[derive(Default)]
pub(crate) struct FairSemaphore {
    state: Mutex<SemaphoreState>,
    changed: Condvar,
}

#[derive(Default)]
struct SemaphoreState {
    used: u64,
    /// The tickets of the waiting callers, with the earliest first.
    queue: VecDeque<u64>,
    last_ticket: u64,
}

/// An amount that is held until this is dropped.
pub(crate) struct Permit<'a> {
    semaphore: &'a FairSemaphore,
    amount: u64,
}

impl FairSemaphore {
    /// Waits behind earlier callers until `amount` more stays within `limit`, or until `check` fails.
    pub(crate) fn acquire(&self, amount: u64, limit: u64, check: impl Fn() -> Result) -> Result<Permit<'_>> {
        let mut state = lock(&self.state);
        state.last_ticket += 1;
        let ticket = state.last_ticket;
        state.queue.push_back(ticket);
        let outcome = loop {
            if state.queue.front() == Some(&ticket) && state.used.saturating_add(amount) <= limit {
                state.used += amount;
                break Ok(Permit { semaphore: self, amount });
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

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        lock(&self.semaphore.state).used -= self.amount;
        self.semaphore.changed.notify_all();
    }
}
