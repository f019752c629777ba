//! The files of the audit log, which only grows.
//!
//! One chain runs through its segments: `audit.log`, `audit.1.log`, `audit.2.log` and so on. Only the last ever changes.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read, Take, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use orq_engine::federation::audit::{NewLine, Record};
use orq_engine::federation::files;
use orq_engine::federation::id::Digest;
use orq_error::{Error, Result, lock};

/// A segment of so many bytes takes no more lines.
const SEGMENT_BYTES: u64 = 16 << 20;

pub(crate) struct AuditLog {
    folder: PathBuf,
    tail: Mutex<Tail>,
}

struct Tail {
    file: File,
    hash: Digest,
    /// The end of the whole lines.
    end: LogPosition,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LogPosition {
    segment: u32,
    offset: u64,
}

/// A line as its file has it.
pub(crate) struct StoredLine {
    /// The text has its line end.
    pub text: Vec<u8>,
    pub end: LogPosition,
}

/// The whole lines of a log, up to where it ended when this was made.
pub(crate) struct Lines {
    folder: PathBuf,
    /// The segments that are still to be opened, each with its length. The next comes last.
    segments: Vec<LogPosition>,
    reader: Option<BufReader<Take<File>>>,
    position: LogPosition,
}

impl StoredLine {
    /// Returns the hash, which is zero if the line does not start with one, and the JSON.
    pub(crate) fn parts(&self) -> (Digest, &[u8]) {
        let mut parts = self.text[..self.text.len() - 1].splitn(2, |&byte| byte == b' ');
        let hash = parts.next().and_then(|hash| str::from_utf8(hash).ok()?.parse().ok());
        (hash.unwrap_or(Digest::ZERO), parts.next().unwrap_or_default())
    }
}

impl AuditLog {
    /// A broken chain is continued, not mended: it is for the owners' audits to find.
    pub(crate) fn open(folder: &Path) -> Result<AuditLog> {
        let segments = list_segments(folder)?;
        let mut end = LogPosition { segment: segments.last().map_or(0, |last| last.segment), offset: 0 };
        let mut hash = Digest::ZERO;
        // A crash may have left the last segment without a line.
        for &segment in segments.iter().rev() {
            let Some(line) = Lines::of_segments(folder, vec![segment]).try_fold(None, |_, line| line.map(Some))? else {
                continue;
            };
            hash = line.parts().0;
            end = end.max(line.end);
            break;
        }
        // A line that a crash cut short was never acted on.
        let file = open_at(folder, end)?;
        Ok(AuditLog { folder: folder.into(), tail: Mutex::new(Tail { file, hash, end }) })
    }

    /// Returns once the line is on the disk.
    pub(crate) fn append(&self, record: &Record) -> Result {
        let mut tail = lock(&self.tail);
        let NewLine { hash, text } = NewLine::after(tail.hash, record)?;
        self.write(&mut tail, text.as_bytes())?;
        tail.hash = hash;
        Ok(())
    }

    /// Writes a log into an empty folder. `next_lines` gives whole lines, and at the end none.
    pub(crate) fn write_copy(folder: &Path, mut next_lines: impl FnMut() -> Result<Vec<u8>>) -> Result {
        let log = AuditLog::open(folder)?;
        loop {
            let lines = next_lines()?;
            if lines.is_empty() {
                return Ok(());
            }
            log.write(&mut lock(&log.tail), &lines)?;
        }
    }

    fn write(&self, tail: &mut Tail, lines: &[u8]) -> Result {
        if tail.end.offset >= SEGMENT_BYTES {
            let next = LogPosition { segment: tail.end.segment.saturating_add(1), offset: 0 };
            tail.file = open_at(&self.folder, next)?;
            tail.end = next;
        }
        if let Err(why) = tail.file.write_all(lines).and_then(|()| tail.file.sync_data()) {
            let path = segment_path(&self.folder, tail.end.segment);
            _ = truncate(&path, tail.end.offset);
            return Err(Error::of_file("write", &path)(why));
        }
        tail.end.offset += lines.len() as u64;
        Ok(())
    }

