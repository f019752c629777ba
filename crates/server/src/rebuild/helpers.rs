//! Reaches the other parties for a rebuild, and tells callers meanwhile why this party does not serve.

use std::sync::Arc;
use std::time::{Duration, Instant};

use orq_engine::federation::home::Home;
use orq_engine::federation::id::{Id, JobId};
use orq_engine::federation::link::{Channel, IncomingCall, Lane, REDIAL, accept_call, answer, dial, handshake};
use orq_engine::federation::wire::{Envelope, Purpose, Reply, Request};
use orq_error::{Error, Result};
use orq_net::Connection;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Handle, Runtime};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::messages::{Report, Step};
use crate::listener;
use crate::settings::Settings;
use crate::state::rendezvous::Rendezvous;
use crate::store::Manifest;

/// The other parties may be starting too, and get this long.
const PATIENCE: Duration = Duration::from_secs(120);
/// The standby call of the party without an address waits under this ticket.
const STANDBY: JobId = JobId::ZERO;

pub(super) struct Helper {
    pub party: usize,
    pub name: String,
    pub channel: Channel,
    pub report: Report,
    /// The committed manifest comes first.
    pub manifests: Vec<Manifest>,
    _reception: Arc<Reception>,
}

/// This party's port is open for as long as this lives.
struct Reception {
    runtime: Handle,
    listening: Option<JoinHandle<()>>,
}

/// Returns once each other party has taken the request, and has sent its report.
pub(super) fn connect(home: &Home, settings: &Settings, runtime: &Runtime, nonce: Id) -> Result<Vec<Helper>> {
    let home = Arc::new(Home::open(&home.path)?);
    let federation = &home.federation;
    let rendezvous: Arc<Rendezvous> = Arc::default();
    let mut listening = None;
    if let Some(address) = &home.member().address {
        let port = runtime.block_on(listener::bind(settings.listen.as_ref().unwrap_or(address)))?;
        listening = Some(runtime.spawn(listen(home.clone(), rendezvous.clone(), port)));
    }
    let reception = Arc::new(Reception { runtime: runtime.handle().clone(), listening });

    // Without replicated shares the operator should hear at once that rows are lost.
    let deadline = Instant::now() + if federation.scheme.is_replicated() { PATIENCE } else { Duration::ZERO };
    let mut channels = Vec::new();
    for party in (0..federation.scheme.parties()).filter(|&party| party != home.me) {
        let connection = runtime.block_on(reach_by(&home, &rendezvous, party, deadline))?;
        channels.push((party, Channel::new(&home, party, connection, runtime.handle(), None)));
    }
    let greet = |(party, channel)| Helper::greet(&home, party, channel, nonce, reception.clone());
    channels.into_iter().map(greet).collect()
}

/// Returns once every helper has taken a step that is answered by `()`.
pub(super) fn tell_all(helpers: &[Helper], step: &Step) -> Result {
    for helper in helpers {
        helper.channel.send(Lane::Requests, step)?;
    }
    for helper in helpers {
        helper.channel.receive::<()>(Lane::ResultShare)?;
    }
    Ok(())
}

impl Helper {
    fn greet(home: &Home, party: usize, channel: Channel, nonce: Id, reception: Arc<Reception>) -> Result<Helper> {
        let name = home.federation.name(party).to_owned();
        channel.send(Lane::Requests, &Envelope { nonce, request: Request::Rebuild })?;
        match channel.receive(Lane::Replies)? {
            Reply::Ready => {}
            Reply::Failed(error) => return Err(error.told_by(&name)),
            _ => return Err(Error::failed(format!("{name} sent a reply out of turn"))),
        }
        let report: Report = channel.receive(Lane::ResultShare)?;
        if report.fingerprint != home.federation.fingerprint() {
            let differs = Error::failed(format!("{} and {name} have different copies of federation.toml", home.name()));
            return Err(differs.with_help("a rebuild needs the very file that the other parties have"));
        }
        let mut helper = Helper { party, name, channel, report, manifests: Vec::new(), _reception: reception };
        for json in std::mem::take(&mut helper.report.manifests) {
            helper.manifests.push(serde_json::from_str(&json).map_err(|_| helper.malformed("manifest"))?);
        }
        if helper.manifests.is_empty() {
            return Err(helper.malformed("manifest"));
        }
        Ok(helper)
    }

