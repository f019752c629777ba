//! Decompresses text files.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use zip::ZipArchive;

use super::limit::UnpackLimit;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Compression {
    None,
    Gzip,
    Zstandard,
    Bzip2,
    Xz,
    /// The file at this index of an archive.
    Zip(usize),
}

impl Compression {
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

    /// Counts the file's unpacked bytes, so that a file past the limit is refused before any row takes memory.
    pub fn unpacked_bytes(self, path: &Path, limit: UnpackLimit) -> io::Result<u64> {
        self.unpack(path, |bytes| io::copy(&mut bytes.take(limit.bytes.saturating_add(1)), &mut io::sink()))?
    }
}
