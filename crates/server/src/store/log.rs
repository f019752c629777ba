//! The file of the audit log, which only grows.

use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use orq_engine::federation::audit::{NewLine, Record};
use orq_engine::federation::files;
use orq_engine::federation::id::Digest;
use orq_error::{Error, Result, lock};

pub(crate) struct AuditLog {
    path: PathBuf,
    tail: Mutex<Tail>,
}

struct Tail {
    file: File,
    hash: Digest,
    /// The length of the whole lines.
    bytes: u64,
}

/// A line as the file has it.
pub(crate) struct StoredLine<'a> {
    /// This is zero if the line does not start with a hash.
    pub hash: Digest,
    pub json: &'a [u8],
    /// The offset in the file at which the line ends.
    pub end: u64,
}

impl Tail {
    fn open(path: &Path) -> io::Result<Tail> {
        if !files::exists(path)? {
            files::create_private(path)?;
            files::sync_parent(path)?;
        }
        let file = OpenOptions::new().append(true).open(path)?;
        let mut tail = Tail { file, hash: Digest::ZERO, bytes: 0 };
        read_lines(path, u64::MAX, |line| {
            tail.hash = line.hash;
            tail.bytes = line.end;
        })?;
        // A line that a crash cut short was never acted on.
        tail.file.set_len(tail.bytes)?;
        Ok(tail)
    }

    fn write_durably(&mut self, line: &str) -> io::Result<()> {
        self.file.write_all(line.as_bytes())?;
        self.file.sync_data()
    }
}

impl AuditLog {
    /// A broken chain is continued, not mended: it is for the owners' audits to find.
    pub(super) fn open(path: &Path) -> Result<AuditLog> {
        let tail = Tail::open(path).map_err(Error::of_file("write", path))?;
        Ok(AuditLog { path: path.into(), tail: Mutex::new(tail) })
    }

    /// Returns once the line is on the disk.
    pub(crate) fn append(&self, record: &Record) -> Result {
        let mut tail = lock(&self.tail);
        let NewLine { hash, text: line } = NewLine::after(tail.hash, record)?;
        if let Err(why) = tail.write_durably(&line) {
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

    /// Passes each whole line to `take`.
    pub(crate) fn read(&self, take: impl FnMut(StoredLine<'_>)) -> Result {
        read_lines(&self.path, self.bytes()?, take).map_err(Error::of_file("read", &self.path))
    }
}

fn read_lines(path: &Path, limit: u64, mut take: impl FnMut(StoredLine<'_>)) -> io::Result<()> {
    let mut reader = BufReader::new(File::open(path)?.take(limit));
    let mut line = Vec::new();
    let mut end = 0;
    loop {
        line.clear();
        end += reader.read_until(b'\n', &mut line)? as u64;
        let Some(whole) = line.strip_suffix(b"\n") else { return Ok(()) };
        let mut parts = whole.splitn(2, |&byte| byte == b' ');
        let hash = parts.next().and_then(|hash| str::from_utf8(hash).ok()?.parse().ok());
        let json = parts.next().unwrap_or_default();
        take(StoredLine { hash: hash.unwrap_or(Digest::ZERO), json, end });
    }
}
