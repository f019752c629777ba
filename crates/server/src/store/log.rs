//! The file of the audit log, which only grows.

use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use orq_engine::federation::audit::{NewLine, Record};
use orq_engine::federation::files;
use orq_engine::federation::id::Digest;
use orq_error::{Error, Result, lock};

pub(crate) struct Log {
    path: PathBuf,
    tail: Mutex<Tail>,
}

struct Tail {
    file: File,
    hash: Digest,
    /// Of the whole lines.
    bytes: u64,
}

impl Log {
    /// A broken chain is continued, not mended: it is for the owners' audits to find.
    pub(super) fn open(path: &Path) -> Result<Log> {
        let open = || {
            if !files::exists(path)? {
                files::create_private(path).and_then(|_| files::sync_parent(path))?;
            }
            let mut tail = Tail { file: OpenOptions::new().append(true).open(path)?, hash: Digest::ZERO, bytes: 0 };
            read(path, u64::MAX, |hash, _, end| (tail.hash, tail.bytes) = (hash, end))?;
            // A line that a crash cut short was never acted on.
            tail.file.set_len(tail.bytes).map(|()| tail)
        };
        Ok(Log { path: path.into(), tail: Mutex::new(open().map_err(Error::of_file("write", path))?) })
    }

    /// Returns once the line is on the disk.
    pub(crate) fn append(&self, record: &Record) -> Result {
        let mut tail = lock(&self.tail);
        let NewLine { hash, text: line } = NewLine::after(tail.hash, record)?;
        if let Err(why) = tail.file.write_all(line.as_bytes()).and_then(|()| tail.file.sync_data()) {
            _ = tail.file.set_len(tail.bytes);
            return Err(Error::of_file("write", &self.path)(why));
        }
        tail.hash = hash;
        tail.bytes += line.len() as u64;
        Ok(())
    }

    pub(crate) fn bytes(&self) -> Result<u64> {
        let _no_line_is_half_written = lock(&self.tail);
        Ok(self.path.metadata().map_err(Error::of_file("read", &self.path))?.len())
    }

    /// Gives each line's hash and JSON, and the place in the file where it ends.
    pub(crate) fn read(&self, take: impl FnMut(Digest, &[u8], u64)) -> Result {
        read(&self.path, self.bytes()?, take).map_err(Error::of_file("read", &self.path))
    }
}

fn read(path: &Path, limit: u64, mut take: impl FnMut(Digest, &[u8], u64)) -> io::Result<()> {
    let mut reader = BufReader::new(File::open(path)?.take(limit));
    let mut line = Vec::new();
    let mut end = 0;
    loop {
        line.clear();
        end += reader.read_until(b'\n', &mut line)? as u64;
        let Some(whole) = line.strip_suffix(b"\n") else { return Ok(()) };
        let mut parts = whole.splitn(2, |&byte| byte == b' ');
        let hash = parts.next().and_then(|hash| str::from_utf8(hash).ok()?.parse().ok());
        take(hash.unwrap_or(Digest::ZERO), parts.next().unwrap_or_default(), end);
    }
}
