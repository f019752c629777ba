//! Makes SQL identifiers of the names of files and of their columns.

use orq_catalog::{Encoding, Schema, parse_sql};
use orq_error::escape_controls;

/// Returns the name in lower case with underscores, which still matches the header. It is quoted only if SQL needs
/// that.
pub(super) fn identifier(written: &str, taken: &mut Vec<String>) -> String {
    let lower = written.to_lowercase();
    let words =
        lower.split(|c: char| c.is_whitespace() || matches!(c, '_' | '-' | '.')).filter(|word| !word.is_empty());
    let mut name = words.collect::<Vec<_>>().join("_");
    if name.is_empty() || taken.contains(&name) {
        name = written.trim().to_owned();
    }
    taken.push(name.clone());
    if works_unquoted(&name) { name } else { format!("\"{}\"", escape_controls(&name).replace('"', "\"\"")) }
}

/// Asks the parser, so that no list of reserved words is needed.
fn works_unquoted(name: &str) -> bool {
    let is_plain = name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
    let names_itself = |schema: Schema| {
        let column = schema.tables.first().and_then(|table| table.columns.first());
        column.is_some_and(|column| column.name == name && column.encoding == Encoding::Range { low: 1, high: 2 })
    };
    is_plain
        && Schema::parse(&format!("CREATE TABLE {name} ({name} INT CHECK ({name} IN (1, 2)))"), 1)
            .is_ok_and(names_itself)
        && parse_sql(&format!("SELECT {name}, 1 {name} FROM {name} {name} ORDER BY {name}")).is_ok()
}
