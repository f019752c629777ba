//! Detects a file's format and compression, and opens it.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use zip::ZipArchive;

use super::compression::Packing;
use super::json;
use super::limit::Limit;
use super::parquet::Parquet;
use super::text::Text;
use super::workbook::{self, Workbook};
use crate::error::{IngestError, Place};
use crate::file_names::format_extension;
use crate::recipe::Recipe;

pub(super) enum Format {
    Delimited { packing: Packing, extension: String },
    Json(Packing, json::Keys),
    Workbook(Box<Workbook>),
    Parquet(Parquet),
}

pub(super) struct Opening<'a> {
    pub path: &'a Path,
    pub place: &'a Place,
    pub limit: Limit,
    pub recipe: &'a Recipe,
}

impl Opening<'_> {
    /// The first bytes tell a binary format, since programs give their exports any extension.
    pub fn format(&self) -> Result<Format, IngestError> {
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
