//! The links among the parties and the dealer for one job, and the few steps by which the parties keep in step.

use orq_engine::federation::config::Federation;
use orq_engine::federation::id::{Digest, JobId};
use orq_engine::federation::link::{LEADER, dial};
use orq_engine::federation::wire::{MAX_MESSAGE, Purpose, decode, encode};
use orq_engine::query::{Computed, Peers};
use orq_error::{Error, NetError, Result};
use orq_mpc::Protocol;
use orq_net::{Connection, Mesh, Stream, StreamId, Watch};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::state::job::{Job, root_cause};
use crate::state::process::Process;
use crate::state::semaphore::{FairSemaphore, Permit};

/// Each job has a mesh of its own, so all of its streams have this job number.
const JOB: u64 = 0;
const CONTROL: StreamId = StreamId { job: JOB, shard: 0, lane: 0 };
/// A protocol takes this lane and all higher ones.
const COMPUTATION: StreamId = StreamId { job: JOB, shard: 0, lane: 1 };

pub(crate) struct PeerGroup<'a> {
    federation: &'a Federation,
    job: &'a Job,
    mesh: Mesh,
}

impl<'a> PeerGroup<'a> {
    pub(super) fn open(process: &'a Process, job: &'a Job) -> Result<PeerGroup<'a>> {
        let federation = &process.home.federation;
        let connections = process.runtime.block_on(async {
            tokio::select! {
                connections = connect_all(process, job.id) => connections,
                error = job.failure() => Err(error),
            }
        })?;
        let watch = Watch { timeout: federation.timeout, one_stream: false, keep: None };
        let mesh = Mesh::watched(process.home.me, connections, &process.runtime, watch);
        let aborting = mesh.clone();
        let name = process.home.name().to_owned();
        job.on_failure(move |error| aborting.abort(JOB, &error.to_reason(&name)));
        Ok(PeerGroup { federation, job, mesh })
    }

    pub(super) fn other_parties(&self) -> impl Iterator<Item = usize> {
        (0..self.federation.scheme.parties()).filter(|&party| party != self.mesh.me())
    }

    pub(crate) fn is_leader(&self) -> bool {
        self.mesh.me() == LEADER
    }

    pub(super) fn send(&self, to: usize, message: &impl Serialize) -> Result {
        self.control().send(to, encode(message)).map_err(|error| self.federation.blame(error))
    }

    pub(super) fn receive<T: DeserializeOwned>(&self, from: usize) -> Result<T> {
        let bytes = self.control().receive_at_most(from, MAX_MESSAGE).map_err(|error| self.federation.blame(error))?;
        let malformed = || NetError::Protocol { peer: from, fault: "a message is malformed".into() };
        decode(&bytes).ok_or_else(|| self.federation.blame(malformed()))
    }

    pub(super) fn broadcast(&self, message: &impl Serialize) -> Result {
        for party in self.other_parties() {
            self.send(party, message)?;
        }
        Ok(())
    }

    pub(crate) fn control(&self) -> Stream {
        self.mesh.stream(CONTROL)
    }

    pub(super) fn computation(&self) -> Stream {
        self.mesh.stream(COMPUTATION)
    }

    /// Sends this party's value to the others, and returns every party's value, in their order.
    pub(super) fn exchange<T: Serialize + DeserializeOwned>(&self, mine: T) -> Result<Vec<T>> {
        self.broadcast(&mine)?;
        let mut all = Vec::new();
        for party in self.other_parties() {
            all.push(self.receive(party)?);
        }
        all.insert(self.mesh.me(), mine);
        Ok(all)
    }

    /// Returns once every party has come this far.
    pub(crate) fn barrier(&self) -> Result {
        self.exchange(())?;
        Ok(())
    }

    /// Fails unless all parties give the same `value`.
    pub(crate) fn agree(&self, what: &str, value: &impl Serialize) -> Result {
        let mine = Digest::of(what, value);
        let all = self.exchange(mine)?;
        match all.iter().position(|&theirs| theirs != mine) {
            Some(dissenter) => Err(Error::failed(format!("{} differs on {what}", self.federation.name(dissenter)))),
            None => Ok(()),
        }
    }

    /// Calls `decide` at the leader alone, and returns its outcome at every party.
    pub(crate) fn leader_decides<T: Serialize + DeserializeOwned>(&self, decide: impl FnOnce() -> T) -> Result<T> {
        if !self.is_leader() {
            return self.receive(LEADER);
        }
        let decision = decide();
        self.broadcast(&decision)?;
        Ok(decision)
    }

    /// Acquires a permit at the leader first, and then at the others. They then wait only for jobs that the leader has
    /// let through before, which puts jobs in one order at all parties.
    pub(crate) fn acquire<'s>(&self, semaphore: &'s FairSemaphore, amount: u64, limit: u64) -> Result<Permit<'s>> {
        if self.is_leader() {
            let permit = semaphore.acquire(amount, limit, || self.check())?;
            self.broadcast(&())?;
            Ok(permit)
        } else {
            self.receive::<()>(LEADER)?;
            semaphore.acquire(amount, limit, || self.check())
        }
    }

    /// Acquires the whole of a semaphore that serves as a lock.
    pub(crate) fn lock<'s>(&self, semaphore: &'s FairSemaphore) -> Result<Permit<'s>> {
        self.acquire(semaphore, 1, 1)
    }

    /// Fails if the job has failed, here or at another party.
    pub(super) fn check(&self) -> Result {
        self.job.check()?;
        self.mesh.check(JOB).map_err(|error| self.federation.blame(error))
    }

    /// Tells the others of a protocol's failure. Returns its cause, with members named.
    pub(crate) fn fail(&self, error: impl Into<Error>) -> Error {
        let error = error.into().naming_members(|member| self.federation.name(member));
        let cause = match self.check() {
            Err(earlier) => root_cause(earlier, error),
            Ok(()) => error,
        };
        self.job.fail(cause)
    }

    /// Leaves after a job that went well. A group that is only dropped stays open until its job has failed or ended.
    pub(crate) fn close(&self) {
        self.job.clear_failure_hooks();
    }
}

