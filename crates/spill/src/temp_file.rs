//! Keeps blocks in one file that has no name, so that the system frees it however the process ends.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use orq_error::{Error, Result, lock};
use rustc_hash::FxHashMap;

use crate::medium::Medium;
use crate::positioned::Positioned;

/// Room is given out in multiples of this, so that freed room never falls into crumbs.
const SECTOR_BYTES: u64 = 512;

/// A medium in a folder. The file is made when the first block comes, and grows only when its gaps are used up.
pub struct TempFile {
    folder: PathBuf,
    file: OnceLock<io::Result<File>>,
    extents: Mutex<Extents>,
}

/// Which bytes of the file each block has.
#[derive(Default)]
struct Extents {
    blocks: FxHashMap<u64, Vec<Range<u64>>>,
    /// The end of each gap, by its start. No two gaps touch.
    gaps: BTreeMap<u64, u64>,
    file_length: u64,
}

impl Extents {
    fn allocate(&mut self, block: u64, bytes: usize) -> Vec<Range<u64>> {
        let mut wanted = (bytes as u64).next_multiple_of(SECTOR_BYTES);
        let mut extents = Vec::new();
        while wanted > 0 {
            let (start, end) = self.gaps.pop_first().unwrap_or((self.file_length, self.file_length + wanted));
            let taken = start..end.min(start + wanted);
            if taken.end < end {
                self.gaps.insert(taken.end, end);
            }
            self.file_length = self.file_length.max(end);
            wanted -= taken.end - taken.start;
            extents.push(taken);
        }
        self.blocks.insert(block, extents.clone());
        extents
    }

    fn free(&mut self, block: u64) {
        for Range { mut start, end } in self.blocks.remove(&block).unwrap_or_default() {
            if let Some((&earlier_start, &earlier_end)) = self.gaps.range(..start).next_back()
                && earlier_end == start
            {
                start = earlier_start;
            }
            let end = self.gaps.remove(&end).unwrap_or(end);
            self.gaps.insert(start, end);
        }
    }
}

impl TempFile {
    pub fn in_folder(folder: &Path) -> TempFile {
        TempFile { folder: folder.into(), file: OnceLock::new(), extents: Mutex::default() }
    }

    fn file(&self) -> Result<&File> {
        let file = self.file.get_or_init(|| tempfile::tempfile_in(&self.folder));
        file.as_ref().map_err(|why| fault("make", &self.folder, why))
    }

    fn extents_of(&self, block: u64) -> Vec<Range<u64>> {
        lock(&self.extents).blocks.get(&block).cloned().unwrap_or_default()
    }
}

impl Medium for TempFile {
    fn put(&self, block: u64, mut bytes: &[u8]) -> Result {
        let extents = lock(&self.extents).allocate(block, bytes.len());
        for extent in extents {
            let (part, rest) = bytes.split_at(bytes.len().min((extent.end - extent.start) as usize));
            let mut place = Positioned { file: self.file()?, offset: extent.start };
            place.write_all(part).map_err(|why| fault("write", &self.folder, &why))?;
            bytes = rest;
        }
        Ok(())
    }

    fn get(&self, block: u64, mut bytes: &mut [u8]) -> Result {
        for extent in self.extents_of(block) {
            let (part, rest) = bytes.split_at_mut(bytes.len().min((extent.end - extent.start) as usize));
            let mut place = Positioned { file: self.file()?, offset: extent.start };
            place.read_exact(part).map_err(|why| fault("read", &self.folder, &why))?;
            bytes = rest;
        }
        Ok(())
    }

    #[cfg(target_os = "linux")]
    fn read_ahead(&self, block: u64) {
        let Ok(file) = self.file() else { return };
        for extent in self.extents_of(block) {
            let length = std::num::NonZero::new(extent.end - extent.start);
            // Advice that is not taken only costs time.
            _ = rustix::fs::fadvise(file, extent.start, length, rustix::fs::Advice::WillNeed);
        }
    }

    fn delete(&self, block: u64) {
        lock(&self.extents).free(block);
    }
}

/// Gives the bytes that this user may still write to the folder's disk.
pub fn free_bytes(folder: &Path) -> Result<u64> {
    fs4::available_space(folder).map_err(|why| fault("make", folder, &why))
}

fn fault(verb: &str, folder: &Path, why: &io::Error) -> Error {
    let folder = folder.display();
    let message = match why.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => format!("the disk that holds {folder} is full"),
        _ => format!("cannot {verb} a temporary file in {folder}: {why}"),
    };
    Error::failed(message).with_help("`--temp-dir`, or `temp_dir` in a program, chooses the folder")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_fill_the_gaps_of_deleted_ones_in_a_file_without_a_name() {
        let folder = tempfile::tempdir().unwrap();
        let medium = TempFile::in_folder(folder.path());
        let bytes_of = |block: u64| Vec::from_iter((0..block * 7919 % 5000).map(|at| (at * block % 251) as u8));
        let mut held = Vec::new();
        for block in 0..400 {
            medium.put(block, &bytes_of(block)).unwrap();
            held.push(block);
            if held.len() > 10 {
                medium.delete(held.swap_remove(block as usize * 31 % 11));
            }
            for &block in &held {
                let mut bytes = vec![0; bytes_of(block).len()];
                medium.get(block, &mut bytes).unwrap();
                assert_eq!(bytes, bytes_of(block));
            }
        }
        assert!(medium.file().unwrap().metadata().unwrap().len() <= 11 * 5120);
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
        for block in held {
            medium.delete(block);
        }
        assert_eq!(lock(&medium.extents).gaps.len(), 1);
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_full_disk_and_a_missing_folder_are_named() {
        let full = TempFile::in_folder(Path::new("spill"));
        full.file.set(File::options().write(true).open("/dev/full")).unwrap();
        assert_eq!(full.put(0, &[1]).unwrap_err().message(), "the disk that holds spill is full");
        let missing = TempFile::in_folder(Path::new("nowhere")).put(0, &[1]).unwrap_err();
        assert!(missing.message().starts_with("cannot make a temporary file in nowhere: "), "{missing}");
    }
}
