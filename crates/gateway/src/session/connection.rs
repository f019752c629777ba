//! The state of one client's connection.

use std::collections::BTreeMap;
use std::rc::Rc;

use orq_engine::Noise;

use super::statement::{Portal, Statement};
use super::transaction::Transaction;
use crate::catalog::{Catalog, Identity};
use crate::clients::ClientSlot;
use crate::error::{PgError, Result};
use crate::pool::Pool;
use crate::protocol::wire::Wire;
use crate::sqlstate;

pub struct Connection<'a> {
    pub wire: &'a mut Wire,
    pub pool: &'a Pool,
    pub slot: &'a ClientSlot<'a>,
    pub identity: Identity,
    pub transaction: Transaction,
    /// The keys are names, here and for portals. The unnamed statement and portal have an empty one.
    pub statements: BTreeMap<String, Rc<Statement>>,
    pub portals: BTreeMap<String, Portal>,
    /// The catalog is made when it is first queried.
    pub catalog: Option<Catalog>,
    /// The names and values of settings, as the client was last told them.
    pub reported: Vec<(&'static str, String)>,
    /// There is nothing here if the last answer was exact.
    pub last_noise: Option<Noise>,
}

impl Connection<'_> {
    pub fn statement(&self, name: &str) -> Result<&Rc<Statement>> {
        let statement = self.statements.get(name);
        statement.ok_or_else(|| PgError::missing(sqlstate::INVALID_SQL_STATEMENT_NAME, "prepared statement", name))
    }

    pub fn portal(&mut self, name: &str) -> Result<&mut Portal> {
        self.portals.get_mut(name).ok_or_else(|| PgError::missing(sqlstate::INVALID_CURSOR_NAME, "cursor", name))
    }

    pub fn open_portal(&mut self, name: String, portal: Portal) -> Result {
        if !name.is_empty() && self.portals.contains_key(&name) {
            return Err(PgError::new(sqlstate::DUPLICATE_CURSOR, format!("the cursor \"{name}\" exists already")));
        }
        self.portals.insert(name, portal);
        Ok(())
    }

    /// Closes the portals that end with their transaction.
    pub fn close_unheld_portals(&mut self) {
        self.portals.retain(|_, portal| portal.is_held);
    }

    pub fn catalog(&mut self) -> Result<&mut Catalog> {
        let catalog = match self.catalog.take() {
            Some(catalog) => catalog,
            None => Catalog::new(self.pool, &self.identity, self.slot.all)?,
        };
        Ok(self.catalog.insert(catalog))
    }
}
