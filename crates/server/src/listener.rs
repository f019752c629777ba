//! Answers calls, so that neither strangers nor one member can crowd the others out.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use orq_engine::federation::config::Role;
use orq_engine::federation::link::{self, Channel, POLL, answer};
use orq_engine::federation::wire::Purpose;
use orq_error::{Error, Result, lock};
use orq_net::{Connection, Transport};
use tokio::net::TcpListener;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use crate::blocks::Staging;
use crate::server::Node;
use crate::{peers, relay, session};

/// Callers who have not yet proved who they are. One more displaces the oldest from the busiest address.
const HANDSHAKES: usize = 256;
pub(crate) const CONNECTIONS_PER_MEMBER: usize = 160;
/// Failed calls are logged at most this many times in this long, since a stranger can make them at will.
const LOG_BUDGET: (u32, Duration) = (20, Duration::from_secs(10));

pub(crate) struct Reception {
    node: Arc<Node>,
    /// For each member: its own calls, and those that it makes as a party.
    quotas: Vec<[Arc<Semaphore>; 2]>,
    logged: Mutex<(u32, Instant)>,
}

pub(crate) async fn bind(address: &str) -> Result<TcpListener> {
    TcpListener::bind(address).await.map_err(|why| {
        let hint = match why.kind() {
            std::io::ErrorKind::AddrInUse => "",
            _ => "\n  help: if the others reach this machine at an address that is not its own, pass --listen 0.0.0.0:PORT",
        };
        Error::failed(format!("cannot listen on {address}: {why}{hint}"))
    })
}

pub(crate) async fn listen(node: Arc<Node>, listener: TcpListener) {
    let reception = Reception::new(node);
    let mut handshakes: Vec<(IpAddr, JoinHandle<()>)> = Vec::new();
    loop {
        let (socket, from) = match listener.accept().await {
            Ok(call) => call,
            Err(why) => {
                reception.log("", &Error::failed(format!("cannot accept a call: {why}")));
                sleep(POLL).await;
                continue;
            }
        };
        handshakes.retain(|(_, task)| !task.is_finished());
        if handshakes.len() >= HANDSHAKES {
            let mut counts: HashMap<IpAddr, usize> = HashMap::new();
            for (address, _) in handshakes.iter() {
                *counts.entry(*address).or_default() += 1;
            }
            let oldest = (0..handshakes.len()).rev().max_by_key(|&place| counts[&handshakes[place].0]);
            handshakes.remove(oldest.unwrap_or(0)).1.abort();
        }
        handshakes.push((from.ip(), tokio::spawn(reception.clone().greet(socket, from.to_string()))));
    }
}

impl Reception {
    pub(crate) fn new(node: Arc<Node>) -> Arc<Reception> {
        let quota = |_| [(); 2].map(|()| Arc::new(Semaphore::new(CONNECTIONS_PER_MEMBER)));
        let quotas = node.home.federation.members.iter().map(quota).collect();
        Arc::new(Reception { node, quotas, logged: Mutex::new((0, Instant::now())) })
    }

    /// Returns once the caller is known. Another task then serves it.
    pub(crate) async fn greet(self: Arc<Self>, transport: impl Transport, from: String) {
        let home = &self.node.home;
        let federation = &self.node.home.federation;
        let stagings = lock(&self.node.stagings).clone();
        let deputies = Vec::from_iter(stagings.iter().map(|staging| (staging.owner, &staging.certificate)));
        match timeout(federation.timeout, link::receive(home, transport, &deputies)).await {
            Ok(Ok((caller, purpose, connection))) => {
                let caller = (caller.member, caller.deputy.map(|deputy| stagings[deputy].clone()));
                tokio::spawn(async move {
                    self.serve(caller, purpose, connection).await.inspect_err(|error| self.log(&from, error))
                });
            }
            Ok(Err(error)) => self.log(&from, &error),
            Err(_) => self.log(&from, &federation.timed_out("a caller has not said who it is")),
        }
    }

