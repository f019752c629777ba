//! One connection's catalog, as an SQLite database in memory.

use std::sync::{Arc, Mutex};

use orq_catalog::{Value, parse_sql, with_deep_stack};
use orq_error::lock;
use rusqlite::{Connection, InterruptHandle};
use sqlparser::ast::Statement;

use super::fill::{self, Identity};
use super::natives::{self, SetConfigCall};
use super::storage::{CREATE_TABLES, from_sqlite, to_sqlite};
use super::translate::{Relation, Translator};
use crate::clients::Clients;
use crate::error::{PgError, Result};
use crate::pool::Pool;
use crate::protocol::decode::text_bytes;
use crate::protocol::types::{Field, Type};
use crate::settings::Settings;
use crate::sqlstate;

/// A query can join series to any size, so its result and SQLite's own memory are bounded, and nothing spills to disk.
const MAX_RESULT_BYTES: usize = 32 << 20;
const LIMITS: &str = "PRAGMA temp_store = MEMORY; PRAGMA hard_heap_limit = 1073741824";

pub struct Catalog {
    database: Connection,
    clients: Arc<Clients>,
    /// The native function `set_config` adds to this while a query runs.
    set_config_calls: Arc<Mutex<Vec<SetConfigCall>>>,
}

pub struct CatalogAnswer {
    pub rows: Vec<Vec<Value>>,
    /// The connection must still apply these.
    pub set_config_calls: Vec<SetConfigCall>,
}

impl Catalog {
    pub fn new(pool: &Pool, identity: &Identity, clients: &Arc<Clients>) -> Result<Catalog> {
        let mut database = Connection::open_in_memory()?;
        let set_config_calls = Arc::default();
        natives::register(&database, Arc::clone(&set_config_calls))?;
        natives::register_signals(&database, clients)?;
        database.execute_batch(LIMITS)?;
        database.execute_batch(CREATE_TABLES)?;
        with_deep_stack(|| fill::all(&mut database, &pool.schema, &pool.tables, identity))?;
        Ok(Catalog { database, clients: Arc::clone(clients), set_config_calls })
    }

    /// Translates a query into SQLite's SQL, and completes the types of its `parameters`.
    pub fn translate(&mut self, sql: &str, parameters: &mut Vec<Type>) -> Result<Relation> {
        let database = &mut self.database;
        with_deep_stack(move || {
            let statements = parse_sql(sql)?;
            let [Statement::Query(query)] = &statements[..] else {
                return Err(PgError::new(sqlstate::READ_ONLY_SQL_TRANSACTION, "the catalog can only be read"));
            };
            let relation = Translator::new(database, parameters).outermost_query(query)?;
            // What SQLite will not accept is reported now, and not when the statement runs.
            database.prepare(&relation.sql)?;
            Ok(relation)
        })
    }

    pub fn interrupt_handle(&self) -> InterruptHandle {
        self.database.get_interrupt_handle()
    }

    /// Runs a query that [`Catalog::translate`] gave.
    pub fn run(&mut self, sql: &str, values: &[Value], fields: &[Field], settings: &Settings) -> Result<CatalogAnswer> {
        lock(&self.set_config_calls).clear();
        self.database.execute("DELETE FROM pg_settings", [])?;
        for setting in settings.all() {
            self.database.prepare_cached("INSERT INTO pg_settings (name, setting) VALUES (?, ?)")?.execute(setting)?;
        }
        self.database.execute("DELETE FROM pg_stat_activity", [])?;
        for id in self.clients.ids() {
            self.database.prepare_cached("INSERT INTO pg_stat_activity (pid) VALUES (?)")?.execute([id])?;
        }
        let mut statement = self.database.prepare(sql)?;
        let used = values.iter().take(statement.parameter_count()).map(to_sqlite);
        let mut cursor = statement.query(rusqlite::params_from_iter(used))?;
        let mut rows = Vec::new();
        let mut bytes = 0;
        while let Some(stored) = cursor.next()? {
            let mut row = Vec::with_capacity(fields.len());
            for (index, field) in fields.iter().enumerate() {
                row.push(from_sqlite(stored.get_ref(index)?, field.ty));
            }
            bytes += size_of_val(&row[..]) + row.iter().map(text_bytes).sum::<usize>();
            if bytes > MAX_RESULT_BYTES {
                return Err(PgError::new(sqlstate::PROGRAM_LIMIT_EXCEEDED, "this result of the catalog is too large"));
            }
            rows.push(row);
        }
        Ok(CatalogAnswer { rows, set_config_calls: std::mem::take(&mut lock(&self.set_config_calls)) })
    }
}
