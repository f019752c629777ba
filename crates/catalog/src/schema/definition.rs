//! The types that make up a schema.

use sqlparser::ast::{Expr, Query};

use super::grant::{Inserters, quote_if_needed};
use crate::column::Column;

/// The size of `TEXT`, unless it is set.
pub const DEFAULT_TEXT_BYTES: u32 = 64;

/// The tables, views and indexes that all members agree on.
#[derive(Clone, Debug, PartialEq)]
pub struct Schema {
    pub tables: Vec<Table>,
    pub views: Vec<View>,
    pub indexes: Vec<Index>,
    /// Text whose type states no size has this many bytes.
    pub text_bytes: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    pub name: String,
    pub columns: Vec<Column>,
    /// The keys are the `PRIMARY KEY` and each `UNIQUE`, as column positions. NULLs never collide.
    pub keys: Vec<Vec<usize>>,
    pub checks: Vec<Check>,
    pub foreign_keys: Vec<ForeignKey>,
    /// These owners may add rows. No share, plan or approval depends on them.
    pub inserters: Inserters,
    /// This column is `GENERATED ALWAYS AS (CURRENT_USER) STORED`, and has no shares.
    pub owner_column: Option<usize>,
    /// This column is named by `PARTITION BY LIST`.
    pub partition_column: Option<usize>,
}

/// A conjunct of a `CHECK` that the encodings do not enforce. A row passes unless it is false.
#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    pub expr: Expr,
    pub columns: Vec<usize>,
}

/// A foreign key, which is only a hint: nothing enforces it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ForeignKey {
    pub columns: Vec<usize>,
    pub table: usize,
    pub referred: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct View {
    pub name: String,
    /// These names were given after the view's own. If there are none, the query's are used.
    pub columns: Vec<String>,
    pub query: Box<Query>,
    /// Whether the parties keep its shares from one query to the next.
    pub is_materialized: bool,
}

/// A `CREATE INDEX`. A unique one is among its table's keys too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Index {
    pub name: String,
    pub table: usize,
    pub columns: Vec<usize>,
    pub unique: bool,
}

impl Schema {
    /// Finds a table by name, and returns it with its position.
    pub fn table(&self, name: &str) -> Option<(usize, &Table)> {
        self.tables.iter().enumerate().find(|(_, table)| table.name == name)
    }

    pub fn view(&self, name: &str) -> Option<&View> {
        self.views.iter().find(|view| view.name == name)
    }
}

impl Table {
    /// Finds a column by name, and returns it with its position.
    pub fn column(&self, name: &str) -> Option<(usize, &Column)> {
        self.columns.iter().enumerate().find(|(_, column)| column.name == name)
    }

    /// Returns whether a `GRANT INSERT` on this table covers the owner.
    pub fn may_insert(&self, owner: &str) -> bool {
        self.inserters.is_public || self.inserters.named.contains(&owner.to_ascii_lowercase())
    }

    /// Writes the statement that would let the owner add rows to this table.
    pub fn grant_statement(&self, owner: &str) -> String {
        format!("GRANT INSERT ON {} TO {};", quote_if_needed(&self.name), quote_if_needed(owner))
    }
}
