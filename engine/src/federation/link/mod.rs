//! From a socket to a connection between two members who run the same release on the same terms.

mod channel;
mod greeting;
mod lines;

use std::time::Duration;

use orq_net::{Certificate, Connection, HandshakeError, Transport, accept, connect};
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Runtime};
use tokio::time::timeout;

pub use channel::{Channel, Lane};
pub use greeting::answer;
pub use lines::Lines;

use super::config::FILE_NAME;
use super::home::Home;
use super::units;
use super::wire::{Hello, Purpose};
use orq_error::{Error, Result};

/// How often a thread that waits for something else looks whether its job has been stopped.
pub const POLL: Duration = Duration::from_millis(50);

/// Moves bytes and keeps time. All other work has threads of its own.
pub fn runtime() -> Result<Runtime> {
    let runtime = Builder::new_multi_thread().worker_threads(1).thread_name("orq-net").enable_all().build();
    runtime.map_err(|why| Error::failed(format!("cannot start the network's thread: {why}")))
}

/// Reaches a party or the dealer: at its address, or through the relay if it has none.
pub async fn dial(home: &Home, peer: usize, purpose: Purpose) -> Result<Connection> {
    let federation = &home.federation;
    let socket = async |peer: usize| {
        let address = federation.members[peer].address.as_deref().unwrap_or_default();
        let unreachable = |why| Error::failed(format!("cannot reach {} at {address}: {why}", federation.name(peer)));
        TcpStream::connect(address).await.map_err(unreachable)
    };
    let reach = async {
        if federation.members[peer].address.is_some() {
            return call(home, socket(peer).await?, peer, purpose).await;
        }
        let relay = federation.relay();
        call(home, call(home, socket(relay).await?, relay, Purpose::Relay).await?, peer, purpose).await
    };
    let silent = |_| federation.timed_out(format!("{} has not answered", described(home, peer)));
    timeout(federation.timeout, reach).await.map_err(silent)?
}

async fn call(home: &Home, transport: impl Transport, peer: usize, purpose: Purpose) -> Result<Connection> {
    let handshake = connect(transport, &home.identity, &home.federation.members[peer].certificate).await;
    let mut connection = handshake.map_err(|error| callers_view(home, peer, error))?;
    greeting::call(&mut connection, home, peer, purpose).await.map(|()| connection)
}

/// A member, or someone whom it has made its deputy.
pub struct Caller {
    pub member: usize,
    /// A place among the deputies.
    pub deputy: Option<usize>,
}

/// Finds out who is calling, and why. The caller then waits for an [`answer`]. Each deputy comes with its member.
pub async fn receive(
    home: &Home,
    transport: impl Transport,
    deputies: &[(usize, &Certificate)],
) -> Result<(Caller, Purpose, Connection)> {
    let members = &home.federation.members;
    let known = members.iter().map(|member| &member.certificate).chain(deputies.iter().map(|(_, it)| *it));
    let pinned: Vec<Certificate> = known.cloned().collect();
    let handshake = accept(transport, &home.identity, &pinned).await;
    let (place, mut connection) = handshake.map_err(|error| answerers_view(home, error))?;
    let deputy = place.checked_sub(members.len());
    let caller = Caller { member: deputy.map_or(place, |deputy| deputies[deputy].0), deputy };
    let us = home.name();
    let them = &members[caller.member].name;
    let hello = greeting::hear(&mut connection, us, them).await.and_then(|Hello { terms, purpose }| {
        let is_between_servers =
            !matches!(purpose, Purpose::Request | Purpose::Relay | Purpose::Agent | Purpose::Attend(_));
        home.terms.difference(&terms, us, them, is_between_servers).map_or(Ok(purpose), |it| Err(Error::failed(it)))
    });
    if let Err(error) = &hello {
        _ = answer(&mut connection, Err(error.clone())).await;
    }
    Ok((caller, hello?, connection))
}

fn described(home: &Home, peer: usize) -> String {
    let federation = &home.federation;
    let name = home.federation.name(peer);
    match &federation.members[peer].address {
        Some(address) => format!("{name} at {address}"),
        None => format!("{name} (through {})", federation.name(federation.relay())),
    }
}

fn callers_view(home: &Home, peer: usize, error: HandshakeError) -> Error {
    let me = home.name();
    let name = home.federation.name(peer);
    let there = described(home, peer);
    let holder = |shown: &Certificate| home.federation.members.iter().find(|member| member.certificate == *shown);
    Error::failed(match error {
        HandshakeError::Unknown(shown) => match (shown.as_ref().and_then(holder), shown.as_ref()) {
            (Some(other), _) => {
                format!("{there} shows the certificate of {}: have two addresses been swapped?", other.name)
            }
            (None, shown) => format!(
                "{there} shows a certificate{} that the {FILE_NAME} of {me} does not list: it has a new one, or belongs \
                 to another federation",
                shown.map(|shown| format!(" for \"{}\"", shown.name())).unwrap_or_default()
            ),
        },
        HandshakeError::Expired(shown) => {
            format!("the certificate of {name} expired on {}", units::date(shown.expires()))
        }
        HandshakeError::WithoutKey(_) => format!("{there} shows the right certificate, but does not hold its key"),
        HandshakeError::WeAreUnknown if *home.identity.certificate() != home.member().certificate => {
            format!("{name} takes no blocks of this upload, which has ended")
        }
        HandshakeError::WeAreUnknown => {
            format!("{name} does not know the certificate of {me}: its {FILE_NAME} lists none for {me}, or another")
        }
        HandshakeError::WeAreExpired => format!("by the clock of {name}, the certificate of {me} has expired"),
        HandshakeError::NotTls(why) => format!("what answers for {there} is no orq-sql party: {why}"),
        HandshakeError::Broken(why) => format!("cannot reach {there}: {why}"),
    })
}

fn answerers_view(home: &Home, error: HandshakeError) -> Error {
    let me = home.name();
    Error::failed(match error {
        HandshakeError::Unknown(Some(shown)) if home.federation.member(shown.name()).is_some() => {
            format!("a caller shows a certificate for {} that is not the one in {FILE_NAME}", shown.name())
        }
        HandshakeError::Unknown(Some(shown)) => {
            format!("a caller shows a certificate for \"{}\", whom {FILE_NAME} does not list", shown.name())
        }
        HandshakeError::Expired(shown) => {
            format!("the certificate of {} expired on {}", shown.name(), units::date(shown.expires()))
        }
        HandshakeError::WithoutKey(shown) => {
            format!("a caller shows the certificate of {}, but does not hold its key", shown.name())
        }
        HandshakeError::WeAreUnknown => format!("a caller's {FILE_NAME} has another certificate for {me}"),
        HandshakeError::WeAreExpired => format!("a caller says that the certificate of {me} has expired"),
        other => other.to_string(),
    })
}
