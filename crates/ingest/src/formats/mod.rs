//! The file formats, each of which turns a file into a stream of records.
//!
//! A format has a module of its own, a variant of the enum in `detect`, and an arm in each `match` of `reader`. Its
//! extension is listed in `file_names`.

mod compression;
mod delimited;
mod detect;
mod json;
mod limit;
mod panics;
mod parquet;
mod reader;
mod scan;
mod text;
mod workbook;

pub(crate) use self::reader::FileReader;
pub(crate) use self::scan::{DeclaredType, Framing, ScanScope};
