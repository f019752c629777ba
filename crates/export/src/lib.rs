//! Writes a result for a terminal, a program or a spreadsheet.
//!
//! A result's text comes from other organisations, so it must stay text wherever it lands; and no number loses a
//! digit. Where either takes a change of form, the writer returns a note for the user.

mod delimited;
mod error;
mod file;
mod heading;
mod json;
mod parquet;
mod rows;
mod terminal;
mod xlsx;

pub use delimited::{csv, csv_notes};
pub use error::ExportError;
pub use file::{check_path, is_written_in_batches, write_file};
pub use heading::Heading;
pub use json::json;
pub use rows::Rows;
pub use terminal::{for_terminal, table};
