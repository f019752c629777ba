//! When mimalloc, which the binary and the Python package both allocate with, gives memory back to the system.

use std::ffi::c_long;

/// The bindings do not name `mi_option_purge_delay`, which comes just before this one.
const PURGE_DELAY: libmimalloc_sys::mi_option_t = libmimalloc_sys::mi_option_use_numa_nodes - 1;
const DEFAULT_DELAY_MS: c_long = 1000;
const LONG_DELAY_MS: c_long = 30_000;
const SHORT_DELAY_MS: c_long = 10;

/// A large query frees and allocates gigabytes for many seconds. Pages that went back meanwhile would be zeroed again.
/// Kept pages can add half to a process's size, though, so they go back at once where the user has set a limit. A delay
/// that the environment sets is kept.
#[expect(unsafe_code, reason = "a binding to the allocator")]
pub fn set_purge_delay(has_memory_limit: bool) {
    // SAFETY: these read and write a number in a table, and the caller has not yet started a thread that allocates.
    unsafe {
        if libmimalloc_sys::mi_option_get(PURGE_DELAY) == DEFAULT_DELAY_MS {
            libmimalloc_sys::mi_option_set(PURGE_DELAY, if has_memory_limit { SHORT_DELAY_MS } else { LONG_DELAY_MS });
        }
    }
}

/// The allocator gives freed pages back only while it is in use, so an idle party would keep its last query's peak.
/// Each thread has pages of its own, and only this one and rayon's outlive a job.
pub(crate) fn release_memory() {
    rayon::spawn_broadcast(|_| collect());
    collect();
}

#[expect(unsafe_code, reason = "a binding to the allocator")]
fn collect() {
    // SAFETY: any thread may call this at any time, and it touches only memory that has been freed.
    unsafe { libmimalloc_sys::mi_collect(true) }
}
