//! The links among the parties and the dealer for one job, and the few steps by which the parties keep in line.

use orq_engine::federation::config::Federation;
use orq_engine::federation::id::{Digest, JobId};
use orq_engine::federation::link::dial;
use orq_engine::federation::wire::{MAX_MESSAGE, Purpose, decode, encode};
use orq_engine::query::{Computed, Metrics, Peers};
use orq_error::{Error, ErrorKind, NetError, Result};
use orq_mpc::Protocol;
use orq_net::{Connection, Mesh, Stream, StreamId, Watch};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::gate::{Gate, Pass};
use crate::job::{JOBS_PER_MEMBER, Job};
use crate::server::Node;

/// Takes every lock and place in a queue first, which puts jobs in one order at all parties.
pub(crate) const LEADER: usize = 0;

const JOB: u64 = 0;
const CONTROL: StreamId = StreamId { job: JOB, shard: 0, lane: 0 };
/// A protocol takes this lane and all higher ones.
const COMPUTATION: StreamId = StreamId { job: JOB, shard: 0, lane: 1 };

pub(crate) struct PeerGroup<'a> {
    pub federation: &'a Federation,
    job: &'a Job,
    mesh: Mesh,
}

impl<'a> PeerGroup<'a> {
    pub(crate) fn open(node: &'a Node, job: &'a Job) -> Result<PeerGroup<'a>> {
        let federation = &node.home.federation;
        let me = node.home.me;
        let linked = node.runtime.block_on(async {
            tokio::select! {
                connections = link_all(node, job.id) => connections,
                error = job.failure() => Err(error),
            }
        });
        let watch = Watch { timeout: federation.timeout, one_stream: false, keep: None };
        let mesh = Mesh::watched(me, linked?, &node.runtime, watch);
        let aborting = mesh.clone();
        let name = node.home.name().to_owned();
        job.on_failure(move |error| aborting.abort(JOB, &error.to_reason(&name)));
        Ok(PeerGroup { federation, job, mesh })
    }

    fn others(&self) -> impl Iterator<Item = usize> {
        (0..self.federation.scheme.parties()).filter(|&party| party != self.mesh.me())
    }

    pub(crate) fn is_leader(&self) -> bool {
        self.mesh.me() == LEADER
    }

    fn send(&self, to: usize, message: &impl Serialize) -> Result {
        self.control().send(to, encode(message)).map_err(|error| self.federation.blame(error))
    }

    fn receive<T: DeserializeOwned>(&self, from: usize) -> Result<T> {
        let malformed = || NetError::Protocol { peer: from, fault: "a message is malformed".into() };
        let message = self.control().receive_at_most(from, MAX_MESSAGE);
        message.and_then(|bytes| decode(&bytes).ok_or_else(malformed)).map_err(|it| self.federation.blame(it))
    }

    pub(crate) fn control(&self) -> Stream {
        self.mesh.stream(CONTROL)
    }

    /// Every party's value, in their order.
    pub(crate) fn exchange<T: Serialize + DeserializeOwned>(&self, mine: T) -> Result<Vec<T>> {
        for party in self.others() {
            self.send(party, &mine)?;
        }
        let mut all = self.others().map(|party| self.receive(party)).collect::<Result<Vec<T>>>()?;
        all.insert(self.mesh.me(), mine);
        Ok(all)
    }

    /// Returns once every party has come this far.
    pub(crate) fn barrier(&self) -> Result {
        self.exchange(()).map(drop)
    }

    /// Fails unless all parties give the same `facts`.
    pub(crate) fn agree(&self, what: &str, facts: &impl Serialize) -> Result {
        let mine = Digest::of(what, facts);
        let dissenter = self.exchange(mine)?.into_iter().position(|theirs| theirs != mine);
        dissenter
            .map_or(Ok(()), |party| Err(Error::failed(format!("{} differs on {what}", self.federation.name(party)))))
    }

    /// The leader alone calls `decide`, and all get its outcome.
    pub(crate) fn leaders<T: Serialize + DeserializeOwned>(&self, decide: impl FnOnce() -> T) -> Result<T> {
        if !self.is_leader() {
            return self.receive(LEADER);
        }
        let decision = decide();
        self.others().try_for_each(|party| self.send(party, &decision)).map(|()| decision)
    }

    /// Enters the gate after the leader has. The others then wait only for jobs that the leader has let through before.
    pub(crate) fn enter<'g>(&self, gate: &'g Gate, amount: u64, limit: u64) -> Result<Pass<'g>> {
        let enter = || gate.enter(amount, limit, || self.check());
        let early = self.is_leader().then(enter).transpose()?;
        self.leaders(|| ())?;
        early.map_or_else(enter, Ok)
    }

    pub(crate) fn lock<'g>(&self, gate: &'g Gate) -> Result<Pass<'g>> {
        self.enter(gate, 1, 1)
    }

    fn check(&self) -> Result {
        self.job.check()?;
        self.mesh.check(JOB).map_err(|error| self.federation.blame(error))
    }

    /// Tells the others of a protocol's failure. Gives its cause, with members named.
    pub(crate) fn fail(&self, error: impl Into<orq_error::Error>) -> Error {
        let error = error.into().naming_members(|member| self.federation.name(member));
        self.job.fail(match self.check() {
            Err(cause) if cause.kind == ErrorKind::Cheating || error.kind != ErrorKind::Cheating => cause,
            _ => error,
        })
    }

    /// Leaves after a job that went well. A meeting that is only dropped stays open until its job has failed or ended.
    pub(crate) fn close(&self) {
        self.job.disarm();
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
        let dealer = scheme.dealer().filter(|_| self.is_leader());
        if let Some(dealer) = dealer {
            self.send(dealer, &())?;
        }
        let mut protocol = scheme.start(self.mesh.stream(COMPUTATION)).map_err(|error| self.fail(error))?;
        let outcome = work(&mut *protocol).map_err(|error| self.fail(error))?;
        let metrics = protocol.counters().into();
        // The dealer stops when the protocol is dropped.
        drop(protocol);
        let dealer = dealer.map(|dealer| self.receive(dealer)).transpose()?;
        self.barrier()?;
        Ok(Computed { outcome, metrics, dealer })
    }
}

