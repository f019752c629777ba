//! Writes a result as a table for people to read on a terminal.

use comfy_table::{CellAlignment, Table, presets};
use orq_catalog::Value;
use orq_error::escape_controls;

use crate::heading::Heading;

/// Returns the rows in a frame, followed by their count and a newline.
pub fn table(columns: &[Heading], rows: &[Vec<Value>]) -> String {
    let mut table = Table::new();
    table.load_style(presets::UTF8_FULL_CONDENSED);
    table.set_header(columns.iter().map(|(name, _)| escape_controls(name).into_owned()));
    table.add_rows(rows.iter().map(|row| row.iter().map(cell_text)));
    for (column, (_, ty)) in table.column_iter_mut().zip(columns) {
        if ty.is_numeric() {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    format!("{table}\n({} row{})\n", rows.len(), if rows.len() == 1 { "" } else { "s" })
}

/// The text NULL is quoted, so that it differs from a missing value.
fn cell_text(value: &Value) -> String {
    match value {
        Value::Text(text) if text == "NULL" => "'NULL'".to_owned(),
        Value::Text(text) => escape_controls(text).into_owned(),
        other => other.to_string(),
    }
}

/// Makes CSV safe to print on a terminal: line ends stay, and other control characters are spelt out.
pub fn for_terminal(text: &str) -> String {
    text.split('\n').map(escape_controls).collect::<Vec<_>>().join("\n")
}