impl Peers for PeerGroup<'_> {
    fn agree(&self, what: &str, digest: Digest) -> Result {
        PeerGroup::agree(self, what, &digest)
    }

    fn control(&self) -> Stream {
        PeerGroup::control(self)
    }

    fn compute<T>(&self, work: impl FnOnce(&mut dyn Protocol) -> Result<T>) -> Result<Computed<T>> {
        let scheme = self.federation.scheme;
        // The leader alone starts the dealer, and takes its metrics.
        let dealer = scheme.dealer().filter(|_| self.is_leader());
        if let Some(dealer) = dealer {
            self.send(dealer, &())?;
        }
        let mut protocol = scheme.start(self.computation()).map_err(|error| self.fail(error))?;
        let outcome = work(&mut *protocol).map_err(|error| self.fail(error))?;
        let metrics = protocol.counters().into();
        // The dealer stops when the protocol is dropped.
        drop(protocol);
        let dealer_metrics = match dealer {
            Some(dealer) => Some(self.receive(dealer)?),
            None => None,
        };
        self.barrier()?;
        Ok(Computed { outcome, metrics, dealer: dealer_metrics })
    }
}

/// Connects to every peer. Of two parties the later dials, or the one without an address. All dial the dealer.
async fn connect_all(process: &Process, job: JobId) -> Result<Vec<(usize, Connection)>> {
    let federation = &process.home.federation;
    let me = process.home.me;
    let rank = |member: usize| {
        let is_party = Some(member) != federation.scheme.dealer();
        let only_dials = federation.members[member].address.is_none();
        (is_party, only_dials, member)
    };
    let peers = (0..federation.scheme.members()).filter(|&peer| peer != me);
    let (dialled, awaited): (Vec<usize>, Vec<usize>) = peers.partition(|&peer| rank(peer) < rank(me));

    let mut calls = tokio::task::JoinSet::new();
    for peer in dialled {
        let home = process.home.clone();
        calls.spawn(async move { dial(&home, peer, Purpose::Job(job)).await.map(|connection| (peer, connection)) });
    }
    let mut connections = Vec::new();
    while let Some(call) = calls.join_next().await {
        connections.push(call.map_err(Error::failed)??);
    }

    let deadline = tokio::time::Instant::now() + federation.timeout;
    for peer in awaited {
        let Ok(connection) = tokio::time::timeout_at(deadline, process.rendezvous.take(peer, job)).await else {
            return Err(federation.timed_out(format!("{} has not joined the job", federation.name(peer))));
        };
        connections.push((peer, connection));
    }
    Ok(connections)
}
