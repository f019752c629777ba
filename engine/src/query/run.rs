//! A party's part in a query that has been admitted.

use orq_error::{Error, Result};
use orq_net::framed_length;
use orq_planner::Disclosure;

use super::admit::Admitted;
use super::encoding::Hex;
use super::host::{Computed, Host, Peers};
use super::report::{Report, ResultShare, Staged};
use super::task::Task;
use crate::exec::{Stopwatch, Store, Watcher};
use crate::owner::{Links, Party};

/// What a party computes on.
pub struct Resources<'a> {
    pub store: &'a dyn Store,
    /// These lead to the plan's agents.
    pub agents: &'a mut dyn Links,
    pub watcher: &'a dyn Watcher,
}

/// Computes all stages. Gives this party's share of the result.
pub fn run(
    task: &Task,
    admitted: &Admitted,
    peers: &impl Peers,
    host: &impl Host,
    resources: Resources<'_>,
) -> Result<ResultShare> {
    let stopwatch = Stopwatch::start();
    let Resources { store, agents, watcher } = resources;
    let plan = &**admitted.plan();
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
    let mut spent = admitted.time_spent().clone();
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
    Ok(ResultShare { report, bytes: outcome.execution.share })
}

/// Counts what passes between a party and the agents.
struct CountedLinks<'a> {
    links: &'a mut dyn Links,
    sent: u64,
    received: u64,
    /// A turn is a message that the party sends after it has received one.
    turns: u64,
    has_heard: bool,
}

impl Links for CountedLinks<'_> {
    fn send(&mut self, peer: usize, message: Vec<u8>) -> Result {
        if self.has_heard {
            self.turns += 1;
            self.has_heard = false;
        }
        self.sent += framed_length(message.len());
        self.links.send(peer, message)
    }

    fn receive(&mut self, peer: usize, length: usize) -> Result<Vec<u8>> {
        self.has_heard = true;
        self.received += framed_length(length);
        self.links.receive(peer, length)
    }
}
