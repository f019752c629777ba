//! Writes a result for a terminal, a program or a spreadsheet.
//!
//! A result's text comes from other organisations, so it must stay text wherever it lands; and no number loses a
//! digit. Where either takes a change of form, the writer returns a note for the user.

mod delimited;
mod file;
mod json;
mod parquet;
mod terminal;
mod xlsx;

pub use delimited::csv;
pub use file::{ExportError, check_path, write_file};
pub use json::json;
pub use terminal::{for_terminal, table};

/// A column's name and type.
pub type Heading = (String, orq_catalog::SqlType);

fn column_note(name: &str, note: &str) -> String {
    format!("column {}: {note}", orq_error::excerpt(name))
}
