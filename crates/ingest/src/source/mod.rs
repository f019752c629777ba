//! Turns a file of any format into a stream of records.

mod delimited;
mod json;
mod packing;
mod parquet;
mod text;
mod workbook;

use std::cell::Cell;
use std::fs::File;
use std::io::{BufReader, Read};
use std::ops::ControlFlow;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Once;

use bytes::Bytes;
use orq_catalog::SqlType;
use zip::ZipArchive;

use self::packing::{Limit, Packing};
use self::parquet::Parquet;
use self::text::Text;
use self::workbook::Workbook;
use crate::error::{IngestError, Place};
use crate::options::Separator;
use crate::parts::format_extension;
use crate::recipe::Recipe;
use crate::record::Record;

/// The callee may change the record, which is started afresh for the next row.
pub(crate) type OnRecord<'a> = &'a mut dyn FnMut(&mut Record) -> ControlFlow<()>;

/// One way to cut a file into records.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Reading {
    Separated(Separator),
    /// Fields that each end in a bar, with no quoting and no header.
    Tbl,
    Sheet(String),
    /// The file names its columns apart from its rows, all of which are data.
    Named,
}

/// What a scan must give.
#[derive(Clone, Copy)]
pub(crate) enum Need<'a> {
    /// The first rows as they are stored, to find the header in.
    Head,
    /// All rows. Fields that are not marked here may be left NULL.
    Fields(&'a [bool]),
}

/// The type that a file states for a column.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Stored {
    As(SqlType),
    /// The values decide, as for text, whose size is not stated.
    Open,
    Nested,
}

enum Format {
    Delimited { packing: Packing, extension: String },
    Json(Packing, json::Keys),
    Workbook(Box<Workbook>),
    Parquet(Parquet),
}

pub(crate) struct Source<'a> {
    path: PathBuf,
    format: Format,
    file_bytes: u64,
    recipe: &'a Recipe,
    pub place: Place,
}

impl<'a> Source<'a> {
    pub fn open(path: &Path, recipe: &'a Recipe) -> Result<Self, IngestError> {
        let mut place = Place::new(path);
        let metadata = path.metadata().map_err(|why| place.unreadable(why))?;
        if !metadata.is_file() {
            return Err(place.error("is not a regular file; a pipe cannot be read"));
        }
        let opening = Opening { path, place: &place, limit: Limit::of_bytes(metadata.len(), recipe), recipe };
        let format = contain(&place, || opening.format())?;
        if matches!(format, Format::Workbook(_) | Format::Parquet(_)) {
            place.unit = "row";
        }
        Ok(Self { path: path.to_owned(), format, file_bytes: metadata.len(), recipe, place })
    }

    /// The bytes of a Parquet file, which messages call `name`.
    pub fn of_parquet(bytes: Bytes, name: &str, recipe: &'a Recipe) -> Result<Self, IngestError> {
        let place = Place { unit: "row", ..Place::new(Path::new(name)) };
        let file_bytes = bytes.len() as u64;
        let format = Format::Parquet(contain(&place, || Parquet::open(bytes).map_err(|why| place.unreadable(why)))?);
        Ok(Self { path: PathBuf::new(), format, file_bytes, recipe, place })
    }

    /// The readings that the recipe leaves open, the most usual first.
    pub fn readings(&self) -> Result<Vec<Reading>, IngestError> {
        let extension = match &self.format {
            Format::Parquet(_) | Format::Json(..) => return Ok(vec![Reading::Named]),
            Format::Workbook(book) => return book.sheets(self.recipe, &self.place),
            Format::Delimited { extension, .. } => extension,
        };
        let separators = match (extension.as_str(), self.recipe.separator) {
            ("tbl", _) => return Ok(vec![Reading::Tbl]),
            (_, Some(stated)) => return Ok(vec![Reading::Separated(stated)]),
            ("tsv", None) => b"\t,;|",
            (_, None) => b",;\t|",
        };
        Ok(separators.iter().map(|byte| Reading::Separated(Separator(*byte))).collect())
    }

    /// The header of a file that names its columns apart from its rows.
    pub fn names(&self) -> Option<Record> {
        match &self.format {
            Format::Parquet(file) => Some(file.header()),
            Format::Json(_, keys) => Some(keys.header()),
            Format::Delimited { .. } | Format::Workbook(_) => None,
        }
    }

    /// What a Parquet file states of a field's type.
    pub fn stored(&self, field: usize) -> Option<Stored> {
        if let Format::Parquet(file) = &self.format { file.stored(field) } else { None }
    }

    /// A Parquet file states its number of rows.
    pub fn stated_rows(&self) -> Option<u64> {
        if let Format::Parquet(file) = &self.format { Some(file.rows()) } else { None }
    }

    /// Spark leaves such a file for a partition without rows.
    pub fn is_empty_text(&self) -> bool {
        match &self.format {
            Format::Delimited { .. } => self.file_bytes == 0,
            Format::Json(_, keys) => keys.header().cells.is_empty(),
            Format::Workbook(_) | Format::Parquet(_) => false,
        }
    }

