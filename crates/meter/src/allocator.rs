//! Counts the bytes that each thread has allocated.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;

/// Wraps a global allocator, so that every byte that planning allocates counts against the memory limit.
///
/// Without it, only the syntax tree, the gates and the schedule count, by their known sizes.
#[derive(Debug)]
pub struct CountingAllocator<A>(pub A);

thread_local! {
    /// It needs no initialiser and no destructor, so using it never allocates and never fails.
    static ALLOCATED: Cell<i64> = const { Cell::new(0) };
}

/// Returns the bytes that this thread has allocated, less those that it has freed.
#[inline]
pub(crate) fn allocated() -> i64 {
    ALLOCATED.get()
}

#[inline]
fn count(bytes: i64) {
    ALLOCATED.set(ALLOCATED.get().wrapping_add(bytes));
}

// SAFETY: each method passes its arguments to the inner allocator unchanged, and returns what that returns. Counting
// neither allocates nor unwinds.
#[expect(unsafe_code, reason = "an allocator's interface is unsafe")]
unsafe impl<A: GlobalAlloc> GlobalAlloc for CountingAllocator<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as i64);
        // SAFETY: the caller keeps the same contract.
        unsafe { self.0.alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as i64);
        // SAFETY: the caller keeps the same contract.
        unsafe { self.0.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(-(layout.size() as i64));
        // SAFETY: the caller keeps the same contract, and the block came from the inner allocator.
        unsafe { self.0.dealloc(block, layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        count(new_size as i64 - layout.size() as i64);
        // SAFETY: the caller keeps the same contract, and the block came from the inner allocator.
        unsafe { self.0.realloc(block, layout, new_size) }
    }
}
