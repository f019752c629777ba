//! Supervises a running statement: passes its notes on, and stops it on a cancel, a timeout or a lost client.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use crate::error::{PgError, Result};
use crate::protocol::wire::Wire;
use crate::settings::Settings;
use crate::{sqlstate, thread};

/// How often the watchdog looks for a reason to stop.
pub const TICK: Duration = Duration::from_millis(50);

pub struct Watchdog<'a> {
    wire: &'a mut Wire,
    is_cancelled: &'a AtomicBool,
    deadline: Option<Instant>,
    wants_notices: bool,
    sender: Sender<WorkerEvent>,
    receiver: Receiver<WorkerEvent>,
}

enum WorkerEvent {
    Note(String),
    Done,
}

impl<'a> Watchdog<'a> {
    pub fn new(wire: &'a mut Wire, is_cancelled: &'a AtomicBool, settings: &Settings) -> Watchdog<'a> {
        let deadline = settings.timeout().and_then(|timeout| Instant::now().checked_add(timeout));
        let (sender, receiver) = mpsc::channel();
        Watchdog { wire, is_cancelled, deadline, wants_notices: settings.wants_notices(), sender, receiver }
    }

    /// Returns a function by which any thread can have a note sent to the client.
    pub fn note_sender(&self) -> impl Fn(String) + Send + use<> {
        let sender = self.sender.clone();
        move |note| {
            // The session's listener outlives the statement, and with it the receiver.
            let _ = sender.send(WorkerEvent::Note(note));
        }
    }

    /// Fails if the statement should stop.
    pub fn check(&mut self) -> Result {
        if self.is_cancelled.load(Ordering::Relaxed) {
            return Err(PgError::new(sqlstate::QUERY_CANCELED, "the statement was cancelled"));
        }
        if self.deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            return Err(PgError::new(sqlstate::QUERY_CANCELED, "the statement ran past statement_timeout"));
        }
        self.wire.check_connected()
    }

    /// Runs `work` on another thread. `stop` is repeated until that ends, since it may come before the work has begun.
    pub fn supervise<T: Send>(&mut self, stop: impl Fn(), work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let sender = self.sender.clone();
        std::thread::scope(|scope| {
            let worker = thread::builder().spawn_scoped(scope, move || {
                let outcome = work();
                let _ = sender.send(WorkerEvent::Done);
                outcome
            })?;
            // This keeps the first reason to stop.
            let mut verdict = Ok(());
            loop {
                match self.receiver.recv_timeout(TICK) {
                    Ok(WorkerEvent::Note(note)) if self.wants_notices => verdict = verdict.and(self.wire.notice(&note)),
                    Ok(WorkerEvent::Done) => break,
                    // The worker has panicked.
                    Err(_) if worker.is_finished() => break,
                    _ => {}
                }
                if verdict.is_ok() {
                    verdict = self.check();
                }
                if verdict.is_err() {
                    stop();
                }
            }
            match worker.join() {
                // A cancel must never hide that a party cheated.
                Ok(Err(error)) if error.code == sqlstate::CHEATING => Err(error),
                Ok(outcome) => verdict.and(outcome),
                Err(panic) => std::panic::resume_unwind(panic),
            }
        })
    }
}