/// Of two parties the later dials, or the one without an address. The dealer is dialled by all.
async fn link_all(node: &Node, job: JobId) -> Result<Vec<(usize, Connection)>> {
    let federation = &node.home.federation;
    let me = node.home.me;
    let rank = |member: usize| {
        (Some(member) != federation.scheme.dealer(), federation.members[member].address.is_none(), member)
    };
    let peers = (0..federation.scheme.members()).filter(|&peer| peer != me);
    let (dialled, awaited): (Vec<usize>, Vec<usize>) = peers.partition(|&peer| rank(peer) < rank(me));
    let mut calls = tokio::task::JoinSet::new();
    for peer in dialled {
        let home = node.home.clone();
        calls.spawn(async move { dial(&home, peer, Purpose::Job(job)).await.map(|connection| (peer, connection)) });
    }
    let mut connections = Vec::new();
    while let Some(call) = calls.join_next().await {
        connections.push(call.map_err(Error::failed)??);
    }
    let deadline = tokio::time::Instant::now() + federation.timeout;
    for peer in awaited {
        let absent = |_| federation.timed_out(format!("{} has not joined the job", federation.name(peer)));
        let connection = tokio::time::timeout_at(deadline, node.rendezvous.take((peer, job))).await.map_err(absent)?;
        connections.push((peer, connection));
    }
    Ok(connections)
}

/// The dealer's part in a job: it serves each protocol that the leader starts, until the leader leaves.
pub(crate) fn deal(node: &Node, id: JobId) {
    let federation = &node.home.federation;
    let name = node.home.name();
    let serve = |job: &Job| {
        let peers = PeerGroup::open(node, job)?;
        while peers.receive::<()>(LEADER).is_ok() {
            let counters = federation.scheme.deal(peers.mesh.stream(COMPUTATION)).map_err(|it| peers.fail(it))?;
            peers.send(LEADER, &Metrics::from(counters))?;
            tracing::info!(job = %id, bytes_sent = counters.bytes_sent, "dealt");
        }
        // The others may still be at work, and take a closed link for a fault.
        for party in 1..federation.scheme.parties() {
            _ = peers.receive::<()>(party);
        }
        Ok(())
    };
    // A leader that keeps its members to their limits brings no more than this.
    let limit = JOBS_PER_MEMBER * federation.members.len();
    let outcome = node.jobs.begin(id, name, limit).and_then(|it| serve(&it.job).map_err(|error| it.job.fail(error)));
    if let Err(error) = outcome {
        tracing::warn!(job = %id, status = error.exit_status(), error = crate::session::loggable(&error), "job failed");
    }
    node.ended.notify_one();
}
