//! The form of a store's files that are read whole: `ORQS`, a 32-bit format version, the payload, and a checksum.
//!
//! The checksum covers the file's name within the store too, so a file in another's place is noticed.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use orq_engine::federation::files;
use orq_error::{Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const MAGIC: [u8; 4] = *b"ORQS";
pub(super) const VERSION: u32 = 1;
pub(super) const HEADER: usize = 8;
pub(super) const CHECKSUM: usize = 32;

/// A file's place on disk, and its name within the store.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ChecksummedFile {
    pub(super) path: PathBuf,
    name: String,
}

impl ChecksummedFile {
    pub(super) fn new(store: &Path, name: &str) -> ChecksummedFile {
        ChecksummedFile { path: store.join(name), name: name.into() }
    }

    pub(super) fn child(&self, name: &str) -> ChecksummedFile {
        ChecksummedFile { path: self.path.join(name), name: format!("{}/{name}", self.name) }
    }

    /// Returns a file beside this one that is checksummed under its name, so that it can be renamed to it.
    pub(super) fn staging_file(&self, name: &str) -> ChecksummedFile {
        ChecksummedFile { path: self.path.with_file_name(name), name: self.name.clone() }
    }

    pub(crate) fn delete(&self) -> Result {
        std::fs::remove_file(&self.path).map_err(Error::of_file("delete", &self.path))
    }

    pub(super) fn exists(&self) -> Result<bool> {
        files::exists(&self.path).map_err(Error::of_file("read", &self.path))
    }

    pub(super) fn checksum(&self) -> blake3::Hasher {
        let mut checksum = blake3::Hasher::new();
        checksum.update(self.name.as_bytes()).update(&[0]);
        checksum
    }

    /// Returns once the file is on the disk.
    pub(crate) fn write(&self, payload: &[u8]) -> Result {
        let header = header(VERSION);
        let checksum = self.checksum().update(&header).update(payload).finalize();
        let write = || {
            let mut file = files::create_private(&self.path)?;
            for bytes in [&header, payload, checksum.as_bytes()] {
                file.write_all(bytes)?;
            }
            file.sync_all()
        };
        write().map_err(Error::of_file("write", &self.path))
    }

    /// Replaces the file in one step.
    pub(crate) fn write_json(&self, value: &impl Serialize) -> Result {
        let mut bytes = [header(VERSION), serde_json::to_vec(value).map_err(Error::failed)?].concat();
        bytes.extend(self.checksum().update(&bytes).finalize().as_bytes());
        files::replace(&self.path, &bytes).map_err(Error::of_file("write", &self.path))
    }

    pub(crate) fn read(&self) -> Result<Vec<u8>> {
        let file = File::open(&self.path).map_err(Error::of_file("read", &self.path))?;
        let length = file.metadata().map_err(Error::of_file("read", &self.path))?.len();
        self.read_from(file, length)
    }

    /// Returns the payload of the `length` bytes in `source`, if their checksum and header are right.
    pub(super) fn read_from(&self, mut source: impl Read, length: u64) -> Result<Vec<u8>> {
        let length = length.checked_sub((HEADER + CHECKSUM) as u64).ok_or_else(|| self.damaged())?;
        let mut header = [0; HEADER];
        let mut payload = Vec::new();
        let mut checksum = [0; CHECKSUM];
        let mut read = || -> io::Result<()> {
            source.read_exact(&mut header)?;
            payload.try_reserve_exact(length as usize)?;
            source.by_ref().take(length).read_to_end(&mut payload)?;
            source.read_exact(&mut checksum)
        };
        read().map_err(Error::of_file("read", &self.path))?;
        if self.checksum().update(&header).update(&payload).finalize() != checksum || header[..4] != MAGIC {
            return Err(self.damaged());
        }
        match u32::from_le_bytes([header[4], header[5], header[6], header[7]]) {
            VERSION => Ok(payload),
            other => Err(Error::failed(format!(
                "{} has format version {other}, and this release reads version {VERSION}",
                self.path.display()
            ))),
        }
    }

    pub(crate) fn read_json<T: DeserializeOwned>(&self) -> Result<T> {
        let unreadable = |why| Error::failed(format!("this release cannot read {}: {why}", self.path.display()));
        serde_json::from_slice(&self.read()?).map_err(unreadable)
    }

    pub(crate) fn damaged(&self) -> Error {
        Error::failed(format!("{} is damaged", self.path.display()))
    }
}

pub(super) fn header(version: u32) -> Vec<u8> {
    [MAGIC, version.to_le_bytes()].concat()
}
