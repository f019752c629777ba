//! The engine's sessions, which connections borrow for one query at a time.

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use orq_catalog::Schema;
use orq_engine::{Description, Session, SqlType, Table};
use orq_error::lock;

use crate::error::{PgError, Result};
use crate::sqlstate;

/// What a gateway stands in front of.
pub struct Backend {
    pub schema: Schema,
    /// This session runs nothing, so statements can be prepared while others run.
    pub describer: Box<dyn Session>,
    /// Each of these sessions runs one query at a time.
    pub runners: Vec<Box<dyn Session>>,
}

pub struct Pool {
    pub schema: Schema,
    /// The tables and then the views, each with its columns.
    pub tables: Vec<Table>,
    describer: Mutex<Box<dyn Session>>,
    idle: Mutex<Vec<Box<dyn Session>>>,
    returned: Condvar,
}

/// A borrowed session, which goes back to its pool when this is dropped.
struct Lease<'a> {
    pool: &'a Pool,
    session: Option<Box<dyn Session>>,
}

impl Pool {
    pub fn new(backend: Backend) -> Pool {
        Pool {
            schema: backend.schema,
            tables: backend.describer.tables(),
            describer: Mutex::new(backend.describer),
            idle: Mutex::new(backend.runners),
            returned: Condvar::new(),
        }
    }

    pub fn describe(&self, sql: &str, types: &[Option<SqlType>]) -> Result<Description> {
        let description = lock(&self.describer).describe(sql, types)?.pop();
        description.ok_or_else(|| PgError::new(sqlstate::INTERNAL_ERROR, "the statement has no description"))
    }

    /// Runs `work` on an idle session. Returns `None` if all sessions stay busy for `timeout`.
    pub fn lend<T>(&self, timeout: Duration, work: impl FnOnce(&mut dyn Session) -> T) -> Option<T> {
        let mut lease = Lease { pool: self, session: self.take_idle(timeout) };
        let session = lease.session.as_mut()?;
        Some(work(&mut **session))
    }

    fn take_idle(&self, timeout: Duration) -> Option<Box<dyn Session>> {
        let waited = self.returned.wait_timeout_while(lock(&self.idle), timeout, |idle| idle.is_empty());
        let (mut idle, _) = waited.unwrap_or_else(PoisonError::into_inner);
        idle.pop()
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        if let Some(session) = self.session.take() {
            lock(&self.pool.idle).push(session);
            self.pool.returned.notify_one();
        }
    }
}
