//! What is asked of each kind of database.

use orq_error::Result;

use crate::sql::dialect::{Dialect, Kind};

/// Takes each value of a row as the bytes of its text.
pub type OnRow<'a> = &'a mut dyn FnMut(&[Option<&[u8]>]) -> Result<()>;

/// A table or view, as its source spells it.
pub(crate) struct TableName<'a> {
    pub schema: Option<&'a str>,
    pub table: &'a str,
}

impl TableName<'_> {
    pub fn quoted(&self, dialect: Dialect) -> String {
        match self.schema {
            Some(schema) => format!("{}.{}", dialect.quoted(schema), dialect.quoted(self.table)),
            None => dialect.quoted(self.table),
        }
    }
}

/// A table or view, as its database describes it.
pub(crate) struct Relation {
    /// Its name in SQL.
    pub from: String,
    pub columns: Vec<StoredColumn>,
    pub kind: RelationKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(feature = "mysql"), allow(dead_code))]
pub(crate) enum RelationKind {
    Table,
    /// Its columns are computed, and might fail on rows that it leaves out.
    View,
    /// A second statement might find other rows than those that were tested, so no work is left to the database.
    Unstable,
}

#[derive(Clone)]
pub(crate) struct StoredColumn {
    pub name: String,
    /// Its name in SQL.
    pub sql: String,
    pub kind: Kind,
}

impl StoredColumn {
    pub fn new(dialect: Dialect, name: &str, kind: Kind) -> StoredColumn {
        StoredColumn { name: name.to_owned(), sql: dialect.quoted(name), kind }
    }
}

/// An open, read-only transaction that sees one state of the database.
pub(crate) trait Connection: Send {
    fn dialect(&self) -> Dialect;

    /// This reads no row, and works for a user who may read only some of the columns.
    fn describe(&mut self, name: &TableName<'_>) -> Result<Relation>;

    /// Every parameter is bound as text.
    fn query(&mut self, sql: &str, parameters: &[&str], on_row: OnRow<'_>) -> Result<()>;

    /// Whether the engine's own checks of all rows have run where the rows are. A fault is an error.
    fn check_in_place(&mut self) -> Result<bool> {
        Ok(false)
    }
}
