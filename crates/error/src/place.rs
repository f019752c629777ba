//! Where in SQL a fault is, and how an error is printed.

use serde::{Deserialize, Serialize};

use crate::text::escape_lines;

/// A place in SQL.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// The line, from 1.
    pub line: u64,
    /// The character in that line, from 1.
    pub column: u64,
    /// The text of the line with carets under it, as it is printed.
    marked: String,
}

impl Place {
    #[doc(hidden)]
    pub fn new(line: u64, column: u64, marked: String) -> Place {
        Place { line, column, marked }
    }
}

/// An error's parts as people read them. Whoever wrote them, they cannot steer a terminal.
pub fn render_error(message: &str, place: Option<&Place>, help: Option<&str>) -> String {
    let mut out = message.to_owned();
    if let Some(place) = place {
        out += &format!("\n  at line {}, column {}{}", place.line, place.column, place.marked);
    }
    if let Some(help) = help {
        out += &format!("\n  help: {help}");
    }
    escape_lines(&out)
}
