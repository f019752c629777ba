//! Detects a file's format and compression, and opens it.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use zip::ZipArchive;

use super::compression::Compression;
use super::json::JsonKeys;
use super::limit::UnpackLimit;
use super::parquet::ParquetFile;
use super::text::TextDecoder;
use super::workbook::{Workbook, XlsPrescan};
use crate::error::{FileLocation, IngestError};
use crate::file_names::format_extension;
use crate::recipe::Recipe;

/// A file's format, with what was learned of the file when it was opened.
pub(super) enum FileFormat {
    Delimited { compression: Compression, extension: String },
    Json { compression: Compression, keys: JsonKeys },
    Workbook(Box<Workbook>),
    Parquet(ParquetFile),
}

pub(super) struct FormatDetector<'a> {
    pub path: &'a Path,
    pub location: &'a FileLocation,
    pub limit: UnpackLimit,
    pub recipe: &'a Recipe,
}

impl FormatDetector<'_> {
    /// Opens the file. The first bytes tell a binary format, since programs give their exports any extension.
    pub fn detect(&self) -> Result<FileFormat, IngestError> {
        let Self { path, location, .. } = self;
        let open = || File::open(path).map_err(|why| location.unreadable(why));
        let mut head = Vec::new();
        open()?.take(8).read_to_end(&mut head).map_err(|why| location.unreadable(why))?;
        let extension = format_extension(path);
        let compression = match (&head[..], extension.as_str()) {
            ([0x1f, 0x8b, ..], _) => Compression::Gzip,
            ([0x28, 0xb5, 0x2f, 0xfd, ..], _) => Compression::Zstandard,
            ([b'B', b'Z', b'h', b'1'..=b'9', 0x31 | 0x17, ..], _) => Compression::Bzip2,
            ([0xfd, b'7', b'z', b'X', b'Z', ..], _) => Compression::Xz,
            ([0xd0, 0xcf, 0x11, 0xe0, ..], _) => {
                let prescan = XlsPrescan::new(open()?).map_err(|why| location.unreadable(why))?;
                self.limit.check(prescan.unpacked_bytes, location, self.recipe)?;
                let book = Workbook::xls(open()?, prescan, self.limit.bytes).map_err(|why| location.unreadable(why))?;
                return Ok(FileFormat::Workbook(Box::new(book)));
            }
            ([b'P', b'K', 3, 4, ..], _) | (_, "xlsx" | "xlsm" | "ods") => return self.open_archive(open()?),
            ([b'P', b'A', b'R', b'1', 0x15, ..], _) | (_, "parquet") => {
                return Ok(FileFormat::Parquet(ParquetFile::open(open()?).map_err(|why| location.unreadable(why))?));
            }
            _ => Compression::None,
        };
        self.open_text(compression, extension)
    }

    fn open_text(&self, compression: Compression, extension: String) -> Result<FileFormat, IngestError> {
        let Self { path, location, limit, recipe } = *self;
        if compression != Compression::None {
            if matches!(extension.as_str(), "parquet" | "xlsx" | "xlsm" | "xls" | "ods") {
                return Err(location.error("only text is read from a compressed file; unpack this one"));
            }
            let unpacked = compression.unpacked_bytes(path, limit).map_err(|why| location.unreadable(why))?;
            limit.check(unpacked, location, recipe)?;
        }
        if !matches!(extension.as_str(), "jsonl" | "ndjson" | "json") {
            return Ok(FileFormat::Delimited { compression, extension });
        }
        let keys = compression.unpack(path, |bytes| JsonKeys::find(TextDecoder::new(bytes, recipe), location));
        Ok(FileFormat::Json { compression, keys: keys.map_err(|why| location.unreadable(why))?? })
    }

    /// Opens a workbook, or a text file in a zip archive.
    fn open_archive(&self, file: File) -> Result<FileFormat, IngestError> {
        let Self { path, location, limit, recipe } = *self;
        let damaged = |why| location.unreadable(format!("not a workbook or a zip archive ({why})"));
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
        limit.check(unpacked, location, recipe)?;
        let has = |wanted: &str| files.iter().any(|(_, name)| name == Path::new(wanted));
        let book = match &files[..] {
            [(index, name)] => return self.open_text(Compression::Zip(*index), format_extension(name)),
            _ if has("content.xml") => Workbook::ods(archive),
            _ if has("_rels/.rels") => Workbook::xlsx(path, archive),
            _ => return Err(location.error(format!("the archive holds {} files, and must hold one", files.len()))),
        };
        Ok(FileFormat::Workbook(Box::new(book.map_err(|why| location.unreadable(why))?)))
    }
}
