//! The calling end of a connection: TCP, then mutual TLS against the pinned certificate, then the greeting.

use std::time::Duration;

use orq_error::{Error, Result, excerpt};
use orq_net::{Certificate, Connection, Identity, Transport, connect};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::diagnosis::{describe_peer, explain_to_caller, explain_to_invitee};
use super::{greeting, proxy};
use crate::federation::config::{ConfigSummary, DEFAULT_TIMEOUT_SECONDS};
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

/// Reaches a worker of the party `peer`, which has this address and certificate for one run. No proxy is used.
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

/// Returns the text of a party's `federation.toml`, however that differs from this member's.
pub(crate) async fn fetch_file(home: &Home, party: usize) -> Result<String> {
    let federation = &home.federation;
    let name = federation.name(party);
    let mut connection = dial(home, party, Purpose::File).await?;
    let outcome = timeout(federation.timeout, greeting::read_file(&mut connection, home.name(), name)).await;
    outcome.map_err(|_| federation.timed_out(format!("{name} has not sent federation.toml")))?
}

/// Does what [`fetch_file`] does for the holder of a token, which knows only one party's address and certificate.
pub(crate) async fn fetch_first_file(token: &Identity, address: &str, party: &Certificate) -> Result<String> {
    let us = token.certificate().name();
    let them = party.name();
    let there = format!("{them} at {address}");
    let explain = |error| explain_to_invitee(&there, error);
    let fetch = async {
        let socket =
            proxy::connect(address).await.map_err(|why| Error::failed(format!("cannot reach {there}: {why}")))?;
        let mut connection = connect(socket, token, party).await.map_err(explain)?;
        greeting::greet(&mut connection, ConfigSummary::default(), Purpose::File, us, them, explain).await?;
        greeting::read_file(&mut connection, us, them).await
    };
    let outcome = timeout(Duration::from_secs(DEFAULT_TIMEOUT_SECONDS), fetch).await;
    outcome.map_err(|_| Error::failed(format!("{there} has not answered for {DEFAULT_TIMEOUT_SECONDS} s")))?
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
    proxy::connect(address).await.map_err(unreachable)
}

/// Calls `peer` over a transport that leads to it.
pub async fn handshake(home: &Home, transport: impl Transport, peer: usize, purpose: Purpose) -> Result<Connection> {
    let tls = connect(transport, &home.identity, &home.federation.members[peer].certificate).await;
    let mut connection = tls.map_err(|error| explain_to_caller(home, peer, error))?;
    greeting::say_hello(&mut connection, home, peer, purpose).await?;
    Ok(connection)
}
