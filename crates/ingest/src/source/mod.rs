//! Turns a file of any format into a stream of records.

mod decode;
mod delimited;
mod parquet;
mod xlsx;

use std::cell::Cell;
use std::fs::File;
use std::io::Read;
use std::ops::ControlFlow;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Once;

use bytes::Bytes;
use encoding_rs::Encoding;

use crate::error::Place;
use crate::record::Record;
use crate::{IngestError, ReadOptions, Separator};

pub(crate) type OnRecord<'a> = &'a mut dyn FnMut(&Record) -> ControlFlow<()>;

/// One way to cut a file into records.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Reading {
    Separated(Separator),
    /// Fields that each end in a bar, with no quoting and no header.
    Tbl,
    Sheet(String),
    /// The first record, on row 0, holds the names.
    Parquet,
}

enum Format {
    Text(&'static Encoding),
    Workbook(Box<xlsx::Workbook>),
    Parquet,
    ParquetInMemory(Bytes),
}

pub(crate) struct Source {
    path: PathBuf,
    format: Format,
    pub place: Place,
}

pub(crate) fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

impl Source {
    pub fn open(path: &Path, options: &ReadOptions) -> Result<Self, IngestError> {
        let mut place = Place::new(path);
        if !path.metadata().map_err(|why| place.unreadable(why))?.is_file() {
            return Err(place.error("is not a regular file; a folder or a pipe cannot be read"));
        }
        let mut head = Vec::new();
        File::open(path).and_then(|file| file.take(512).read_to_end(&mut head)).map_err(|why| place.unreadable(why))?;
        let format = match (extension(path).as_str(), &head[..]) {
            (_, [0xd0, 0xcf, 0x11, 0xe0, ..]) => {
                return Err(place.error("is an old or password-protected workbook; save it as plain xlsx or as CSV"));
            }
            (_, [0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..]) => return Err(place.error("is compressed; unpack it")),
            (_, [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..]) => {
                return Err(place.error("its encoding is UTF-32, which is not supported; save it as UTF-8"));
            }
            ("xlsx", _) | (_, [b'P', b'K', 3, 4, ..]) => {
                Format::Workbook(Box::new(contain(&place, || xlsx::Workbook::open(path, &place))?))
            }
            ("parquet", _) | (_, [b'P', b'A', b'R', b'1', 0x15, ..]) => Format::Parquet,
            _ => Format::Text(decode::detect(&head, options.encoding)),
        };
        if !matches!(format, Format::Text(_)) {
            place.unit = "row";
        }
        Ok(Self { path: path.to_owned(), format, place })
    }

    /// The bytes of a Parquet file, which messages call `name`.
    pub fn of_parquet(bytes: Vec<u8>, name: &str) -> Self {
        let place = Place { unit: "row", ..Place::new(Path::new(name)) };
        Self { path: PathBuf::new(), format: Format::ParquetInMemory(bytes.into()), place }
    }

    /// The readings that the options leave open, the most usual first.
    pub fn readings(&self, options: &ReadOptions) -> Result<Vec<Reading>, IngestError> {
        let separators = match (&self.format, extension(&self.path).as_str(), options.separator) {
            (Format::Parquet | Format::ParquetInMemory(_), ..) => return Ok(vec![Reading::Parquet]),
            (Format::Workbook(book), ..) => return book.sheets(options.sheet.as_deref(), &self.place),
            (_, "tbl", _) => return Ok(vec![Reading::Tbl]),
            (_, _, Some(stated)) => return Ok(vec![Reading::Separated(stated)]),
            (_, "tsv", None) => b"\t,;|",
            (_, _, None) => b",;\t|",
        };
        Ok(separators.iter().map(|byte| Reading::Separated(Separator(*byte))).collect())
    }

    /// The name of a text file's encoding, unless it is UTF-8.
    pub fn unusual_encoding(&self) -> Option<&'static str> {
        match self.format {
            Format::Text(encoding) if encoding != encoding_rs::UTF_8 => Some(encoding.name()),
            _ => None,
        }
    }

    /// A Parquet file states its size.
    pub fn parquet_rows(&self) -> Result<usize, IngestError> {
        let file = File::open(&self.path).map_err(|why| self.place.unreadable(why))?;
        contain(&self.place, || parquet::rows(file).map_err(|why| self.place.unreadable(why)))
    }

    /// Streams the records from the start of the file, empty ones too.
    pub fn scan(&mut self, reading: &Reading, on_record: OnRecord<'_>) -> Result<(), IngestError> {
        let place = &self.place;
        let open = || File::open(&self.path).map_err(|why| place.unreadable(why));
        match (&mut self.format, reading) {
            (Format::Workbook(book), Reading::Sheet(name)) => contain(place, || book.scan(name, place, on_record)),
            (Format::Text(encoding), _) => {
                let separator = if let Reading::Separated(separator) = reading { Some(separator.0) } else { None };
                delimited::scan(decode::Decoded::new(open()?, encoding), separator, place, on_record)
            }
            (Format::ParquetInMemory(bytes), _) => contain(place, || parquet::scan(bytes.clone(), place, on_record)),
            _ => contain(place, || parquet::scan(open()?, place, on_record)),
        }
    }
}

/// The Parquet and xlsx libraries panic on some damaged files. That becomes an error, and nothing is printed.
fn contain<T>(place: &Place, work: impl FnOnce() -> Result<T, IngestError>) -> Result<T, IngestError> {
    thread_local!(static QUIET: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !QUIET.get() {
                report(info);
            }
        }));
    });
    QUIET.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    QUIET.set(false);
    outcome.unwrap_or_else(|_| Err(place.unreadable("the file is damaged")))
}
