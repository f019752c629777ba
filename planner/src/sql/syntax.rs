//! Helpers that read the parser's syntax tree, and need no schema.

use std::fmt::Display;

use orq_catalog::{SqlError, normalize};
use orq_error::{ErrorCode, excerpt};
use sqlparser::ast::{self, Spanned};

pub fn unsupported(what: impl Display) -> SqlError {
    SqlError::new(format!("{what} is not supported")).code(ErrorCode::NotSupported)
}

pub fn read_only(statement: &str) -> SqlError {
    let verb = statement.split_whitespace().next().unwrap_or_default();
    SqlError::new(format!("{} is not supported: only queries run here", excerpt(verb)))
        .code(ErrorCode::ReadOnly)
        .help("tables and views are defined in the schema, and rows come from their owners")
}

/// Returns a name without the `public.` or `pg_catalog.` that PostgreSQL's clients put before it.
pub fn object_name(name: &ast::ObjectName) -> Result<String, SqlError> {
    let parts: Option<Vec<String>> = name.0.iter().map(|part| part.as_ident().map(normalize)).collect();
    match parts.as_deref() {
        Some([name]) => Ok(name.clone()),
        Some([space, name]) if space == "public" || space == "pg_catalog" => Ok(name.clone()),
        _ => Err(unsupported(format!("the qualified name {}", excerpt(&name.to_string()))).at(name.span())),
    }
}

/// Returns the index of a numbered parameter, which is 0 for `$1`.
pub(crate) fn parameter_index(written: &str) -> Option<usize> {
    usize::from(written.strip_prefix('$')?.parse::<u16>().ok()?).checked_sub(1)
}
