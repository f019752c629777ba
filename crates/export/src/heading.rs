//! The columns of a result, and the notes that name them.

/// A column's name and type.
pub type Heading = (String, orq_catalog::SqlType);

pub(crate) fn column_note(name: &str, note: &str) -> String {
    format!("column {}: {note}", orq_error::excerpt(name))
}
