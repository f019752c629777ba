//! The public schema: tables, their constraints, views, indexes and grants.

mod allowed;
mod domain;
mod grant;
mod literal;
mod statements;
mod table;

use sqlparser::ast::{Expr, Query};

pub use self::grant::Inserters;
use crate::column::Column;
use crate::error::SqlError;
use crate::sql::with_deep_stack;

/// The size of `TEXT`, unless it is set.
pub const DEFAULT_TEXT_BYTES: u32 = 64;

#[derive(Clone, Debug, PartialEq)]
pub struct Schema {
    pub tables: Vec<Table>,
    pub views: Vec<View>,
    pub indexes: Vec<Index>,
    /// The size of text whose type states none.
    pub text_bytes: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    pub name: String,
    pub columns: Vec<Column>,
    /// The `PRIMARY KEY` and each `UNIQUE`, as column positions. NULLs never collide.
    pub keys: Vec<Vec<usize>>,
    pub checks: Vec<Check>,
    pub foreign_keys: Vec<ForeignKey>,
    /// Who may add rows. No share, plan or approval depends on it.
    pub inserters: Inserters,
}

/// A conjunct of a `CHECK` that the encodings do not enforce. A row passes unless it is false.
#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    pub expr: Expr,
    pub columns: Vec<usize>,
}

/// Only a hint: nothing enforces it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ForeignKey {
    pub columns: Vec<usize>,
    pub table: usize,
    pub referred: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct View {
    pub name: String,
    /// The names given after the view's own; empty if the query's are used.
    pub columns: Vec<String>,
    pub query: Box<Query>,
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
    pub fn parse(sql: &str, text_bytes: u32) -> Result<Schema, SqlError> {
        with_deep_stack(|| statements::read(sql, text_bytes))
    }

    pub fn table(&self, name: &str) -> Option<(usize, &Table)> {
        self.tables.iter().enumerate().find(|(_, table)| table.name == name)
    }

    pub fn view(&self, name: &str) -> Option<&View> {
        self.views.iter().find(|view| view.name == name)
    }
}

impl Table {
    pub fn column(&self, name: &str) -> Option<(usize, &Column)> {
        self.columns.iter().enumerate().find(|(_, column)| column.name == name)
    }
}