    /// Receives the next batch of its log.
    pub(super) fn receive_lines(&self) -> Result<Vec<u8>> {
        let lines = self.channel.receive_bytes(Lane::ResultShare)?;
        if lines.last().is_some_and(|&last| last != b'\n') { Err(self.malformed("audit log")) } else { Ok(lines) }
    }

    pub(super) fn malformed(&self, what: &str) -> Error {
        Error::failed(format!("{} sent a malformed {what}", self.name))
    }
}

impl Drop for Reception {
    fn drop(&mut self) {
        // The port must be free before the party opens it again to serve.
        if let Some(listening) = self.listening.take() {
            listening.abort();
            _ = self.runtime.block_on(listening);
        }
    }
}

async fn reach_by(home: &Arc<Home>, rendezvous: &Rendezvous, party: usize, deadline: Instant) -> Result<Connection> {
    let mut last_error = None;
    loop {
        let error = match reach(home, rendezvous, party).await {
            Ok(connection) => return Ok(connection),
            Err(error) if Instant::now() >= deadline => return Err(error),
            Err(error) => error,
        };
        if last_error.as_ref() != Some(&error) {
            tracing::warn!(%error, "a rebuild needs all other parties; dialling again");
        }
        last_error = Some(error);
        sleep(REDIAL).await;
    }
}

/// If this party is the relay, it has the party without an address call back, as it would for any caller.
async fn reach(home: &Arc<Home>, rendezvous: &Rendezvous, party: usize) -> Result<Connection> {
    let federation = &home.federation;
    if federation.members[party].address.is_some() || federation.relay() != home.me {
        return dial(home, party, Purpose::Request).await;
    }
    let call_back = async {
        let standby = Channel::new(home, party, rendezvous.take(party, STANDBY).await, &Handle::current(), None);
        let ticket = JobId::random();
        standby.send(Lane::Replies, &ticket)?;
        handshake(home, rendezvous.take(party, ticket).await, party, Purpose::Request).await
    };
    let absent = format!("{}, which only dials out, has not called {}", federation.name(party), home.name());
    timeout(federation.timeout, call_back).await.map_err(|_| federation.timed_out(absent))?
}

async fn listen(home: Arc<Home>, rendezvous: Arc<Rendezvous>, port: TcpListener) {
    // Waiting calls end with this task, so that the party without an address dials again at once.
    let (listening, _) = watch::channel(());
    let take_until_closed = |socket, _| {
        let call = take_call(home.clone(), rendezvous.clone(), socket);
        let mut closed = listening.subscribe();
        async move {
            tokio::select! {
                () = call => {}
                _ = closed.changed() => {}
            }
        }
    };
    listener::listen(&port, take_until_closed, |_| {}).await;
}

async fn take_call(home: Arc<Home>, rendezvous: Arc<Rendezvous>, socket: TcpStream) {
    let federation = &home.federation;
    let Ok(Ok(call)) = timeout(federation.timeout, accept_call(&home, socket, &[], &[])).await else { return };
    let IncomingCall { member, purpose, mut connection, .. } = call;
    let only_dials = member < federation.scheme.parties() && federation.members[member].address.is_none();
    let ticket = match purpose {
        Purpose::Standby if only_dials => STANDBY,
        Purpose::Callback(ticket) if only_dials => ticket,
        _ => {
            _ = answer(&mut connection, Err(Error::failed(format!("{} is rebuilding its store", home.name())))).await;
            return;
        }
    };
    if answer(&mut connection, Ok(())).await.is_ok() {
        rendezvous.offer(member, ticket, connection, federation.timeout).await;
    }
}
