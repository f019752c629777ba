//! The clients that have logged in, so that one can stop another's statement. They all act as the same analyst.

use std::collections::BTreeMap;
use std::net::{Shutdown, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use orq_error::lock;
use subtle::ConstantTimeEq;

use crate::error::{PgError, Result};
use crate::sqlstate;

const MAX_CLIENTS: usize = 100;

#[derive(Default)]
pub struct Clients {
    by_id: Mutex<BTreeMap<i32, Arc<Client>>>,
    logins: AtomicU32,
}

pub struct Client {
    /// PostgreSQL's clients take this for the id of a process.
    pub id: i32,
    /// A caller that has not logged in must present this to cancel the client's statement.
    pub secret: [u8; 4],
    pub is_cancelled: AtomicBool,
    socket: TcpStream,
}

/// A client's entry among all. Dropping it removes the entry, also after a panic.
pub struct ClientSlot<'a> {
    pub all: &'a Arc<Clients>,
    pub own: Arc<Client>,
}

impl Clients {
    pub fn register(self: &Arc<Self>, secret: [u8; 4], socket: TcpStream) -> Result<ClientSlot<'_>> {
        let mut by_id = lock(&self.by_id);
        if by_id.len() >= MAX_CLIENTS {
            let message = format!("the gateway has {MAX_CLIENTS} clients already");
            return Err(PgError::fatal(sqlstate::TOO_MANY_CONNECTIONS, message));
        }
        // Ids go round, so that a late request to stop a client does not meet its successor.
        let next_id = || 1 + (self.logins.fetch_add(1, Ordering::Relaxed) % i32::MAX as u32) as i32;
        let mut id = next_id();
        while by_id.contains_key(&id) {
            id = next_id();
        }
        let own = Arc::new(Client { id, secret, is_cancelled: AtomicBool::new(false), socket });
        by_id.insert(id, own.clone());
        Ok(ClientSlot { all: self, own })
    }

    pub fn ids(&self) -> Vec<i32> {
        lock(&self.by_id).keys().copied().collect()
    }

    pub fn get(&self, id: i32) -> Option<Arc<Client>> {
        lock(&self.by_id).get(&id).cloned()
    }
}

impl Client {
    pub fn has_secret(&self, secret: &[u8]) -> bool {
        self.secret[..].ct_eq(secret).into()
    }

    pub fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
    }

    /// Closes its connection, which stops its statement too.
    pub fn disconnect(&self) {
        // The client may have gone already.
        let _ = self.socket.shutdown(Shutdown::Both);
    }
}

impl Drop for ClientSlot<'_> {
    fn drop(&mut self) {
        lock(&self.all.by_id).remove(&self.own.id);
    }
}
