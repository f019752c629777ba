//! The engine's sessions, which connections borrow for one query at a time.

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use orq_catalog::Schema;
use orq_engine::{Description, Session, SqlType, Table};

use crate::fault::{Fault, INTERNAL, Result};
use crate::server::lock;

/// What a gateway stands in front of.
pub struct Source {
    pub schema: Schema,
    /// It runs nothing, so statements are prepared while others run.
    pub describer: Box<dyn Session>,
    /// Each runs one query at a time.
    pub runners: Vec<Box<dyn Session>>,
}

pub struct Pool {
    pub schema: Schema,
    /// With the views and their columns.
    pub tables: Vec<Table>,
    describer: Mutex<Box<dyn Session>>,
    idle: Mutex<Vec<Box<dyn Session>>>,
    returned: Condvar,
}

/// Puts its session back when dropped.
struct Lease<'a>(&'a Pool, Option<Box<dyn Session>>);

impl Pool {
    pub fn new(Source { schema, describer, runners }: Source) -> Pool {
        let tables = describer.tables();
        Pool { schema, tables, describer: describer.into(), idle: runners.into(), returned: Condvar::new() }
    }

    pub fn describe(&self, sql: &str, types: &[Option<SqlType>]) -> Result<Description> {
        let description = lock(&self.describer).describe(sql, types)?.pop();
        description.ok_or_else(|| Fault::new(INTERNAL, "the statement has no description"))
    }

    /// `None` if all sessions stay busy for that long.
    pub fn lend<T>(&self, patience: Duration, work: impl FnOnce(&mut dyn Session) -> T) -> Option<T> {
        let waited = self.returned.wait_timeout_while(lock(&self.idle), patience, |idle| idle.is_empty());
        let mut lease = Lease(self, waited.unwrap_or_else(PoisonError::into_inner).0.pop());
        lease.1.as_mut().map(|session| work(&mut **session))
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        if let Some(session) = self.1.take() {
            lock(&self.0.idle).push(session);
            self.0.returned.notify_one();
        }
    }
}
