//! The members of one job: its streams, how they compare what they know, and how it fails.

use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use orq_error::{Error, ErrorKind, Result, lock};
use orq_mpc::{Observer, Protocol};
use orq_net::{Mesh, Stream, StreamId};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::membership::Membership;
use crate::event::{Event, Listener};
use crate::exec::Watcher;
use crate::query::{Computed, Digest, Metrics, Peers, decode, encode};

/// The longest message that a member tells the others, apart from shares.
const MAX_MESSAGE: usize = 16 << 20;

/// These are the lanes of shard 0, which has all that is no part of a protocol. Each run of a protocol has a later shard.
const CONTROL_LANE: u32 = 0;
const SHARES_LANE: u32 = 1;
const FIRST_AGENT_LANE: u32 = 2;

pub(crate) struct NodePeers {
    membership: Arc<Membership>,
    me: usize,
    mesh: Mesh,
    job: u64,
    pub(super) listener: Listener,
    pub(super) observer: Option<Observer>,
    protocols_started: AtomicU16,
    /// This is the first failure, unless a later one tells of a cheat.
    failure: Mutex<Option<Error>>,
}

impl NodePeers {
    pub(super) fn new(membership: Arc<Membership>, mesh: Mesh, job: u64) -> NodePeers {
        NodePeers {
            membership,
            me: mesh.me(),
            mesh,
            job,
            listener: Listener::default(),
            observer: None,
            protocols_started: AtomicU16::new(0),
            failure: Mutex::new(None),
        }
    }

    pub(super) fn into_failure(self) -> Option<Error> {
        lock(&self.failure).take()
    }

    fn lane(&self, lane: u32) -> Stream {
        self.mesh.stream(StreamId { job: self.job, shard: 0, lane })
    }

    /// This stream carries owners' shares, and the shares of results.
    pub fn shares(&self) -> Stream {
        self.lane(SHARES_LANE)
    }

    /// This stream lies between the parties and one agent.
    pub fn agent(&self, agent: usize) -> Stream {
        self.lane(FIRST_AGENT_LANE.saturating_add(u32::try_from(agent).unwrap_or(u32::MAX)))
    }

    fn protocol_stream(&self) -> Result<Stream> {
        let earlier = self.protocols_started.fetch_update(SeqCst, SeqCst, |count| count.checked_add(1));
        let earlier = earlier.map_err(|_| Error::refused("the script has too many statements"))?;
        Ok(self.mesh.stream(StreamId { job: self.job, shard: earlier + 1, lane: 0 }))
    }

    pub fn send(&self, to: usize, message: &impl Serialize) -> Result {
        Ok(self.control().send(to, encode(message))?)
    }

    pub fn receive<T: DeserializeOwned>(&self, from: usize) -> Result<T> {
        self.receive_at_most(from, MAX_MESSAGE)
    }

    fn receive_at_most<T: DeserializeOwned>(&self, from: usize, bytes: usize) -> Result<T> {
        decode(&self.control().receive_at_most(from, bytes)?).ok_or_else(|| self.malformed(from))
    }

    fn malformed(&self, from: usize) -> Error {
        Error::failed(format!("{} sent a malformed message", self.membership.names[from]))
    }

    /// Gives what each member says. Those who are not parties hear it from party 0, so all must still agree on it.
    pub fn gather<T: Serialize + DeserializeOwned + Clone>(&self, own: &T) -> Result<Vec<T>> {
        let parties = self.membership.scheme.parties();
        let members = self.membership.names.len();
        for party in (0..parties).filter(|&party| party != self.me) {
            self.send(party, own)?;
        }
        if !self.membership.is_party(self.me) {
            let all: Vec<T> = self.receive_at_most(0, MAX_MESSAGE.saturating_mul(members))?;
            let is_true = all.len() == members && encode(&all[self.me]) == encode(own);
            return if is_true { Ok(all) } else { Err(self.malformed(0)) };
        }
        let mut all = Vec::new();
        for member in 0..members {
            all.push(if member == self.me { own.clone() } else { self.receive(member)? });
        }
        if self.me == 0 {
            for other in parties..members {
                self.send(other, &all)?;
            }
        }
        Ok(all)
    }

    /// Goes on only if every peer has the same facts.
    pub fn agree_on(&self, what: &str, facts: &impl Serialize) -> Result {
        self.agree(what, Digest::of(what, facts))
    }

    /// Plays the dealer's side of [`compute`](Peers::compute).
    pub fn deal(&self) -> Result {
        let counters = self.membership.scheme.deal(self.protocol_stream()?)?;
        self.send(0, &Metrics::from(counters))
    }

    /// Gives the failure that the links know of, which came before any that this member has met.
    fn earlier_failure(&self) -> Option<Error> {
        let fault = self.mesh.check(self.job).err()?;
        Some(self.naming_members(fault.into()))
    }

    fn naming_members(&self, error: Error) -> Error {
        error.naming_members(|member| self.membership.names.get(member).map_or("a member", String::as_str))
    }
}

impl Peers for NodePeers {
    fn agree(&self, what: &str, own: Digest) -> Result {
        let names = &self.membership.names;
        let peers = self.membership.peers_of(self.me);
        for &peer in &peers {
            self.send(peer, &own)?;
        }
        for peer in peers {
            if self.receive::<Digest>(peer)? != own {
                return Err(Error::invalid(format!("{} and {} differ on {what}", names[self.me], names[peer])));
            }
        }
        Ok(())
    }

    fn control(&self) -> Stream {
        self.lane(CONTROL_LANE)
    }

    fn compute<T>(&self, work: impl FnOnce(&mut dyn Protocol) -> Result<T>) -> Result<Computed<T>> {
        let scheme = self.membership.scheme;
        let mut protocol = scheme.start(self.protocol_stream()?)?;
        if let Some(observer) = &self.observer {
            protocol.observe(observer.clone());
        }
        let outcome = work(&mut *protocol);
        if let Err(error) = &outcome {
            self.failed(error);
        }
        let outcome = outcome?;
        let metrics = protocol.counters().into();
        // The dealer stops when the protocol is dropped.
        drop(protocol);
        let dealer = match scheme.dealer() {
            Some(dealer) if self.me == 0 => Some(self.receive(dealer)?),
            _ => None,
        };
        Ok(Computed { outcome, metrics, dealer })
    }
}

impl Watcher for NodePeers {
    fn progress(&self, done: f64, total: f64) {
        self.listener.tell(Event::Progress { done, total });
    }

    fn failed(&self, error: &Error) {
        let mut failure = lock(&self.failure);
        let is_first_cheat = |first: &Error| first.kind() != ErrorKind::Cheating && error.kind() == ErrorKind::Cheating;
        if failure.as_ref().is_none_or(is_first_cheat) {
            // What this member has found out for itself is no echo of another's failure.
            let earlier = self.earlier_failure().filter(|_| error.kind() == ErrorKind::Failed);
            let cause = failure.insert(earlier.unwrap_or_else(|| self.naming_members(error.clone())));
            // A party passes it on, since guests are not linked to each other.
            self.mesh.abort(self.job, &cause.to_reason(&self.membership.names[self.me]));
        }
    }
}
