//! The interface that the driver of each database implements.

use orq_error::Result;

use crate::sql::dialect::{Dialect, StoredType};

/// Takes each value of a row as the bytes of its text.
pub type OnRow<'a> = &'a mut dyn FnMut(&[Option<&[u8]>]) -> Result<()>;

/// A table or view, as its source names it.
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
    /// The relation's name in SQL.
    pub from: String,
    pub columns: Vec<StoredColumn>,
    pub kind: RelationKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(feature = "mysql"), allow(dead_code))]
pub(crate) enum RelationKind {
    Table,
    /// A view's columns are computed, and might fail on rows that it leaves out.
    View,
    /// A second statement might find other rows than those that were tested, so no work is left to the database.
    Unstable,
}

/// A column, as its database describes it.
#[derive(Clone)]
pub(crate) struct StoredColumn {
    pub name: String,
    /// The column's name in SQL.
    pub sql: String,
    pub ty: StoredType,
}

impl StoredColumn {
    pub fn new(dialect: Dialect, name: &str, ty: StoredType) -> StoredColumn {
        StoredColumn { name: name.to_owned(), sql: dialect.quoted(name), ty }
    }
}

/// An open, read-only transaction that sees one state of the database.
pub(crate) trait Connection: Send {
    fn dialect(&self) -> Dialect;

    /// Describes a table or view. This reads no row, and works for a user who may read only some of the columns.
    fn describe(&mut self, name: &TableName<'_>) -> Result<Relation>;

    /// Runs a statement, and calls `on_row` for each row. Every parameter is bound as text.
    fn query(&mut self, sql: &str, parameters: &[&str], on_row: OnRow<'_>) -> Result<()>;

    /// Runs the engine's own checks of all rows where the rows are, or returns `false` if this database cannot. A fault
    /// in a row is an error.
    fn check_in_place(&mut self) -> Result<bool> {
        Ok(false)
    }
}
