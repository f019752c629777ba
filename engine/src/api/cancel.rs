//! Stopping a call from another thread.

use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use orq_error::{Error, ErrorKind, Result, lock};
use orq_net::Mesh;
use orq_planner::Budget;

fn cancelled() -> Error {
    Error::new(ErrorKind::Cancelled, "cancelled")
}

/// Stops the call that its session is in. Clones do the same, from any thread.
#[derive(Clone)]
pub struct Canceller {
    pub(crate) is_set: Arc<AtomicBool>,
    job: Arc<Mutex<Option<Job>>>,
}

/// The job that is under way, with this process's ends of its links.
struct Job {
    number: u64,
    meshes: Vec<Mesh>,
}

/// While this lives, cancelling aborts a job.
pub(crate) struct Armed<'a>(&'a Canceller);

impl Canceller {
    /// Makes the call that is under way fail with [`ErrorKind::Cancelled`], unless it finishes first. Parties stop at
    /// their next message, also inside a sort; a file that is being read is finished first.
    /// The session stays usable. Between calls this does nothing.
    pub fn cancel(&self) {
        self.is_set.store(true, SeqCst);
        if let Some(Job { number, meshes }) = &*lock(&self.job) {
            for mesh in meshes {
                mesh.abort(*number, &cancelled().to_anonymous_reason());
            }
        }
    }

    pub(crate) fn new() -> Canceller {
        Canceller { is_set: Arc::default(), job: Arc::default() }
    }

    /// Forgets an earlier cancel, as a call begins.
    pub(crate) fn reset(&self) {
        self.is_set.store(false, SeqCst);
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.is_set.load(SeqCst) { Err(cancelled()) } else { Ok(()) }
    }

    /// Gives the bounds on planning in a call that this stops.
    pub(crate) fn budget(&self, memory_limit: u64) -> Budget {
        Budget::new(memory_limit, self.is_set.clone())
    }

    pub(crate) fn arm(&self, meshes: &[Mesh], job: u64) -> Armed<'_> {
        *lock(&self.job) = Some(Job { number: job, meshes: meshes.to_vec() });
        if self.check().is_err() {
            self.cancel();
        }
        Armed(self)
    }

    /// Says why a job stopped. Cancelling explains a failure, but hides no refusal and no cheat.
    pub(crate) fn cause(&self, error: Error) -> Error {
        if self.is_set.load(SeqCst) && error.kind() == ErrorKind::Failed { cancelled() } else { error }
    }
}

impl Drop for Armed<'_> {
    fn drop(&mut self) {
        *lock(&self.0.job) = None;
    }
}

impl fmt::Debug for Canceller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Canceller").finish_non_exhaustive()
    }
}
