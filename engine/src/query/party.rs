//! A party's part in a query.
//!
//! A party trusts nothing that the analyst or another party has worked out: it binds, judges and plans for itself.

use std::sync::Arc;

use orq_error::{Error, Result};
use orq_mpc::Protocol;
use orq_net::{Stream, framed_length};
use orq_planner::{Disclosure, PlanningInputs, Prepared, QueryPlan};
use orq_policy::Governance;

use super::hex::{Digest, Hex};
use super::report::{Metrics, Report, Staged};
use super::task::Task;
use crate::exec::{Stats, Stopwatch, Store, Watcher};
use crate::owner::{Links, Party};

/// The other members of one job.
pub trait Peers {
    /// Fails unless all of them have the same digest.
    fn agree(&self, what: &str, digest: Digest) -> Result;

    /// A stream to the other parties, beside those of the protocol.
    fn control(&self) -> Stream;

    /// Runs `work` on a protocol with fresh keys, which the dealer serves if there is one.
    fn compute<T>(&self, work: impl FnOnce(&mut dyn Protocol) -> Result<T>) -> Result<Computed<T>>;
}

/// The outcome of work on a protocol, and what it took.
pub struct Computed<T> {
    pub outcome: T,
    pub metrics: Metrics,
    /// Only the first party knows the dealer's figures.
    pub dealer: Option<Metrics>,
}

/// The place where a member runs. It knows what is held and allowed, keeps the log, and shares out memory.
pub trait Host {
    /// The owners' policies, or `None` where no owner has any.
    fn governance(&mut self, task: &Task) -> Result<Option<Governance>>;

    /// Logs the query with its verdict, and gives the verdict back.
    fn audit(&mut self, _task: &Task, verdict: Result<Arc<Prepared>>) -> Result<Arc<Prepared>> {
        verdict
    }

    /// What the members hold. Owners that are online are first reached here, for a query that has been allowed.
    fn inputs(&mut self, prepared: &Prepared) -> Result<PlanningInputs>;

    /// The digest of all that this host has told, which the members compare with their plans.
    fn digest(&self) -> Digest;

    /// Refuses a plan that is past a limit.
    fn check(&mut self, plan: &QueryPlan) -> Result;

    /// Counts the run against what allows it. A run that is cut short counts too.
    fn charge(&mut self, _prepared: &Prepared) -> Result {
        Ok(())
    }

    /// The most bytes that one stage may need.
    fn memory_limit(&self) -> u64;

    /// Does `work` once so many bytes are free.
    fn with_memory<T>(&self, _bytes: u64, work: impl FnOnce() -> Result<T>) -> Result<T> {
        work()
    }

    /// Hears of a disclosure before it happens, so that a query that then fails has it on record too.
    fn disclose(&self, _disclosure: &Disclosure) {}

    /// Hears that the checks of keys have found no collision.
    fn keys_verified(&self) {}

    /// Hears at once that the parties have opened a collision in a key of this table.
    fn collided(&self, _table: usize) {}
}

/// Proves that this member has allowed the plan, and that its peers have the same.
pub struct Admitted {
    plan: Arc<QueryPlan>,
    /// The time that admission took.
    spent: Stats,
}

impl Admitted {
    pub fn plan(&self) -> &Arc<QueryPlan> {
        &self.plan
    }
}

/// Holds the query against the policies, logs it whatever the verdict, and gives what it is to be planned from.
pub fn judge(task: &Task, host: &mut impl Host) -> Result<(Arc<Prepared>, PlanningInputs)> {
    let verdict = host.governance(task).and_then(|governance| task.prepare(governance));
    let prepared = host.audit(task, verdict)?;
    let inputs = host.inputs(&prepared)?;
    Ok((prepared, inputs))
}

/// The one place where a member decides whether a query may run.
pub fn admit(task: &Task, peers: &impl Peers, host: &mut impl Host) -> Result<Admitted> {
    let stopwatch = Stopwatch::start();
    let (prepared, inputs) = judge(task, host)?;
    let plan = task.plan(&prepared, inputs)?;
    if task.mode.runs() {
        host.check(&plan)?;
    }
    peers.agree("the query or its plan", Digest::of("plan", &(plan.digest(), host.digest())))?;
    if task.mode.runs() {
        host.charge(&prepared)?;
    }
    let mut spent = Stats::default();
    stopwatch.add_to(&mut spent);
    Ok(Admitted { plan, spent })
}

/// What a party computes on.
pub struct Resources<'a> {
    pub store: &'a dyn Store,
    /// The links to the plan's agents.
    pub agents: &'a mut dyn Links,
    pub watcher: &'a dyn Watcher,
}

/// Computes all stages. Gives this party's report, and its share of the result.
pub fn run(
    task: &Task,
    admitted: &Admitted,
    peers: &impl Peers,
    host: &impl Host,
    resources: Resources<'_>,
) -> Result<(Report, Vec<u8>)> {
    let stopwatch = Stopwatch::start();
    let Resources { store, agents, watcher } = resources;
    let plan = &*admitted.plan;
    let mut links = CountedLinks { links: agents, sent: 0, received: 0, turns: 0, has_heard: false };
    let mut control = peers.control();
    let mut revealed = Vec::new();
    let mut record = |disclosure: &Disclosure| {
        host.disclose(disclosure);
        revealed.push((disclosure.what.name().to_owned(), disclosure.to.clone()));
    };
    let mut party = Party {
        scheme: task.scheme(),
        plan,
        links: &mut links,
        peers: &mut control,
        memory_limit: host.memory_limit(),
        watcher,
        record: &mut record,
        keys_verified: &|| host.keys_verified(),
    };
    let Computed { outcome, mut metrics, dealer } = host.with_memory(plan.explanation.memory(), || {
        watcher.progress(0.0, plan.explanation.seconds());
        peers.compute(|protocol| {
            let outcome = party.run(protocol, store)?;
            if let Err(collision) = &outcome {
                host.collided(collision.table);
            }
            Ok(outcome)
        })
    })?;
    let outcome = outcome.map_err(|collision| collision.error)?;
    let result = outcome.last.result().ok_or_else(|| Error::failed("no stage gives a result"))?;

    metrics.bytes_sent += links.sent + control.bytes_sent();
    metrics.rounds += links.turns;
    let mut spent = admitted.spent.clone();
    stopwatch.add_to(&mut spent);
    let report = Report {
        plan: Hex(result.digest()),
        metrics,
        dealer,
        seconds: spent.seconds,
        cpu_seconds: spent.cpu_seconds,
        sharing_bytes: links.received,
        batches: outcome.execution.batches,
        staged: Staged { opened: outcome.opened, revealed },
    };
    Ok((report, outcome.execution.share))
}

/// Counts what passes between a party and the agents.
struct CountedLinks<'a> {
    links: &'a mut dyn Links,
    sent: u64,
    received: u64,
    /// How often the party has sent after receiving.
    turns: u64,
    has_heard: bool,
}

impl Links for CountedLinks<'_> {
    fn send(&mut self, peer: usize, message: Vec<u8>) -> Result {
        self.turns += u64::from(std::mem::take(&mut self.has_heard));
        self.sent += framed_length(message.len());
        self.links.send(peer, message)
    }

    fn receive(&mut self, peer: usize, length: usize) -> Result<Vec<u8>> {
        self.has_heard = true;
        self.received += framed_length(length);
        self.links.receive(peer, length)
    }
}
