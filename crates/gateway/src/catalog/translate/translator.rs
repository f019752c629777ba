//! The state of one translation, and the errors that all its parts share.

use orq_error::excerpt;
use rusqlite::Connection;

use super::scope::Scope;
use super::typed::Relation;
use crate::error::{PgError, Result};
use crate::protocol::types::Type;
use crate::sqlstate;

/// Some translations repeat their arguments, so nesting can double the text again and again.
const MAX_TRANSLATED_BYTES: usize = 1 << 22;

pub struct Translator<'a> {
    pub(super) database: &'a Connection,
    pub(super) parameters: &'a mut Vec<Type>,
    /// There is a scope for each enclosing `SELECT`, and the innermost is last.
    pub(super) scopes: Vec<Scope>,
    /// These are the visible `WITH` queries, and the innermost is last.
    pub(super) ctes: Vec<Cte>,
    /// A `WITH` query is written out at each reference to it. This counts the bytes of those copies.
    pub(super) inlined_bytes: usize,
    aliases: usize,
}

/// A common table expression, which is a query that `WITH` has named.
pub struct Cte {
    pub name: String,
    pub relation: Relation,
}

impl<'a> Translator<'a> {
    pub fn new(database: &'a Connection, parameters: &'a mut Vec<Type>) -> Translator<'a> {
        Translator { database, parameters, scopes: Vec::new(), ctes: Vec::new(), inlined_bytes: 0, aliases: 0 }
    }

    /// Returns a table alias that is not in use yet.
    pub fn new_alias(&mut self) -> String {
        self.aliases += 1;
        format!("t{}", self.aliases)
    }
}

pub fn unsupported(what: impl ToString) -> PgError {
    let message = format!("{} is not supported in a query of the catalog", excerpt(&what.to_string()));
    PgError::new(sqlstate::FEATURE_NOT_SUPPORTED, message)
}

pub fn too_large() -> PgError {
    PgError::new(sqlstate::PROGRAM_LIMIT_EXCEEDED, "this query of the catalog is too large")
}

pub fn check_length(sql: &str) -> Result {
    if sql.len() < MAX_TRANSLATED_BYTES { Ok(()) } else { Err(too_large()) }
}
