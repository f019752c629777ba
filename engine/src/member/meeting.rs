//! One job of all members: how they compare what they know, and how it ends.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Mutex, OnceLock};

use orq_catalog::escape_controls;
use orq_net::{NetError, Stream, StreamId};
use orq_runtime::Watcher;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::link::Wires;
use crate::options::Listener;
use crate::{Canceller, Error, ErrorKind, Event, Result, Scheme, lock};

/// Of what one member tells the others, apart from shares.
const MAX_MESSAGE: usize = 16 << 20;

/// An abort's reason starts with the place of its kind here.
const KINDS: [ErrorKind; 5] =
    [ErrorKind::Failed, ErrorKind::Invalid, ErrorKind::Refused, ErrorKind::Cheating, ErrorKind::Cancelled];

/// The members, as one of them sees them. The parties come first, then the dealer, then the guests.
pub(super) struct Circle {
    pub scheme: Scheme,
    pub names: Vec<String>,
    pub me: usize,
    pub analyst: usize,
    pub owners: BTreeSet<usize>,
    /// Those that this member is linked to.
    pub peers: Vec<usize>,
    pub wires: Wires,
    pub listener: Listener,
    pub canceller: Canceller,
}

pub(super) struct Meeting<'a> {
    pub circle: &'a Circle,
    job: u64,
    /// Shard 0 has what is no part of a protocol, and each run of a protocol has a later one.
    shards: u16,
    /// The first failure, with the member at which it began.
    failure: OnceLock<(usize, Error)>,
    /// A failure of this member's that tells of a cheat, which no earlier one may hide.
    cheat: Mutex<Option<Error>>,
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("plain data has an encoding")
}

pub(super) fn digest(value: &impl Serialize) -> [u8; 32] {
    blake3::hash(&encode(value)).into()
}

impl Circle {
    pub fn is_party(&self) -> bool {
        self.me < self.scheme.parties()
    }

    pub fn check_owner(&self, member: usize) -> Result<()> {
        if self.owners.contains(&member) {
            return Ok(());
        }
        let message = format!("{} is no owner in the roster, so it cannot add rows", self.names[member]);
        Err(Error::new(ErrorKind::Refused, message))
    }
}

