//! The interface to whatever keeps blocks outside the process.

use orq_error::Result;

/// A place for sealed blocks. It is not trusted: it may read them, and a block that it changes is noticed.
///
/// Each block has a number that is used once.
pub trait Medium: Send + Sync {
    fn put(&self, block: u64, bytes: &[u8]) -> Result;

    /// Fills `bytes`, which has the length that the block was put with.
    fn get(&self, block: u64, bytes: &mut [u8]) -> Result;

    /// Hears that a block will soon be asked for.
    fn read_ahead(&self, _block: u64) {}

    fn delete(&self, block: u64);
}
