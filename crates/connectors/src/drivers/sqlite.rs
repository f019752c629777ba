//! The driver for SQLite, whose columns have no types: each value has its own.

use std::borrow::Cow;
use std::path::Path;

use orq_catalog::parse_date;
use orq_error::Result;
use rusqlite::functions::{Context, FunctionFlags};
use rusqlite::types::ValueRef;
use rusqlite::{OpenFlags, params_from_iter};

use crate::connection::{Connection, OnRow, Relation, RelationKind, StoredColumn, TableName};
use crate::error::invalid;
use crate::sql::dialect::{Dialect, SQLITE_DAYS, SQLITE_IS_TEXT, StoredType};

const IS_TABLE: &str = "SELECT count(*) > 0 FROM pragma_table_list(?) WHERE type = 'table'";

struct SqliteConnection {
    connection: rusqlite::Connection,
    /// A database that is not in UTF-8 orders its texts differently from the engine.
    is_utf8: bool,
}

/// The file is the owner's input, like a CSV file, so its errors count as invalid input.
fn unreadable(why: rusqlite::Error) -> orq_error::Error {
    invalid(why.to_string())
}

fn text_argument<'a>(call: &'a Context<'_>) -> Option<&'a str> {
    call.get_raw(0).as_str().ok()
}

fn add_functions(connection: &rusqlite::Connection) -> rusqlite::Result<()> {
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
    connection.create_scalar_function(SQLITE_IS_TEXT, 1, flags, |call| Ok(text_argument(call).is_some()))?;
    connection.create_scalar_function(SQLITE_DAYS, 1, flags, |call| Ok(text_argument(call).and_then(parse_date)))
}

pub(crate) fn connect(file: &Path) -> Result<Box<dyn Connection>> {
    let connection =
        rusqlite::Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_ONLY).map_err(unreadable)?;
    add_functions(&connection).map_err(unreadable)?;
    connection.execute_batch("BEGIN").map_err(unreadable)?;
    let encoding: String = connection.query_row("PRAGMA encoding", [], |row| row.get(0)).map_err(unreadable)?;
    Ok(Box::new(SqliteConnection { connection, is_utf8: encoding == "UTF-8" }))
}

fn cell_text(value: ValueRef<'_>) -> Option<Cow<'_, [u8]>> {
    match value {
        ValueRef::Null => None,
        ValueRef::Integer(whole) => Some(Cow::Owned(whole.to_string().into())),
        ValueRef::Real(float) => Some(Cow::Owned(float.to_string().into())),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Some(Cow::Borrowed(bytes)),
    }
}

impl Connection for SqliteConnection {
    fn dialect(&self) -> Dialect {
        Dialect::Sqlite
    }

    fn describe(&mut self, name: &TableName<'_>) -> Result<Relation> {
        let from = name.quoted(Dialect::Sqlite);
        let statement = self.connection.prepare(&format!("SELECT * FROM {from}")).map_err(unreadable)?;
        let ty = if self.is_utf8 { StoredType::Any } else { StoredType::Other };
        let columns = statement.column_names().map(|name| StoredColumn::new(Dialect::Sqlite, name, ty)).collect();
        let is_table = self.connection.query_row(IS_TABLE, [name.table], |row| row.get(0)).map_err(unreadable)?;
        Ok(Relation { from, columns, kind: if is_table { RelationKind::Table } else { RelationKind::View } })
    }

    fn query(&mut self, sql: &str, parameters: &[&str], on_row: OnRow<'_>) -> Result<()> {
        let mut statement = self.connection.prepare(sql).map_err(unreadable)?;
        let count = statement.column_count();
        let mut rows = statement.query(params_from_iter(parameters)).map_err(unreadable)?;
        while let Some(row) = rows.next().map_err(unreadable)? {
            let mut cells = Vec::with_capacity(count);
            for position in 0..count {
                cells.push(cell_text(row.get_ref(position).map_err(unreadable)?));
            }
            on_row(&Vec::from_iter(cells.iter().map(Option::as_deref)))?;
        }
        Ok(())
    }
}