    pub(crate) fn lines(&self) -> Result<Lines> {
        let _no_line_is_half_written = lock(&self.tail);
        Lines::of(&self.folder)
    }
}

impl Lines {
    /// Reads the log in a folder, which nobody must be writing to.
    pub(crate) fn of(folder: &Path) -> Result<Lines> {
        Ok(Lines::of_segments(folder, list_segments(folder)?))
    }

    fn of_segments(folder: &Path, mut segments: Vec<LogPosition>) -> Lines {
        segments.reverse();
        Lines { folder: folder.into(), segments, reader: None, position: LogPosition { segment: 0, offset: 0 } }
    }

    /// Returns the end of the log. No line must have been read.
    pub(crate) fn end(&self) -> LogPosition {
        self.segments.first().copied().unwrap_or(self.position)
    }

    /// Returns the length of the log. No line must have been read.
    pub(crate) fn bytes(&self) -> u64 {
        self.segments.iter().map(|segment| segment.offset).sum()
    }

    fn read(&mut self) -> io::Result<Option<StoredLine>> {
        loop {
            if let Some(reader) = &mut self.reader {
                let mut text = Vec::new();
                self.position.offset += reader.read_until(b'\n', &mut text)? as u64;
                if text.ends_with(b"\n") {
                    return Ok(Some(StoredLine { text, end: self.position }));
                }
            }
            let Some(LogPosition { segment, offset: length }) = self.segments.pop() else { return Ok(None) };
            self.position = LogPosition { segment, offset: 0 };
            self.reader = Some(BufReader::new(File::open(segment_path(&self.folder, segment))?.take(length)));
        }
    }
}

impl Iterator for Lines {
    type Item = Result<StoredLine>;

    fn next(&mut self) -> Option<Result<StoredLine>> {
        let line = self.read();
        line.map_err(|why| Error::of_file("read", &segment_path(&self.folder, self.position.segment))(why)).transpose()
    }
}

/// Moves the log in one folder to another, which has none.
pub(super) fn move_log(from: &Path, to: &Path) -> Result {
    for LogPosition { segment, .. } in list_segments(from)? {
        let target = segment_path(to, segment);
        fs::rename(segment_path(from, segment), &target).map_err(Error::of_file("write", &target))?;
    }
    files::sync_folder(to).and_then(|()| files::sync_folder(from)).map_err(Error::of_file("write to", to))
}

fn segment_name(segment: u32) -> String {
    if segment == 0 { "audit.log".into() } else { format!("audit.{segment}.log") }
}

fn segment_path(folder: &Path, segment: u32) -> PathBuf {
    folder.join(segment_name(segment))
}

/// Returns the end of each segment, in their order.
fn list_segments(folder: &Path) -> Result<Vec<LogPosition>> {
    let list = || -> io::Result<Vec<LogPosition>> {
        let mut segments = Vec::new();
        for entry in fs::read_dir(folder)? {
            let Ok(name) = entry?.file_name().into_string() else { continue };
            let segment = name.split('.').nth(1).and_then(|number| number.parse().ok()).unwrap_or(0);
            if name == segment_name(segment) {
                segments.push(LogPosition { segment, offset: fs::metadata(folder.join(name))?.len() });
            }
        }
        segments.sort_unstable();
        Ok(segments)
    };
    list().map_err(Error::of_file("read the audit log in", folder))
}

/// Opens a segment to append at this position, and creates it if need be.
fn open_at(folder: &Path, end: LogPosition) -> Result<File> {
    let path = segment_path(folder, end.segment);
    let open = || {
        if !files::exists(&path)? {
            files::create_private(&path)?;
        }
        files::sync_parent(&path)?;
        truncate(&path, end.offset)?;
        OpenOptions::new().append(true).open(&path)
    };
    open().map_err(Error::of_file("write", &path))
}

/// Windows refuses to truncate through a handle that was opened to append.
fn truncate(path: &Path, length: u64) -> io::Result<()> {
    OpenOptions::new().write(true).open(path)?.set_len(length)
}
