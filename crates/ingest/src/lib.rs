//! Reads an owner's file into checked, encoded columns. A value is read right or refused with its place.
//!
//! A `recipe` holds what the owner has stated of the file. A `source` turns the file, or each file of a folder of
//! `parts`, into a stream of records. `layout` finds the header among the first of them, which also settles the
//! separator or the sheet, and `rows` tells data from what stands around it. `load` then streams the rows: `convert`
//! reads each cell as its column's type, and `conventions` gathers what the file shows of its decimal mark and date
//! order. Only a file that settles these late, against the first guess, is read again.
//!
//! This crate evaluates no SQL. The caller lends it an [`Evaluator`] for the columns that a recipe computes.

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
pub use load::{MAX_LISTED_FAULTS, Report, count_rows, read, read_parquet, validate};
pub use options::{DateOrder, DecimalMark, ReadOptions, Separator, TextEncoding};
pub use parts::{Part, find_parts};
pub use recipe::{Evaluator, Expression};
