//! Compressed files, and the limit on what a file may unpack to.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use zip::ZipArchive;

use crate::error::{IngestError, Place};
use crate::recipe::Recipe;

const MEGABYTE: u64 = 1_000_000;

/// How many bytes a file may unpack to.
#[derive(Clone, Copy)]
pub(super) struct Limit(pub u64);

impl Limit {
    /// For the bytes that come out of a decompressor. Real data seldom shrinks to less than a thirtieth.
    pub fn of_bytes(file_bytes: u64, recipe: &Recipe) -> Self {
        Self::new(file_bytes.saturating_mul(100).max(200 * MEGABYTE), recipe)
    }

    /// For the values in those bytes, since a dictionary repeats a long text for a few bits. They are counted
    /// while they are already taking memory, so a small file may have fewer.
    pub fn of_values(file_bytes: u64, recipe: &Recipe) -> Self {
        Self::new(file_bytes.saturating_mul(1000).max(100 * MEGABYTE), recipe)
    }

    fn new(by_size: u64, recipe: &Recipe) -> Self {
        Self(recipe.max_unpacked_mb.map_or(by_size, |mb| mb.saturating_mul(MEGABYTE)))
    }

    pub fn check(self, bytes: u64, place: &Place, recipe: &Recipe) -> Result<(), IngestError> {
        if bytes <= self.0 {
            return Ok(());
        }
        Err(place.error(format!(
            "it unpacks to more than the limit of {} MB for a file of its size; {}",
            self.0 / MEGABYTE,
            recipe.advice("max_unpacked_mb = N sets another")
        )))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Packing {
    None,
    Gzip,
    Zstandard,
    Bzip2,
    Xz,
    /// The file at this index of an archive.
    Zip(usize),
}

impl Packing {
    /// Calls `read` with the file's unpacked bytes.
    pub fn unpack<T>(self, path: &Path, read: impl FnOnce(&mut dyn Read) -> T) -> io::Result<T> {
        let mut file = File::open(path)?;
        Ok(match self {
            Self::None => read(&mut file),
            Self::Gzip => read(&mut flate2::read::MultiGzDecoder::new(file)),
            Self::Zstandard => read(&mut zstd::Decoder::new(file)?),
            Self::Bzip2 => read(&mut bzip2::read::MultiBzDecoder::new(file)),
            Self::Xz => read(&mut lzma_rust2::XzReader::new(BufReader::new(file), true)),
            Self::Zip(index) => read(&mut ZipArchive::new(BufReader::new(file))?.by_index(index)?),
        })
    }

    /// Unpacks the file once for nothing, so that one past the limit is refused before any row takes memory.
    pub fn unpacked_bytes(self, path: &Path, limit: Limit) -> io::Result<u64> {
        self.unpack(path, |bytes| io::copy(&mut bytes.take(limit.0.saturating_add(1)), &mut io::sink()))?
    }
}