impl<'a> Meeting<'a> {
    /// A failure of `work`, or its panic, ends the job at all members. They are told why, so no error in it may hold a
    /// secret.
    pub fn hold<T>(circle: &'a Circle, job: u64, work: impl FnOnce(&mut Meeting<'a>) -> Result<T>) -> Result<T> {
        let mut meeting = Meeting { circle, job, shards: 0, failure: OnceLock::new(), cheat: Mutex::new(None) };
        let Wires { mesh, outbox, .. } = &circle.wires;
        let armed = circle.canceller.arm(std::slice::from_ref(mesh), job);
        let outcome = catch_unwind(AssertUnwindSafe(|| work(&mut meeting)));
        match &outcome {
            Ok(Ok(_)) => {}
            Ok(Err(error)) => meeting.failed(error),
            Err(_) => meeting.failed(&Error::new(ErrorKind::Failed, "it met an internal fault")),
        }
        drop(armed);
        [mesh, outbox].into_iter().for_each(|mesh| mesh.finish(job));
        outcome.unwrap_or_else(|panic| resume_unwind(panic)).map_err(|error| meeting.account().unwrap_or(error))
    }

    fn account(&self) -> Option<Error> {
        let (origin, error) = self.failure.get()?;
        let told = || Error::new(error.kind(), format!("{}: {error}", self.circle.names[*origin]));
        let first = if *origin == self.circle.me { error.clone() } else { told() };
        Some(lock(&self.cheat).take().unwrap_or(first))
    }

    pub fn stream(&self) -> Stream {
        self.circle.wires.mesh.stream(StreamId { job: self.job, shard: 0, lane: 0 })
    }

    pub fn protocol_stream(&mut self) -> Result<Stream> {
        let too_long = || Error::new(ErrorKind::Refused, "the script has too many statements");
        self.shards = self.shards.checked_add(1).ok_or_else(too_long)?;
        Ok(self.circle.wires.mesh.stream(StreamId { job: self.job, shard: self.shards, lane: 0 }))
    }

    pub fn send(&self, to: usize, message: &impl Serialize) -> Result<()> {
        Ok(self.stream().send(to, encode(message))?)
    }

    pub fn receive<T: DeserializeOwned>(&self, from: usize) -> Result<T> {
        self.receive_at_most(from, MAX_MESSAGE)
    }

    fn receive_at_most<T: DeserializeOwned>(&self, from: usize, bytes: usize) -> Result<T> {
        postcard::from_bytes(&self.stream().receive_at_most(from, bytes)?).map_err(|_| self.malformed(from))
    }

    pub fn malformed(&self, from: usize) -> Error {
        Error::new(ErrorKind::Failed, format!("{} sent a malformed message", self.circle.names[from]))
    }

    /// What each member says. Those who are not parties hear it from party 0, so all must still [`agree`](Self::agree)
    /// on it.
    pub fn gather<T: Serialize + DeserializeOwned + Clone>(&self, own: &T) -> Result<Vec<T>> {
        let Circle { scheme, names, me, .. } = self.circle;
        (0..scheme.parties()).filter(|party| party != me).try_for_each(|party| self.send(party, own))?;
        if !self.circle.is_party() {
            let all: Vec<T> = self.receive_at_most(0, MAX_MESSAGE.saturating_mul(names.len()))?;
            let is_true = all.len() == names.len() && encode(&all[*me]) == encode(own);
            return if is_true { Ok(all) } else { Err(self.malformed(0)) };
        }
        let said = |member: usize| if member == *me { Ok(own.clone()) } else { self.receive(member) };
        let all = (0..names.len()).map(said).collect::<Result<Vec<T>>>()?;
        (scheme.parties()..names.len()).filter(|_| *me == 0).try_for_each(|other| self.send(other, &all))?;
        Ok(all)
    }

    /// Goes on only if every peer has the same digest.
    pub fn agree(&self, what: &str, own: [u8; 32]) -> Result<()> {
        let Circle { names, me, peers, .. } = self.circle;
        peers.iter().try_for_each(|&peer| self.send(peer, &own))?;
        for &peer in peers {
            if self.receive::<[u8; 32]>(peer)? != own {
                return Err(Error::new(
                    ErrorKind::Invalid,
                    format!("{} and {} differ on the {what}", names[*me], names[peer]),
                ));
            }
        }
        Ok(())
    }

    /// The failure that the links know of, which came before any that this member has met.
    fn earlier_failure(&self) -> Option<(usize, Error)> {
        let (Circle { names, me, .. }, failed) =
            (self.circle, |message: String| Error::new(ErrorKind::Failed, message));
        Some(match self.circle.wires.mesh.check(self.job).err()? {
            NetError::Aborted { by, reason, .. } => {
                let mut parts = reason.splitn(3, ' ');
                let mut number = || parts.next()?.parse::<usize>().ok();
                let (kind, origin) = (number().and_then(|it| KINDS.get(it)), number().filter(|&it| it < names.len()));
                match (kind, origin, parts.next()) {
                    (Some(&kind), Some(origin), Some(message)) => (origin, Error::new(kind, escape_controls(message))),
                    // Only a canceller gives a bare reason.
                    _ => (by.min(names.len() - 1), Error::new(ErrorKind::Cancelled, escape_controls(&reason))),
                }
            }
            NetError::Lost { peer, reason } => {
                (*me, failed(format!("lost the link to {}: {reason}", names.get(peer)?)))
            }
            NetError::Silent { peer, seconds } => {
                (*me, failed(format!("{} has sent nothing for {seconds} s", names.get(peer)?)))
            }
            _ => return None,
        })
    }
}

impl Watcher for Meeting<'_> {
    fn progress(&self, done: f64, total: f64) {
        self.circle.listener.tell(Event::Progress { done, total });
    }

    fn failed(&self, error: &Error) {
        if error.kind() == ErrorKind::Cheating {
            lock(&self.cheat).get_or_insert_with(|| error.clone());
        }
        // What this member has found out for itself is not an echo of another's failure.
        let earlier = || self.earlier_failure().filter(|_| error.kind() == ErrorKind::Failed);
        let (origin, error) = self.failure.get_or_init(|| earlier().unwrap_or((self.circle.me, error.clone())));
        let kind = KINDS.iter().position(|kind| *kind == error.kind()).unwrap_or(0);
        // A party passes it on, since guests are not linked to each other.
        self.circle.wires.mesh.abort(self.job, &format!("{kind} {origin} {error}"));
    }
}
