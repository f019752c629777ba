//! Reads an owner's file into checked, encoded columns. A value is read right or refused with its place.
//!
//! A `source` turns CSV, Parquet or a workbook into a stream of records. `layout` finds the header among the first of
//! them, which also settles the separator or the sheet. `load` then streams the rows: `convert` reads each cell as its
//! column's type, and `conventions` gathers what the file shows of its decimal mark and date order. Only a file that
//! settles these late, against the first guess, is read again.

mod conventions;
mod convert;
mod error;
mod header;
mod infer;
mod layout;
mod load;
mod options;
mod parts;
mod record;
mod source;
mod spelling;

pub use error::IngestError;
pub use infer::{Proposal, infer};
pub use load::{MAX_LISTED_FAULTS, Report, count_rows, read, read_parquet, validate};
pub use options::{DateOrder, DecimalMark, ReadOptions, Separator, TextEncoding};
pub use parts::{Part, find_parts};
