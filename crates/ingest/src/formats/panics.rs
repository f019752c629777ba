//! Turns the panics of third-party parsers into errors.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use crate::error::{FileLocation, IngestError};

/// The Parquet and workbook libraries panic on some damaged files. That becomes an error, and nothing is printed.
pub(super) fn catch_panics<T>(
    location: &FileLocation,
    work: impl FnOnce() -> Result<T, IngestError>,
) -> Result<T, IngestError> {
    thread_local!(static QUIET: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !QUIET.get() {
                report(info);
            }
        }));
    });
    let was_quiet = QUIET.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    QUIET.set(was_quiet);
    outcome.unwrap_or_else(|_| Err(location.unreadable("the file is damaged")))
}
