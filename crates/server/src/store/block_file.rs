//! The form of a store's large files, shares and permutations, of which any range can be read alone.
//!
//! After `ORQS` and the format version 2, the payload comes in blocks, each with a checksum. That covers the file's name
//! and the block's place. The last block is shorter than the others, even if that leaves it empty, so a cut is noticed.

use std::fs::{self, File};
use std::io::{BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use orq_engine::federation::files;
use orq_error::{Error, Result};

use super::checksummed::{self, CHECKSUM, ChecksummedFile, HEADER, header};

const VERSION: u32 = 2;
const BLOCK: usize = 1 << 16;
/// A whole file is verified in ranges of so many bytes.
const VERIFIED_BYTES: usize = 1 << 20;

/// A file that is being rewritten has this name in its folder.
pub(super) const REWRITTEN: &str = "rewritten";

pub(crate) struct BlockWriter {
    file: ChecksummedFile,
    out: BufWriter<File>,
    block: Vec<u8>,
    blocks_written: usize,
}

/// A file is opened anew for each range, since a query may read more files than a process can have open.
pub(crate) struct BlockReader {
    file: ChecksummedFile,
    length: usize,
}

fn checksum(file: &ChecksummedFile, place: usize, block: &[u8]) -> blake3::Hash {
    // A hash is quick only on bytes that begin it, so the block is the message and all else is in the key.
    let key = file.checksum().update(&header(VERSION)).update(&(place as u64).to_le_bytes()).finalize();
    blake3::keyed_hash(key.as_bytes(), block)
}

impl BlockWriter {
    pub(crate) fn create(file: &ChecksummedFile) -> Result<BlockWriter> {
        let mut out = BufWriter::new(files::create_private(&file.path).map_err(Error::of_file("write", &file.path))?);
        out.write_all(&header(VERSION)).map_err(Error::of_file("write", &file.path))?;
        Ok(BlockWriter { file: file.clone(), out, block: Vec::new(), blocks_written: 0 })
    }

    pub(crate) fn write(&mut self, mut bytes: &[u8]) -> Result {
        while !bytes.is_empty() {
            let (part, rest) = bytes.split_at(bytes.len().min(BLOCK - self.block.len()));
            self.block.extend_from_slice(part);
            bytes = rest;
            if self.block.len() == BLOCK {
                self.end_block()?;
            }
        }
        Ok(())
    }

    fn end_block(&mut self) -> Result {
        self.block.extend(checksum(&self.file, self.blocks_written, &self.block).as_bytes());
        self.out.write_all(&self.block).map_err(Error::of_file("write", &self.file.path))?;
        self.block.clear();
        self.blocks_written += 1;
        Ok(())
    }

    /// Returns once the file is on the disk.
    pub(crate) fn finish(mut self) -> Result {
        self.end_block()?;
        self.out.flush().and_then(|()| self.out.get_ref().sync_all()).map_err(Error::of_file("write", &self.file.path))
    }
}

impl BlockReader {
    pub(crate) fn open(file: &ChecksummedFile) -> Result<BlockReader> {
        let (found, size) = header_and_size(file)?;
        let stored = size.saturating_sub(HEADER);
        let last_block = (stored % (BLOCK + CHECKSUM)).checked_sub(CHECKSUM).filter(|_| found == header(VERSION));
        let length = stored / (BLOCK + CHECKSUM) * BLOCK + last_block.ok_or_else(|| file.damaged())?;
        Ok(BlockReader { file: file.clone(), length })
    }

    pub(crate) fn length(&self) -> usize {
        self.length
    }

    /// Tests every block against its checksum.
    pub(crate) fn verify(&self) -> Result {
        for start in (0..self.length).step_by(VERIFIED_BYTES) {
            self.bytes(start..self.length.min(start + VERIFIED_BYTES))?;
        }
        Ok(())
    }

    /// Reads a range of the payload, and tests the checksums of its blocks. A range that reaches the end tests the last.
    pub(crate) fn bytes(&self, range: Range<usize>) -> Result<Vec<u8>> {
        let path = &self.file.path;
        let first = range.start / BLOCK;
        let end = if range.end == self.length { self.length / BLOCK + 1 } else { range.end.div_ceil(BLOCK) };
        let mut source = File::open(path).map_err(Error::of_file("read", path))?;
        let offset = HEADER + first * (BLOCK + CHECKSUM);
        source.seek(SeekFrom::Start(offset as u64)).map_err(Error::of_file("read", path))?;
        let mut bytes = Vec::with_capacity(range.len());
        let mut stored = Vec::new();
        for place in first..end {
            let start = place * BLOCK;
            stored.resize(BLOCK.min(self.length - start) + CHECKSUM, 0);
            source.read_exact(&mut stored).map_err(Error::of_file("read", path))?;
            let (block, found) = stored.split_at(stored.len() - CHECKSUM);
            if checksum(&self.file, place, block) != *found {
                return Err(self.file.damaged());
            }
            bytes.extend_from_slice(&block[range.start.saturating_sub(start)..block.len().min(range.end - start)]);
        }
        Ok(bytes)
    }
}

/// Returns the first bytes of a file, which are fewer than a header if it is shorter, and its size.
fn header_and_size(file: &ChecksummedFile) -> Result<(Vec<u8>, usize)> {
    let read = || {
        let source = File::open(&file.path)?;
        let size = source.metadata()?.len() as usize;
        let mut found = Vec::with_capacity(HEADER);
        source.take(HEADER as u64).read_to_end(&mut found)?;
        Ok((found, size))
    };
    read().map_err(Error::of_file("read", &file.path))
}

/// Brings the files in an upload's folder to this form.
pub(super) fn migrate_folder(folder: &ChecksummedFile) -> Result {
    let unreadable = |why| Error::of_file("read", &folder.path)(why);
    let entries: Vec<_> = fs::read_dir(&folder.path).and_then(Iterator::collect).map_err(unreadable)?;
    for name in
        entries.iter().filter(|entry| entry.path().is_file()).filter_map(|entry| entry.file_name().into_string().ok())
    {
        // What a kill has left of a rewritten file is written over, since the file that it was for is still to do.
        if name != REWRITTEN {
            migrate(&folder.child(&name))?;
        }
    }
    Ok(())
}

/// Rewrites a file of shares that has one checksum, as the first release wrote it, into blocks. Any other stays as it is.
///
/// The new file takes the old one's place in one step, and only if the old checksum was right. So a kill at any time
/// leaves one whole file, and damage is never given a right checksum.
fn migrate(file: &ChecksummedFile) -> Result {
    let (found, size) = header_and_size(file)?;
    let Some(length) = size.checked_sub(HEADER + CHECKSUM).filter(|_| found == header(checksummed::VERSION)) else {
        return Ok(());
    };
    let unreadable = |why| Error::of_file("read", &file.path)(why);
    let mut source = BufReader::new(File::open(&file.path).map_err(unreadable)?);
    source.seek_relative(HEADER as i64).map_err(unreadable)?;
    let rewritten = file.staging_file(REWRITTEN);
    let mut writer = BlockWriter::create(&rewritten)?;
    let mut expected = file.checksum();
    expected.update(&found);
    let mut block = Vec::new();
    for start in (0..length).step_by(BLOCK) {
        block.resize(BLOCK.min(length - start), 0);
        source.read_exact(&mut block).map_err(unreadable)?;
        expected.update(&block);
        writer.write(&block)?;
    }
    writer.finish()?;
    let mut stored = [0; CHECKSUM];
    source.read_exact(&mut stored).map_err(unreadable)?;
    if expected.finalize() != stored {
        return fs::remove_file(&rewritten.path).map_err(Error::of_file("delete", &rewritten.path));
    }
    fs::rename(&rewritten.path, &file.path).map_err(Error::of_file("write", &file.path))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn payload(length: usize) -> Vec<u8> {
        (0..length).map(|at| (at % 251) as u8).collect()
    }

    fn read(file: &ChecksummedFile) -> Result<Vec<u8>> {
        let reader = BlockReader::open(file)?;
        reader.bytes(0..reader.length())
    }

    fn written(file: &ChecksummedFile, payload: &[u8]) -> Vec<u8> {
        let mut writer = BlockWriter::create(file).unwrap();
        for piece in payload.chunks(50_000) {
            writer.write(piece).unwrap();
        }
        writer.finish().unwrap();
        fs::read(&file.path).unwrap()
    }

    #[test]
    fn any_range_is_read_back() {
        let folder = tempfile::tempdir().unwrap();
        let file = ChecksummedFile::new(folder.path(), "0.codes");
        for length in [0, 1, BLOCK - 1, BLOCK, 2 * BLOCK, 2 * BLOCK + 5] {
            let payload = payload(length);
            written(&file, &payload);
            let reader = BlockReader::open(&file).unwrap();
            let edges = [0, 1, BLOCK - 1, BLOCK, BLOCK + 1, length].map(|edge| edge.min(length));
            for start in edges {
                for end in edges.into_iter().filter(|&end| end >= start) {
                    assert_eq!(reader.bytes(start..end).unwrap(), payload[start..end]);
                }
            }
        }
    }

    #[test]
    fn a_flip_a_cut_a_swap_or_another_name_is_noticed() {
        let folder = tempfile::tempdir().unwrap();
        let file = ChecksummedFile::new(folder.path(), "0.codes");
        let whole = written(&file, &payload(2 * BLOCK));
        let stored = BLOCK + CHECKSUM;
        let mut swapped = whole.clone();
        swapped[HEADER..HEADER + 2 * stored].rotate_left(stored);
        let mut damaged = vec![swapped, written(&ChecksummedFile::new(folder.path(), "1.codes"), &payload(2 * BLOCK))];
        for at in [0, 4, HEADER, HEADER + BLOCK, HEADER + stored, HEADER + stored + CHECKSUM, whole.len() - 1] {
            let mut flipped = whole.clone();
            flipped[at] ^= 1;
            damaged.extend([flipped, whole[..at].to_vec()]);
        }
        for bytes in damaged {
            fs::write(&file.path, bytes).unwrap();
            assert_eq!(read(&file), Err(file.damaged()));
        }
    }

    #[test]
    fn a_migration_resumes_after_a_kill_and_hides_no_damage() {
        let store = tempfile::tempdir().unwrap();
        let folder = ChecksummedFile::new(store.path(), "upload");
        fs::create_dir(&folder.path).unwrap();
        let [done, due, damaged] = ["0.codes", "1.codes", "2.codes"].map(|name| folder.child(name));
        let payload = payload(BLOCK + 9);
        written(&done, &payload);
        due.write(&payload).unwrap();
        damaged.write(&payload).unwrap();
        let mut flipped = fs::read(&damaged.path).unwrap();
        flipped[100] ^= 1;
        fs::write(&damaged.path, &flipped).unwrap();
        fs::write(folder.path.join(REWRITTEN), b"ORQS\x02\0\0\0cut short").unwrap();

        for _ in 0..2 {
            migrate_folder(&folder).unwrap();
            assert_eq!([read(&done), read(&due)], [Ok(payload.clone()), Ok(payload.clone())]);
            assert_eq!(read(&damaged), Err(damaged.damaged()));
            assert_eq!(fs::read(&damaged.path).unwrap(), flipped);
            assert_eq!(fs::read_dir(&folder.path).unwrap().count(), 3);
        }
    }
}
