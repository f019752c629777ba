//! The bytes that each thread has allocated, and that all measured work holds together.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Wraps a global allocator, so that every byte that planning allocates counts against the memory limit.
///
/// Without it, only the syntax tree, the gates and the schedule count, by their known sizes.
#[derive(Debug)]
pub struct CountingAllocator<A>(pub A);

thread_local! {
    /// It needs no initialiser and no destructor, so using it never allocates and never fails.
    static ALLOCATED: Cell<i64> = const { Cell::new(0) };
}

/// The bytes that this thread has allocated, less those that it has freed.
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

static SHARES: AtomicU64 = AtomicU64::new(0);
static SHARED_BYTES: AtomicU64 = AtomicU64::new(0);

/// One thread's part of the bytes that all measured work in the process holds.
pub(crate) struct Share {
    allocated_before: i64,
    held: u64,
}

impl Share {
    pub fn new() -> Share {
        SHARES.fetch_add(1, Relaxed);
        Share { allocated_before: allocated(), held: 0 }
    }

    /// Publishes and returns the bytes that this thread holds now, with those on its stack.
    pub fn update(&mut self, stack_bytes: usize) -> u64 {
        let held = (allocated() - self.allocated_before).max(0) as u64 + stack_bytes as u64;
        SHARED_BYTES.fetch_add(held.wrapping_sub(self.held), Relaxed);
        self.held = held;
        held
    }

    /// When all together hold too much, those with more than an equal part give way, so small queries go on.
    pub fn is_too_large(&self, limit: u64) -> bool {
        SHARED_BYTES.load(Relaxed) > limit && self.held > limit / SHARES.load(Relaxed).max(1)
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        SHARED_BYTES.fetch_sub(self.held, Relaxed);
        SHARES.fetch_sub(1, Relaxed);
    }
}
