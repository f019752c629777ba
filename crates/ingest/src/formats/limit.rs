//! The limit on what a file may unpack to, which guards against decompression bombs.

use crate::error::{FileLocation, IngestError};
use crate::recipe::Recipe;

const MEGABYTE: u64 = 1_000_000;

/// How many bytes a file may unpack to.
#[derive(Clone, Copy)]
pub(super) struct UnpackLimit {
    pub bytes: u64,
}

impl UnpackLimit {
    /// Returns the limit for the bytes that come out of a decompressor. Real data seldom shrinks below a thirtieth.
    pub fn of_bytes(file_bytes: u64, recipe: &Recipe) -> Self {
        Self::new(file_bytes.saturating_mul(100).max(200 * MEGABYTE), recipe)
    }

    /// Returns the limit for the values in those bytes, since a dictionary repeats a long text for a few bits. They are
    /// counted while they are already taking memory, so a small file may have fewer.
    pub fn of_values(file_bytes: u64, recipe: &Recipe) -> Self {
        Self::new(file_bytes.saturating_mul(1000).max(100 * MEGABYTE), recipe)
    }

    fn new(by_size: u64, recipe: &Recipe) -> Self {
        Self { bytes: recipe.max_unpacked_mb.map_or(by_size, |megabytes| megabytes.saturating_mul(MEGABYTE)) }
    }

    pub fn check(self, bytes: u64, location: &FileLocation, recipe: &Recipe) -> Result<(), IngestError> {
        if bytes <= self.bytes {
            return Ok(());
        }
        Err(location.error(format!(
            "it unpacks to more than the limit of {} MB for a file of its size; {}",
            self.bytes / MEGABYTE,
            recipe.advice("max_unpacked_mb = N sets another")
        )))
    }
}
