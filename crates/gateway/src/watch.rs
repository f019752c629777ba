//! While a statement runs: passes its notes on, and stops it if it is cancelled, too late or no longer wanted.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use crate::fault::{CANCELLED, CHEATING, Fault, Result};
use crate::server::thread;
use crate::settings::Settings;
use crate::wire::Wire;

pub const TICK: Duration = Duration::from_millis(50);

pub struct Watch<'a> {
    wire: &'a mut Wire,
    is_cancelled: &'a AtomicBool,
    deadline: Option<Instant>,
    wants_notices: bool,
    /// `None` tells that the work is done.
    notes: (Sender<Option<String>>, Receiver<Option<String>>),
}

impl<'a> Watch<'a> {
    pub fn new(wire: &'a mut Wire, is_cancelled: &'a AtomicBool, settings: &Settings) -> Watch<'a> {
        let deadline = settings.timeout().and_then(|timeout| Instant::now().checked_add(timeout));
        Watch { wire, is_cancelled, deadline, wants_notices: settings.wants_notices(), notes: mpsc::channel() }
    }

    pub fn note_taker(&self) -> impl Fn(String) + Send + use<> {
        let notes = self.notes.0.clone();
        move |note| drop(notes.send(Some(note)))
    }

    /// Fails if the statement should stop.
    pub fn check(&mut self) -> Result {
        if self.is_cancelled.load(Ordering::Relaxed) {
            return Err(Fault::new(CANCELLED, "the statement was cancelled"));
        } else if self.deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            return Err(Fault::new(CANCELLED, "the statement ran past statement_timeout"));
        }
        self.wire.check_presence()
    }

    /// Runs `work` on another thread. `stop` is repeated until that ends, since it may come before the work has begun.
    pub fn during<T: Send>(&mut self, stop: impl Fn(), work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let done = self.notes.0.clone();
        std::thread::scope(|scope| {
            let worker = thread().spawn_scoped(scope, move || (work(), done.send(None)).0)?;
            let mut verdict = Ok(());
            loop {
                match self.notes.1.recv_timeout(TICK) {
                    Ok(Some(note)) if self.wants_notices => verdict = verdict.and(self.wire.notice(&note)),
                    Ok(None) => break,
                    // It has panicked.
                    Err(_) if worker.is_finished() => break,
                    _ => {}
                }
                verdict = verdict.and_then(|()| self.check());
                if verdict.is_err() {
                    stop();
                }
            }
            match worker.join() {
                Ok(Err(fault)) if fault.code == CHEATING => Err(fault),
                Ok(outcome) => verdict.and(outcome),
                Err(panic) => std::panic::resume_unwind(panic),
            }
        })
    }
}
