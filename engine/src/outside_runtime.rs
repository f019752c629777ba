//! Keeps this crate's runtimes off the caller's thread. Inside a tokio task, to wait on one or to drop one panics.

use std::ops::{Deref, DerefMut};
use std::panic::resume_unwind;
use std::thread;

use tokio::runtime::Handle;

/// Does `work` on a thread that belongs to no runtime, and waits for it.
pub(crate) fn outside_runtime<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    if Handle::try_current().is_err() {
        return work();
    }
    thread::scope(|scope| scope.spawn(work).join()).unwrap_or_else(|panic| resume_unwind(panic))
}

/// A value that owns a runtime.
pub(crate) struct OutsideRuntime<T: Send>(Option<T>);

impl<T: Send> OutsideRuntime<T> {
    pub fn new(value: T) -> OutsideRuntime<T> {
        OutsideRuntime(Some(value))
    }
}

impl<T: Send> Deref for OutsideRuntime<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("only dropping takes it")
    }
}

impl<T: Send> DerefMut for OutsideRuntime<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect("only dropping takes it")
    }
}

impl<T: Send> Drop for OutsideRuntime<T> {
    fn drop(&mut self) {
        outside_runtime(|| self.0 = None);
    }
}
