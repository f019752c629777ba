//! How the catalog's tables and values are stored in SQLite.

use orq_catalog::Value;
use rusqlite::Connection;
use rusqlite::types::{Value as SqliteValue, ValueRef};

use crate::error::Result;
use crate::protocol::types::{BOOL, Field, TEXT, Type};

pub const CREATE_TABLES: &str = include_str!("tables.sql");

/// Returns whether `pg_catalog` has a table of this name.
pub fn has_table(name: &str) -> bool {
    CREATE_TABLES.contains(&format!("TABLE {name} "))
}

/// Returns the columns of a table that clients may see, or none if there is no such table.
pub fn stored_fields(database: &Connection, table: &str) -> Result<Vec<Field>> {
    let mut columns = database.prepare_cached(
        "SELECT c.name, c.type FROM sqlite_schema t, pragma_table_info(t.name) c \
         WHERE t.name = ? AND c.name NOT GLOB '_*'",
    )?;
    let fields = columns.query_map([table], |row| {
        let name: String = row.get(0)?;
        let type_name: String = row.get(1)?;
        Ok(Field::new(&name, Type::named(&type_name).unwrap_or(TEXT)))
    })?;
    Ok(fields.collect::<rusqlite::Result<_>>()?)
}

pub fn to_sqlite(value: &Value) -> SqliteValue {
    let text = value.to_string();
    match value {
        Value::Null => SqliteValue::Null,
        Value::Boolean(truth) => SqliteValue::from(*truth),
        Value::Number(_) => {
            text.parse().map(SqliteValue::Integer).or(text.parse().map(SqliteValue::Real)).unwrap_or(SqliteValue::Null)
        }
        _ => SqliteValue::Text(text),
    }
}

pub fn from_sqlite(stored: ValueRef<'_>, ty: Type) -> Value {
    match stored {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) if ty == BOOL => Value::Boolean(number != 0),
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => number.try_into().unwrap_or(Value::Null),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Value::Text(String::from_utf8_lossy(bytes).into_owned()),
    }
}
