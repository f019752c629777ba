//! The one thread that moves bytes and keeps time. All other work has threads of its own.

use std::time::Duration;

use orq_error::{Error, Result};
use tokio::runtime::{Builder, Runtime};

/// How often a thread that waits for something else looks whether its job has been stopped.
pub const POLL: Duration = Duration::from_millis(50);

pub fn runtime() -> Result<Runtime> {
    let runtime = Builder::new_multi_thread().worker_threads(1).thread_name("orq-net").enable_all().build();
    runtime.map_err(|why| Error::failed(format!("cannot start the network's thread: {why}")))
}

/// Blocks until `work` is done. The caller's thread may be in a task of its own runtime, where `block_on` panics.
pub(crate) fn wait_for<T: Send>(runtime: &Runtime, work: impl Future<Output = T> + Send) -> T {
    let outcome = std::thread::scope(|scope| scope.spawn(|| runtime.block_on(work)).join());
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Waits until `check` fails.
pub async fn failure_of(check: impl Fn() -> Result) -> Error {
    loop {
        match check() {
            Ok(()) => tokio::time::sleep(POLL).await,
            Err(error) => return error,
        }
    }
}
