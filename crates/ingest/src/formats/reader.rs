//! Reads a file of any format as a stream of records.

use std::io::Read;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::detect::{Format, Opening};
use super::limit::Limit;
use super::panics::contain;
use super::parquet::Parquet;
use super::scan::{Need, OnRecord, Reading, Stored};
use super::text::Text;
use super::{delimited, json};
use crate::error::{IngestError, Place};
use crate::options::Separator;
use crate::recipe::Recipe;
use crate::record::Record;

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
