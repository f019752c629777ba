//! The listener, and the state that its connections share.

use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use orq_engine::{Error, ErrorKind};
use pgwire::api::auth::Password;

use crate::clients::Clients;
use crate::endpoint::Endpoint;
use crate::error::{PgError, Result};
use crate::logins::{LoginSlot, Logins};
use crate::pool::{Backend, Pool};
use crate::protocol::login::{self, Caller};
use crate::protocol::tls::Certificate;
use crate::protocol::wire::Wire;
use crate::{session, sqlstate, thread};

/// A server for PostgreSQL's clients.
pub struct Gateway {
    listener: TcpListener,
    shared: Arc<Shared>,
}

struct Shared {
    pool: Pool,
    password: Password,
    certificate: Option<Certificate>,
    clients: Arc<Clients>,
}

impl Gateway {
    pub fn bind(endpoint: Endpoint, password: &str, backend: Backend) -> orq_engine::Result<Gateway> {
        let Endpoint { address, certificate } = endpoint;
        let failed = |why: io::Error| Error::new(ErrorKind::Failed, format!("cannot listen on {address}: {why}"));
        let pool = Pool::new(backend);
        let password = login::salted(password).map_err(failed)?;
        let listener = TcpListener::bind(address).map_err(failed)?;
        Ok(Gateway { listener, shared: Arc::new(Shared { pool, password, certificate, clients: Arc::default() }) })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Returns only if a party is caught cheating: clients retry by themselves, and that must not be retried.
    pub fn serve(self) -> Error {
        let (alarm, alarms) = mpsc::channel();
        std::thread::spawn(move || self.accept_connections(&alarm));
        alarms.recv().unwrap_or_else(|_| Error::new(ErrorKind::Failed, "the gateway's listener has stopped"))
    }

    /// Gives each connection a thread, which reports to `alarm` if a party cheats.
    fn accept_connections(&self, alarm: &mpsc::Sender<Error>) {
        let mut logins = Logins::default();
        for stream in self.listener.incoming() {
            let Ok(stream) = stream else {
                // Most likely there is no file descriptor left.
                std::thread::sleep(Duration::from_millis(100));
                continue;
            };
            let Ok(login) = logins.admit(&stream) else { continue };
            let shared = self.shared.clone();
            let alarm = alarm.clone();
            // If no thread can be started, the connection is closed.
            let _ = thread::builder().spawn(move || {
                if let Some(cheating) = shared.handle(stream, login) {
                    let _ = alarm.send(cheating);
                }
            });
        }
    }
}

impl Shared {
    /// Serves one connection to its end. Returns the error if a party has cheated.
    fn handle(&self, stream: TcpStream, login: LoginSlot) -> Option<Error> {
        let mut wire = Wire::new(stream);
        let Err(error) = self.log_in_and_serve(&mut wire, login) else { return None };
        // The caller may have gone.
        let _ = wire.error(&PgError::fatal(error.code, &error.message));
        (error.code == sqlstate::CHEATING).then(|| Error::new(ErrorKind::Cheating, error.message))
    }

    fn log_in_and_serve(&self, wire: &mut Wire, login: LoginSlot) -> Result {
        let caller = login::authenticate(wire, &self.password, self.certificate.as_ref())?;
        drop(login);
        match caller {
            Caller::Canceller(request) => {
                if let Some(client) = self.clients.get(request.pid)
                    && client.has_secret(&request.secret_key.to_bytes())
                {
                    client.cancel();
                }
            }
            Caller::Client(parameters) => {
                let slot = self.clients.register(login::random()?, wire.socket()?)?;
                session::serve(wire, &self.pool, &slot, &parameters)?;
            }
        }
        Ok(())
    }
}
