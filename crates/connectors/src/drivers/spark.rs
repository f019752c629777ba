//! Spark SQL, whose session lives in the program that hosts the agent.
//!
//! Nothing here depends on a setting of that session: no step can overflow, with ANSI mode or without it, and none
//! consults a time zone or a collation. The SQL has no quoted name, no text and no ordinal.

use std::fmt::Debug;
use std::sync::Arc;

use orq_error::Result;

use crate::connection::{Connection, OnRow, Relation, RelationKind, StoredColumn, TableName};
use crate::sql::dialect::{Dialect, Kind};

/// A DataFrame that holds an owner's part of a table. It must have the same rows at each reading.
pub trait Frame: Debug + Send + Sync {
    /// Its name in SQL, which needs no quotes. There its columns are called `c0`, `c1` and so on.
    fn view(&self) -> &str;

    /// Each column's name, and its type as Spark writes it, such as `decimal(7,2)`.
    fn columns(&self) -> Vec<(String, String)>;

    /// Runs Spark SQL, with a text for each `?`.
    fn query(&self, sql: &str, parameters: &[&str], on_row: OnRow<'_>) -> Result<()>;

    /// Has the executors check all rows as an upload would, and fails with the first fault.
    fn check(&self) -> Result<()>;
}

impl Connection for Arc<dyn Frame> {
    fn dialect(&self) -> Dialect {
        Dialect::Spark
    }

    fn describe(&mut self, _: &TableName<'_>) -> Result<Relation> {
        let mut columns = Vec::new();
        for (place, (name, ty)) in self.columns().into_iter().enumerate() {
            columns.push(StoredColumn { name, sql: format!("c{place}"), kind: kind(&ty) });
        }
        Ok(Relation { from: self.view().to_owned(), columns, kind: RelationKind::View })
    }

    fn query(&mut self, sql: &str, parameters: &[&str], on_row: OnRow<'_>) -> Result<()> {
        Frame::query(&**self, sql, parameters, on_row)
    }

    fn check_in_place(&mut self) -> Result<bool> {
        self.check().map(|()| true)
    }
}

fn kind(ty: &str) -> Kind {
    match Vec::from_iter(ty.split(['(', ',', ')', ' ']))[..] {
        ["tinyint" | "smallint" | "int" | "bigint"] => Kind::Exact,
        ["decimal", _, scale, ..] => scale.parse().map_or(Kind::Other, Kind::Scaled),
        ["boolean"] => Kind::Boolean,
        ["date"] => Kind::Date,
        ["timestamp_ntz"] => Kind::Timestamp,
        ["timestamp"] => Kind::Zoned,
        ["string" | "varchar" | "char", ..] => Kind::Text,
        _ => Kind::Other,
    }
}
