//! Reads a file of any format as a stream of records.

use std::io::Read;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::detect::{FileFormat, FormatDetector};
use super::limit::UnpackLimit;
use super::panics::catch_panics;
use super::parquet::ParquetFile;
use super::scan::{DeclaredType, Framing, OnRecord, ScanScope};
use super::text::TextDecoder;
use super::{delimited, json};
use crate::error::{FileLocation, IngestError, LineUnit};
use crate::options::Separator;
use crate::recipe::Recipe;
use crate::record::Record;

/// An open file, which can be scanned any number of times.
pub(crate) struct FileReader<'a> {
    path: PathBuf,
    format: FileFormat,
    file_bytes: u64,
    recipe: &'a Recipe,
    pub location: FileLocation,
}

impl<'a> FileReader<'a> {
    pub fn open(path: &Path, recipe: &'a Recipe) -> Result<Self, IngestError> {
        let mut location = FileLocation::new(path);
        let metadata = path.metadata().map_err(|why| location.unreadable(why))?;
        if !metadata.is_file() {
            return Err(location.error("is not a regular file; a pipe cannot be read"));
        }
        let detector =
            FormatDetector { path, location: &location, limit: UnpackLimit::of_bytes(metadata.len(), recipe), recipe };
        let format = catch_panics(&location, || detector.detect())?;
        if matches!(format, FileFormat::Workbook(_) | FileFormat::Parquet(_)) {
            location.unit = LineUnit::Row;
        }
        Ok(Self { path: path.to_owned(), format, file_bytes: metadata.len(), recipe, location })
    }

    /// Opens the bytes of a Parquet file, which messages call `name`.
    pub fn of_parquet(bytes: Bytes, name: &str, recipe: &'a Recipe) -> Result<Self, IngestError> {
        let location = FileLocation { unit: LineUnit::Row, ..FileLocation::new(Path::new(name)) };
        let file_bytes = bytes.len() as u64;
        let file = catch_panics(&location, || ParquetFile::open(bytes).map_err(|why| location.unreadable(why)))?;
        Ok(Self { path: PathBuf::new(), format: FileFormat::Parquet(file), file_bytes, recipe, location })
    }

    /// Returns the framings that the recipe leaves open, the most usual first.
    pub fn framings(&self) -> Result<Vec<Framing>, IngestError> {
        let extension = match &self.format {
            FileFormat::Parquet(_) | FileFormat::Json { .. } => return Ok(vec![Framing::SelfDescribing]),
            FileFormat::Workbook(book) => return book.sheets(self.recipe, &self.location),
            FileFormat::Delimited { extension, .. } => extension,
        };
        let separators = match (extension.as_str(), self.recipe.separator) {
            ("tbl", _) => return Ok(vec![Framing::Tbl]),
            (_, Some(stated)) => return Ok(vec![Framing::Separated(stated)]),
            ("tsv", None) => b"\t,;|",
            (_, None) => b",;\t|",
        };
        Ok(separators.iter().map(|byte| Framing::Separated(Separator(*byte))).collect())
    }

    /// Returns the header of a file that names its columns apart from its rows.
    pub fn stated_header(&self) -> Option<Record> {
        match &self.format {
            FileFormat::Parquet(file) => Some(file.header()),
            FileFormat::Json { keys, .. } => Some(keys.header()),
            FileFormat::Delimited { .. } | FileFormat::Workbook(_) => None,
        }
    }

    /// Returns what a Parquet file declares of a field's type.
    pub fn declared_type(&self, field: usize) -> Option<DeclaredType> {
        if let FileFormat::Parquet(file) = &self.format { file.declared_type(field) } else { None }
    }

    /// Returns the number of rows that a Parquet file states.
    pub fn stated_rows(&self) -> Option<u64> {
        if let FileFormat::Parquet(file) = &self.format { Some(file.rows()) } else { None }
    }

    /// Whether this is a text file without content, which Spark leaves for a partition without rows.
    pub fn is_empty_text(&self) -> bool {
        match &self.format {
            FileFormat::Delimited { .. } => self.file_bytes == 0,
            FileFormat::Json { keys, .. } => keys.header().cells.is_empty(),
            FileFormat::Workbook(_) | FileFormat::Parquet(_) => false,
        }
    }

    /// Streams the records from the start of the file, empty ones too.
    pub fn scan(
        &mut self,
        framing: &Framing,
        scope: ScanScope<'_>,
        on_record: OnRecord<'_>,
    ) -> Result<(), IngestError> {
        let Self { path, format, file_bytes, recipe, location } = self;
        let limit = UnpackLimit::of_values(*file_bytes, recipe);
        let mut unpacked = 0;
        let mut within_limit = |record: &mut Record| {
            unpacked += (record.text.len() + record.cells.len()) as u64;
            if unpacked > limit.bytes { ControlFlow::Break(()) } else { on_record(record) }
        };
        match format {
            FileFormat::Delimited { compression, .. } => {
                // Delimited text repeats no value, so the limit on its unpacked bytes is enough.
                let separator = if let Framing::Separated(separator) = framing { Some(separator.0) } else { None };
                let scan = |bytes: &mut dyn Read| {
                    delimited::scan(TextDecoder::new(bytes, recipe), separator, location, on_record)
                };
                return compression.unpack(path, scan).map_err(|why| location.unreadable(why))?;
            }
            FileFormat::Json { compression, keys } => {
                let scan = |bytes: &mut dyn Read| {
                    json::scan(TextDecoder::new(bytes, recipe), keys, location, &mut within_limit)
                };
                compression.unpack(path, scan).map_err(|why| location.unreadable(why))??;
            }
            FileFormat::Workbook(book) => {
                let sheet = if let Framing::Sheet(name) = framing { name.as_str() } else { "" };
                catch_panics(location, || {
                    book.scan(sheet, scope, recipe, &mut within_limit).map_err(|why| location.unreadable(why))
                })?;
            }
            FileFormat::Parquet(file) => {
                let wanted = if let ScanScope::Fields(wanted) = scope { wanted } else { &[] };
                UnpackLimit::of_bytes(*file_bytes, recipe).check(file.unpacked_bytes(wanted), location, recipe)?;
                catch_panics(location, || {
                    file.scan(wanted, &mut within_limit).map_err(|why| location.unreadable(why))
                })?;
            }
        }
        limit.check(unpacked, location, recipe)
    }
}