    /// A deputy calls in the name of its member, for one upload.
    async fn serve(
        &self,
        (caller, deputy_for): (usize, Option<Arc<Staging>>),
        purpose: Purpose,
        mut connection: Connection,
    ) -> Result {
        let node = self.node.clone();
        let patience = self.node.home.federation.timeout;
        let permit = self.admit(caller, deputy_for.is_some(), purpose);
        if let (Ok(_), Purpose::Relay) = (&permit, purpose) {
            return relay::pass_on(&node, connection).await;
        }
        answer(&mut connection, permit.as_ref().map(drop).map_err(Error::clone)).await?;
        let permit = Arc::new(permit?);
        match purpose {
            Purpose::Request => {
                let channel = Channel::new(&node.home, (caller, connection), &node.runtime, Some(permit));
                spawn(move || session::serve(&node, caller, deputy_for.as_deref(), channel))?;
            }
            Purpose::Standby => {
                tracing::info!(party = node.home.federation.name(caller), "passing callers on to a party");
                *lock(&node.standby) =
                    Some(Channel::new(&node.home, (caller, connection), &node.runtime, Some(permit)));
            }
            Purpose::Agent => {
                let line = Channel::new(&node.home, (caller, connection), &node.runtime, Some(permit));
                lock(&node.agents).insert(node.home.federation.name(caller).into(), line);
            }
            Purpose::Job(job) | Purpose::Callback(job) | Purpose::Attend(job) => {
                if node.party.is_none() && caller == peers::LEADER {
                    let node = node.clone();
                    spawn(move || peers::deal(&node, job))?;
                }
                node.rendezvous.offer((caller, job), connection, patience).await;
            }
            Purpose::Relay => {}
        }
        Ok(())
    }

    fn admit(&self, caller: usize, is_deputy: bool, purpose: Purpose) -> Result<OwnedSemaphorePermit> {
        let home = &self.node.home;
        let federation = &self.node.home.federation;
        let member = &federation.members[caller];
        let me = home.name();
        let is_relay = home.me == federation.relay();
        let (allowed, as_party) = match purpose {
            _ if is_deputy && !matches!(purpose, Purpose::Request | Purpose::Relay) => (false, false),
            Purpose::Agent if lock(&self.node.agents).get(&member.name).is_some_and(|line| line.check().is_ok()) => {
                return Err(Error::failed(format!("another agent of {} is running", member.name)));
            }
            Purpose::Agent => (home.me == peers::LEADER, false),
            Purpose::Request | Purpose::Attend(_) => (self.node.party.is_some(), false),
            Purpose::Relay => (is_relay, false),
            Purpose::Job(_) => (member.has(Role::Party), true),
            Purpose::Standby | Purpose::Callback(_) => {
                (is_relay && member.has(Role::Party) && member.address.is_none(), true)
            }
        };
        if !allowed {
            return Err(Error::refused(format!("the roles of {} and {me} do not allow that call", member.name)));
        }
        self.quotas[caller][usize::from(as_party)].clone().try_acquire_owned().map_err(|_| {
            let name = &member.name;
            Error::refused(format!("{name} has {CONNECTIONS_PER_MEMBER} connections to {me}, which is the limit"))
        })
    }

    fn log(&self, from: &str, error: &Error) {
        let (count, since) = &mut *lock(&self.logged);
        if since.elapsed() > LOG_BUDGET.1 {
            *count = 0;
            *since = Instant::now();
        }
        *count = count.saturating_add(1);
        if *count <= LOG_BUDGET.0 {
            tracing::warn!(from, %error, muting = (*count == LOG_BUDGET.0).then_some(true), "call refused");
        }
    }
}

fn spawn(work: impl FnOnce() + Send + 'static) -> Result {
    let spawned = std::thread::Builder::new().spawn(work);
    spawned.map(drop).map_err(|why| Error::failed(format!("cannot start a thread: {why}")))
}
