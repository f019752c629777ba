//! The calling end of a connection: TCP, then mutual TLS against the pinned certificate, then the greeting.

use std::time::Duration;

use orq_error::{Error, Result, excerpt};
use orq_net::{Certificate, Connection, Transport, connect};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::diagnosis::{describe_peer, explain_to_caller};
use super::greeting;
use crate::federation::home::Home;
use crate::federation::id::JobId;
use crate::federation::wire::Purpose;

/// The party that agents stand by for. It also takes every lock first, which puts jobs in one order at all parties.
pub const LEADER: usize = 0;

/// How long a member that stands by waits before it dials again.
pub const REDIAL: Duration = Duration::from_millis(500);

/// Reaches a party or the dealer: at its address, or through the relay if it has none.
pub async fn dial(home: &Home, peer: usize, purpose: Purpose) -> Result<Connection> {
    let federation = &home.federation;
    match timeout(federation.timeout, reach(home, peer, purpose)).await {
        Ok(outcome) => outcome,
        Err(_) => Err(federation.timed_out(format!("{} has not answered", describe_peer(home, peer)))),
    }
}

/// Reaches a worker of the party `peer`, which has this address and certificate for one run.
pub async fn dial_worker(
    home: &Home,
    peer: usize,
    name: &str,
    address: &str,
    certificate: &Certificate,
    call: JobId,
) -> Result<Connection> {
    let shown = excerpt(address);
    let unreachable = |why: String| Error::failed(format!("cannot reach {name} at {shown}: {why}"));
    let reach = async {
        let socket = TcpStream::connect(address).await.map_err(|why| unreachable(why.to_string()))?;
        let tls = connect(socket, &home.identity, certificate).await;
        let mut connection = tls.map_err(|why| unreachable(why.to_string()))?;
        greeting::say_hello(&mut connection, home, peer, Purpose::Job(call)).await?;
        Ok(connection)
    };
    let outcome = timeout(home.federation.timeout, reach).await;
    outcome.map_err(|_| home.federation.timed_out(format!("{name} at {shown} has not answered")))?
}

async fn reach(home: &Home, peer: usize, purpose: Purpose) -> Result<Connection> {
    if home.federation.members[peer].address.is_some() {
        let socket = open_socket(home, peer).await?;
        return handshake(home, socket, peer, purpose).await;
    }
    let relay = home.federation.relay();
    let socket = open_socket(home, relay).await?;
    let tunnel = handshake(home, socket, relay, Purpose::Relay).await?;
    handshake(home, tunnel, peer, purpose).await
}

async fn open_socket(home: &Home, peer: usize) -> Result<TcpStream> {
    let member = &home.federation.members[peer];
    let address = member.address.as_deref().unwrap_or_default();
    let unreachable = |why| Error::failed(format!("cannot reach {} at {address}: {why}", member.name));
    TcpStream::connect(address).await.map_err(unreachable)
}

/// Calls `peer` over a transport that leads to it.
pub async fn handshake(home: &Home, transport: impl Transport, peer: usize, purpose: Purpose) -> Result<Connection> {
    let tls = connect(transport, &home.identity, &home.federation.members[peer].certificate).await;
    let mut connection = tls.map_err(|error| explain_to_caller(home, peer, error))?;
    greeting::say_hello(&mut connection, home, peer, purpose).await?;
    Ok(connection)
}
