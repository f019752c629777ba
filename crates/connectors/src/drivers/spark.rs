//! The driver for Spark SQL, whose session lives in the program that hosts the agent.
//!
//! No statement depends on a setting of that session, so the SQL has no quoted name, no text and no ordinal.

use std::fmt::Debug;
use std::sync::Arc;

use orq_error::Result;

use crate::connection::{Connection, OnRow, Relation, RelationKind, StoredColumn, TableName};
use crate::sql::dialect::{Dialect, StoredType};

/// A DataFrame that holds an owner's part of a table. It must have the same rows at each reading.
pub trait Frame: Debug + Send + Sync {
    /// Returns its name in SQL, which needs no quotes. There its columns are called `c0`, `c1` and so on.
    fn view(&self) -> &str;

    /// Returns each column's name, and its type as Spark writes it, such as `decimal(7,2)`.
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
        for (position, (name, ty)) in self.columns().into_iter().enumerate() {
            columns.push(StoredColumn { name, sql: format!("c{position}"), ty: stored_type(&ty) });
        }
        Ok(Relation { from: self.view().to_owned(), columns, kind: RelationKind::View })
    }

    fn query(&mut self, sql: &str, parameters: &[&str], on_row: OnRow<'_>) -> Result<()> {
        Frame::query(&**self, sql, parameters, on_row)
    }

    fn check_in_place(&mut self) -> Result<bool> {
        self.check()?;
        Ok(true)
    }
}

fn stored_type(ty: &str) -> StoredType {
    match Vec::from_iter(ty.split(['(', ',', ')', ' ']))[..] {
        ["tinyint" | "smallint" | "int" | "bigint"] => StoredType::Exact,
        ["decimal", _, scale, ..] => scale.parse().map_or(StoredType::Other, StoredType::Scaled),
        ["boolean"] => StoredType::Boolean,
        ["date"] => StoredType::Date,
        ["timestamp_ntz"] => StoredType::Timestamp,
        ["timestamp"] => StoredType::TimestampWithZone,
        ["string" | "varchar" | "char", ..] => StoredType::Text,
        _ => StoredType::Other,
    }
}
