//! `pg_catalog` and `information_schema`, which hold only the public schema and so need no party.
//!
//! Each connection has them in an SQLite database in memory, which `fill` makes. A query is translated by `query`,
//! `from`, `expr` and `call` into SQLite's SQL, with PostgreSQL's types worked out on the way. No name that the client
//! wrote enters that SQL, and parameters are bound.

mod call;
mod cast;
mod expr;
mod fill;
mod from;
mod natives;
mod query;

use std::sync::{Arc, Mutex};

use orq_catalog::{Value, parse_sql, with_deep_stack};
use orq_engine::Table;
use rusqlite::types::{Value as Stored, ValueRef};
use rusqlite::{Connection, InterruptHandle};
use sqlparser::ast::Statement;
use sqlparser::tokenizer::Token;

use self::query::Translator;
use crate::fault::{Fault, PAST_LIMIT, Result};
use crate::mentions::text_bytes;
use crate::pool::Pool;
use crate::script::Piece;
use crate::server::lock;
use crate::settings::Settings;
use crate::types::{BOOL, Field, Type};

const TABLES: &str = include_str!("tables.sql");

/// A query can join series to any size, so its result and SQLite's own memory are bounded, and nothing spills to disk.
const MAX_RESULT_BYTES: usize = 32 << 20;
const LIMITS: &str = "PRAGMA temp_store = MEMORY; PRAGMA hard_heap_limit = 1073741824";

/// What `set_config` was called with.
type Change = (String, Option<String>, bool);

pub struct Identity {
    pub user: String,
    pub database: String,
    pub id: i32,
}

pub struct Catalog {
    database: Connection,
    changes: Arc<Mutex<Vec<Change>>>,
}

/// Whether a statement names one of the catalog's tables or functions, or is a pool's `SELECT 1`.
pub fn answers(piece: &Piece, tables: &[Table]) -> bool {
    let words = piece.words();
    let tokens = Vec::from_iter(piece.tokens());
    let is_taken = |name: &str| {
        tables.iter().any(|table| table.name == name || table.columns.iter().any(|column| column.name == name))
    };
    let is_ours = |at: usize| {
        let name = words[at].as_str();
        let next = tokens.get(at + 1);
        match next {
            Some(Token::LParen) if name.starts_with("pg_") || call::reads_catalog(name) => true,
            Some(Token::Period) if name == "information_schema" => true,
            Some(Token::Period) if name == "pg_catalog" => words.get(at + 2).is_some_and(|it| it.starts_with("pg_")),
            _ if name.starts_with("pg_") => TABLES.contains(&format!("TABLE {name} ")) && !is_taken(name),
            _ if name == "regclass" || name == "regtype" => !is_taken(name),
            _ => name != "user" && call::is_keyword(name) && !is_taken(name),
        }
    };
    let is_query = words.first().is_some_and(|first| matches!(&**first, "select" | "with" | "values" | "("));
    words == ["select", "1"] && matches!(tokens[1], Token::Number(..))
        || is_query && (0..words.len()).any(|at| matches!(tokens[at], Token::Word(_)) && is_ours(at))
}

impl Catalog {
    pub fn new(pool: &Pool, identity: &Identity) -> Result<Catalog> {
        let catalog = Catalog { database: Connection::open_in_memory()?, changes: Arc::default() };
        natives::register(&catalog.database, catalog.changes.clone())?;
        catalog.database.execute_batch(LIMITS)?;
        catalog.database.execute_batch(TABLES)?;
        let mut database = catalog.database;
        with_deep_stack(|| fill::all(&mut database, &pool.schema, &pool.tables, identity))?;
        Ok(Catalog { database, ..catalog })
    }

    /// The query in SQLite's SQL, and its columns. The types of `parameters` are completed.
    pub fn translate(&mut self, sql: &str, parameters: &mut Vec<Type>) -> Result<(String, Vec<Field>)> {
        let database = &mut self.database;
        with_deep_stack(move || match &parse_sql(sql)?[..] {
            [Statement::Query(query)] => {
                let result = Translator::new(database, parameters).result(query)?;
                database.prepare(&result.sql)?;
                Ok((result.sql, result.fields))
            }
            _ => Err(Fault::new("25006", "the catalog can only be read")),
        })
    }

    pub fn interrupt(&self) -> InterruptHandle {
        self.database.get_interrupt_handle()
    }

    pub fn run(
        &mut self,
        sql: &str,
        values: &[Value],
        fields: &[Field],
        settings: &Settings,
    ) -> Result<(Vec<Vec<Value>>, Vec<Change>)> {
        lock(&self.changes).clear();
        self.database.execute("DELETE FROM pg_settings", [])?;
        for setting in settings.all() {
            self.database.prepare_cached("INSERT INTO pg_settings (name, setting) VALUES (?, ?)")?.execute(setting)?;
        }
        let mut statement = self.database.prepare(sql)?;
        let used = values.iter().take(statement.parameter_count()).map(stored);
        let rows = statement.query_map(rusqlite::params_from_iter(used), |row| {
            fields.iter().enumerate().map(|(place, field)| Ok(value(row.get_ref(place)?, field.ty))).collect()
        })?;
        let mut bytes = 0;
        let within_limit = |row: rusqlite::Result<Vec<Value>>| {
            let row = row?;
            bytes += size_of_val(&row[..]) + row.iter().map(text_bytes).sum::<usize>();
            let too_large = || Fault::new(PAST_LIMIT, "this result of the catalog is too large");
            (bytes <= MAX_RESULT_BYTES).then_some(row).ok_or_else(too_large)
        };
        Ok((rows.map(within_limit).collect::<Result<_>>()?, std::mem::take(&mut lock(&self.changes))))
    }
}

fn stored(value: &Value) -> Stored {
    let text = value.to_string();
    match value {
        Value::Null => Stored::Null,
        Value::Boolean(truth) => Stored::from(*truth),
        Value::Number(_) => {
            text.parse().map(Stored::Integer).or(text.parse().map(Stored::Real)).unwrap_or(Stored::Null)
        }
        _ => Stored::Text(text),
    }
}

fn value(stored: ValueRef<'_>, ty: Type) -> Value {
    match stored {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) if ty == BOOL => Value::Boolean(number != 0),
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => number.try_into().unwrap_or(Value::Null),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Value::Text(String::from_utf8_lossy(bytes).into_owned()),
    }
}
