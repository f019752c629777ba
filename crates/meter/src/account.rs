//! The memory that all measured work in the process holds together.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::allocator::allocated;

static ACCOUNTS: AtomicU64 = AtomicU64::new(0);
static TOTAL_BYTES: AtomicU64 = AtomicU64::new(0);

/// One thread's part of the bytes that all measured work in the process holds.
pub(crate) struct MemoryAccount {
    allocated_before: i64,
    held: u64,
}

impl MemoryAccount {
    pub fn new() -> MemoryAccount {
        ACCOUNTS.fetch_add(1, Relaxed);
        MemoryAccount { allocated_before: allocated(), held: 0 }
    }

    /// Publishes and returns the bytes that this thread holds now, with those on its stack.
    pub fn update(&mut self, stack_bytes: usize) -> u64 {
        let held = (allocated() - self.allocated_before).max(0) as u64 + stack_bytes as u64;
        TOTAL_BYTES.fetch_add(held.wrapping_sub(self.held), Relaxed);
        self.held = held;
        held
    }

    /// When all together hold too much, those with more than an equal part give way, so small queries go on.
    pub fn is_too_large(&self, limit: u64) -> bool {
        TOTAL_BYTES.load(Relaxed) > limit && self.held > limit / ACCOUNTS.load(Relaxed).max(1)
    }
}

impl Drop for MemoryAccount {
    fn drop(&mut self) {
        TOTAL_BYTES.fetch_sub(self.held, Relaxed);
        ACCOUNTS.fetch_sub(1, Relaxed);
    }
}
