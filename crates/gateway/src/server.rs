//! The listener, and what its connections share.

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;

use orq_engine::{Error, ErrorKind};
use pgwire::api::auth::Password;
use pgwire::messages::cancel::CancelRequest;
use subtle::ConstantTimeEq;

use crate::connection;
use crate::fault::{CHEATING, Fault, Result};
use crate::login::{self, Caller};
use crate::pool::{Pool, Source};
use crate::wire::Wire;

const MAX_CLIENTS: usize = 100;
/// With those that have not logged in, so that there is room to cancel.
const MAX_CALLERS: usize = 300;
const STACK_BYTES: usize = 8 << 20;

/// A server for PostgreSQL's clients on this machine.
pub struct Gateway {
    listener: TcpListener,
    shared: Arc<Shared>,
}

struct Shared {
    pool: Pool,
    password: Password,
    clients: Mutex<BTreeMap<i32, Arc<Ticket>>>,
}

/// What another caller must show to cancel a client's statement.
pub struct Ticket {
    pub id: i32,
    pub secret: [u8; 4],
    pub is_cancelled: AtomicBool,
}

/// Gives a client's place back, also after a panic.
struct Seat<'a>(&'a Shared, Arc<Ticket>);

impl Gateway {
    /// Listens on 127.0.0.1. Port 0 is any free one.
    pub fn bind(port: u16, password: &str, source: Source) -> orq_engine::Result<Gateway> {
        let failed = |why: io::Error| Error::new(ErrorKind::Failed, format!("cannot listen on port {port}: {why}"));
        let pool = Pool::new(source);
        let password = login::salted(password).map_err(failed)?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(failed)?;
        Ok(Gateway { listener, shared: Arc::new(Shared { pool, password, clients: Mutex::default() }) })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Returns only if a party is caught cheating: clients retry by themselves, and that must not be retried.
    pub fn serve(self) -> Error {
        let (alarm, alarms) = mpsc::channel();
        std::thread::spawn(move || {
            for stream in self.listener.incoming() {
                match stream {
                    Ok(_) if Arc::strong_count(&self.shared) > MAX_CALLERS => {}
                    Ok(stream) => {
                        let shared = self.shared.clone();
                        let alarm = alarm.clone();
                        // Without a thread, the caller is hung up on.
                        drop(thread().spawn(move || shared.attend(stream).map(|cheat| alarm.send(cheat))));
                    }
                    // Most likely there is no file descriptor left.
                    Err(_) => std::thread::sleep(Duration::from_millis(100)),
                }
            }
        });
        alarms.recv().unwrap_or_else(|_| Error::new(ErrorKind::Failed, "the gateway's listener has stopped"))
    }
}

impl Shared {
    /// Gives the error if a party has cheated.
    fn attend(&self, stream: TcpStream) -> Option<Error> {
        let mut wire = Wire::new(stream);
        let fault = self.converse(&mut wire).err()?;
        // The caller may have gone.
        let _ = wire.error(&Fault::fatal(fault.code, &fault.message));
        (fault.code == CHEATING).then(|| Error::new(ErrorKind::Cheating, fault.message))
    }

    fn converse(&self, wire: &mut Wire) -> Result {
        match login::greet(wire, &self.password)? {
            Caller::Canceller(request) => self.cancel(&request),
            Caller::Client(parameters) => {
                let seat = self.seat()?;
                connection::serve(wire, &self.pool, &seat.1, &parameters)?;
            }
        }
        Ok(())
    }

    fn seat(&self) -> Result<Seat<'_>> {
        let mut clients = lock(&self.clients);
        let id = (1..=MAX_CLIENTS as i32).find(|id| !clients.contains_key(id));
        let id = id.ok_or_else(|| Fault::fatal("53300", format!("the gateway has {MAX_CLIENTS} clients already")))?;
        let ticket = Arc::new(Ticket { id, secret: login::random()?, is_cancelled: AtomicBool::new(false) });
        clients.insert(id, ticket.clone());
        Ok(Seat(self, ticket))
    }

    fn cancel(&self, request: &CancelRequest) {
        let is_shown = |ticket: &&Arc<Ticket>| ticket.secret[..].ct_eq(&request.secret_key.to_bytes()).into();
        if let Some(ticket) = lock(&self.clients).get(&request.pid).filter(is_shown) {
            ticket.is_cancelled.store(true, Ordering::Relaxed);
        }
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        lock(&self.0.clients).remove(&self.1.id);
    }
}

/// With the stack of a main thread.
pub fn thread() -> std::thread::Builder {
    std::thread::Builder::new().stack_size(STACK_BYTES)
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
