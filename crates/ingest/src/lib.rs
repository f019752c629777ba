//! Reads an owner's file into checked, encoded columns. Each value is either read exactly or refused with its location.
//!
//! 1. `parts` and `files` find the files of a table, and `recipe` reads what their owner has stated about them.
//! 2. `formats` turns each file into a stream of records.
//! 3. `layout` finds the header among the first records, which also settles the separator or the sheet.
//! 4. `rows` tells the rows of data from the titles, notes and repeated headers around them.
//! 5. `load` streams the rows through `convert`, which reads each cell as its column's type with the parsers in
//!    `literals`. Meanwhile `conventions` detects the file's decimal mark and date order. A file is read again only if
//!    it settles one of these against the first guess, or if rows of totals are to be skipped.
//!
//! Where there is no schema yet, `profile` infers the columns' types and `infer` proposes a table.
//!
//! This crate evaluates no SQL. The caller passes it an [`Evaluator`] for the columns that a recipe computes.

mod conventions;
mod convert;
mod error;
mod file_names;
mod files;
mod formats;
mod infer;
mod layout;
mod literals;
mod load;
mod options;
mod parts;
mod profile;
mod recipe;
mod record;
mod rows;

pub use convert::ColumnSummary;
pub use error::IngestError;
pub use file_names::name_of;
pub use files::files_behind;
pub use infer::{Proposal, infer};
pub use load::{BatchSink, MAX_LISTED_FAULTS, Report, count_rows, read, read_in_batches, read_parquet, validate};
pub use options::{DateOrder, DecimalMark, ReadOptions, Separator, TextEncoding};
pub use parts::{Part, find_parts};
pub use recipe::{Evaluator, Expression};