    /// Streams the records from the start of the file, empty ones too.
    pub fn scan(&mut self, reading: &Reading, need: Need<'_>, on_record: OnRecord<'_>) -> Result<(), IngestError> {
        let Self { path, format, file_bytes, recipe, place } = self;
        let limit = Limit::of_values(*file_bytes, recipe);
        let mut unpacked = 0;
        let mut within_limit = |record: &mut Record| {
            unpacked += (record.text.len() + record.cells.len()) as u64;
            if unpacked > limit.0 { ControlFlow::Break(()) } else { on_record(record) }
        };
        match format {
            Format::Delimited { packing, .. } => {
                let separator = if let Reading::Separated(separator) = reading { Some(separator.0) } else { None };
                let scan =
                    |bytes: &mut dyn Read| delimited::scan(Text::new(bytes, recipe), separator, place, on_record);
                return packing.unpack(path, scan).map_err(|why| place.unreadable(why))?;
            }
            Format::Json(packing, keys) => {
                let scan = |bytes: &mut dyn Read| json::scan(Text::new(bytes, recipe), keys, place, &mut within_limit);
                packing.unpack(path, scan).map_err(|why| place.unreadable(why))??;
            }
            Format::Workbook(book) => {
                let sheet = if let Reading::Sheet(name) = reading { name.as_str() } else { "" };
                contain(place, || {
                    book.scan(sheet, need, recipe, &mut within_limit).map_err(|why| place.unreadable(why))
                })?;
            }
            Format::Parquet(file) => {
                let wanted = if let Need::Fields(wanted) = need { wanted } else { &[] };
                Limit::of_bytes(*file_bytes, recipe).check(file.unpacked_bytes(wanted), place, recipe)?;
                contain(place, || file.scan(wanted, &mut within_limit).map_err(|why| place.unreadable(why)))?;
            }
        }
        limit.check(unpacked, place, recipe)
    }
}

struct Opening<'a> {
    path: &'a Path,
    place: &'a Place,
    limit: Limit,
    recipe: &'a Recipe,
}

impl Opening<'_> {
    /// The first bytes tell a binary format, since programs give their exports any extension.
    fn format(&self) -> Result<Format, IngestError> {
        let Self { path, place, .. } = self;
        let open = || File::open(path).map_err(|why| place.unreadable(why));
        let mut head = Vec::new();
        open()?.take(8).read_to_end(&mut head).map_err(|why| place.unreadable(why))?;
        let extension = format_extension(path);
        let packing = match (&head[..], extension.as_str()) {
            ([0x1f, 0x8b, ..], _) => Packing::Gzip,
            ([0x28, 0xb5, 0x2f, 0xfd, ..], _) => Packing::Zstandard,
            ([b'B', b'Z', b'h', b'1'..=b'9', 0x31 | 0x17, ..], _) => Packing::Bzip2,
            ([0xfd, b'7', b'z', b'X', b'Z', ..], _) => Packing::Xz,
            ([0xd0, 0xcf, 0x11, 0xe0, ..], _) => {
                let survey = workbook::OldSurvey::new(open()?).map_err(|why| place.unreadable(why))?;
                self.limit.check(survey.unpacked_bytes, place, self.recipe)?;
                let book = Workbook::old(open()?, survey, self.limit.0).map_err(|why| place.unreadable(why))?;
                return Ok(Format::Workbook(Box::new(book)));
            }
            ([b'P', b'K', 3, 4, ..], _) | (_, "xlsx" | "xlsm" | "ods") => return self.archive(open()?),
            ([b'P', b'A', b'R', b'1', 0x15, ..], _) | (_, "parquet") => {
                return Ok(Format::Parquet(Parquet::open(open()?).map_err(|why| place.unreadable(why))?));
            }
            _ => Packing::None,
        };
        self.text(packing, extension)
    }

    fn text(&self, packing: Packing, extension: String) -> Result<Format, IngestError> {
        let Self { path, place, limit, recipe } = *self;
        if packing != Packing::None {
            if matches!(extension.as_str(), "parquet" | "xlsx" | "xlsm" | "xls" | "ods") {
                return Err(place.error("only text is read from a compressed file; unpack this one"));
            }
            limit.check(packing.unpacked_bytes(path, limit).map_err(|why| place.unreadable(why))?, place, recipe)?;
        }
        if !matches!(extension.as_str(), "jsonl" | "ndjson" | "json") {
            return Ok(Format::Delimited { packing, extension });
        }
        let keys = packing.unpack(path, |bytes| json::Keys::find(Text::new(bytes, recipe), place));
        Ok(Format::Json(packing, keys.map_err(|why| place.unreadable(why))??))
    }

    /// A workbook, or a text file in a zip archive.
    fn archive(&self, file: File) -> Result<Format, IngestError> {
        let Self { path, place, limit, recipe } = *self;
        let damaged = |why| place.unreadable(format!("not a workbook or a zip archive ({why})"));
        let mut archive = ZipArchive::new(BufReader::new(file)).map_err(damaged)?;
        let mut unpacked: u64 = 0;
        let mut files = Vec::new();
        for index in 0..archive.len() {
            let entry = archive.by_index_raw(index).map_err(damaged)?;
            // The library holds each entry to the size that it declares.
            unpacked = unpacked.saturating_add(entry.size());
            let name = entry.enclosed_name().unwrap_or_default();
            if entry.is_file() && !name.starts_with("__MACOSX") {
                files.push((index, name));
            }
        }
        limit.check(unpacked, place, recipe)?;
        let has = |wanted: &str| files.iter().any(|(_, name)| name == Path::new(wanted));
        let book = match &files[..] {
            [(index, name)] => return self.text(Packing::Zip(*index), format_extension(name)),
            _ if has("content.xml") => Workbook::open_document(archive),
            _ if has("_rels/.rels") => Workbook::office(path, archive),
            _ => return Err(place.error(format!("the archive holds {} files, and must hold one", files.len()))),
        };
        Ok(Format::Workbook(Box::new(book.map_err(|why| place.unreadable(why))?)))
    }
}

/// The Parquet and workbook libraries panic on some damaged files. That becomes an error, and nothing is printed.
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
    let was_quiet = QUIET.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    QUIET.set(was_quiet);
    outcome.unwrap_or_else(|_| Err(place.unreadable("the file is damaged")))
}
