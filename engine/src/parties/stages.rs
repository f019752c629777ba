//! A query in stages inside one process. Each agent has its own thread and streams, at the clients' end of the links.

use std::sync::{Mutex, PoisonError};
use std::thread;

use orq_net::{Mesh, Stream, StreamId};
use orq_owner::{Agent, Holdings, Links, Pace, Party, follow};
use orq_planner::{Disclosure, Placement, Stage};
use orq_runtime::{Execution, MemoryStore, collect};

use super::{Job, Parties};
use crate::{Error, ErrorKind, Event, Result, Stats, Value};

/// The protocol has shard 0. Each agent, and then the analyst, has one after this.
const AMONG_PARTIES: usize = 1;

fn stream(mesh: &Mesh, job: u64, shard: usize) -> Stream {
    mesh.stream(StreamId { job, shard: shard as u16, lane: 0 })
}

/// A party's streams to the followers, who are all one member of the mesh.
struct ToFollowers(Vec<Stream>, usize);

impl Links for ToFollowers {
    fn send(&mut self, peer: usize, message: Vec<u8>) -> Result<()> {
        Ok(self.0[peer].send(self.1, message)?)
    }

    fn receive(&mut self, peer: usize, length: usize) -> Result<Vec<u8>> {
        Ok(self.0[peer].receive(self.1, length)?)
    }
}

struct ToParties(Stream);

impl Links for ToParties {
    fn send(&mut self, peer: usize, message: Vec<u8>) -> Result<()> {
        Ok(self.0.send(peer, message)?)
    }

    fn receive(&mut self, peer: usize, length: usize) -> Result<Vec<u8>> {
        Ok(self.0.receive(peer, length)?)
    }
}

pub(crate) struct Staged {
    /// The stage that delivered the result.
    pub last: std::sync::Arc<Stage>,
    /// A fault in the result is the analyst's secret, so it does not abort the job.
    pub rows: Result<Vec<Vec<Value>>>,
    pub executions: Vec<Execution>,
    pub disclosures: Vec<Disclosure>,
}

impl Parties {
    /// Runs all stages. `tables` has each agent's own.
    pub fn run_stages(
        &mut self,
        placement: &Placement<'_>,
        tables: &[Holdings],
        stats: &mut Stats,
        tell: &(dyn Fn(Event) + Sync),
    ) -> Result<Staged> {
        let (scheme, clients, observers) = (self.scheme, self.scheme.members(), self.observers.clone());
        if tables.len() + AMONG_PARTIES >= usize::from(u16::MAX) {
            return Err(Error::new(
                ErrorKind::Refused,
                format!("{} owners are too many for one process", tables.len()),
            ));
        } else if self.meshes.is_empty() {
            self.meshes = orq_net::loopback(clients, 1)?;
        }
        let compute = |job: &Job<'_>, store: Option<&mut MemoryStore>| {
            let Some(store) = store else { return Ok((scheme.deal(job.stream())?, None)) };
            let mut protocol = scheme.start(job.stream())?;
            observers.get(&job.mesh.me()).inspect(|&observer| protocol.observe(observer.clone()));
            let mut streams = (AMONG_PARTIES..).map(|shard| stream(job.mesh, job.number, shard));
            let Some(mut peers) = streams.next() else { return Err(Error::new(ErrorKind::Failed, "no stream")) };
            let (mut links, mut disclosures) =
                (ToFollowers(streams.take(tables.len() + 1).collect(), clients), Vec::new());
            let (followers, record) = (links.0.len(), &mut |it: &Disclosure| disclosures.push(it.clone()));
            let mut party = Party {
                scheme,
                placement,
                links: &mut links,
                followers,
                peers: &mut peers,
                memory_limit: u64::MAX,
                watcher: job,
                record,
            };
            let outcome = party.run(&mut *protocol, store, clients)?.map_err(|collision| collision.error)?;
            let mut counters = protocol.counters();
            counters.bytes_sent += links.0.iter().chain([&peers]).map(Stream::bytes_sent).sum::<u64>();
            counters.rounds += links.0.iter().map(|it| it.clock().saturating_sub(1)).max().unwrap_or(0) + peers.clock();
            Ok((counters, Some((outcome.execution, disclosures))))
        };

        let (mesh, failure) = (self.meshes[clients].clone(), Mutex::new(None));
        let clients_side = |root: &mut Stream| {
            let job = Job { mesh: &mesh, number: root.id().job, failure: &failure, tell: None };
            let links = |follower: usize| ToParties(stream(&mesh, job.number, AMONG_PARTIES + 1 + follower));
            let agent = |(me, tables): (usize, &Holdings)| {
                let links = &mut links(me);
                job.attempt(|_| Agent { scheme, placement, me, tables, links, pace: Pace::default() }.run())
                    .map(|()| links.0.bytes_sent())
            };
            let analyst = |_: &Job<'_>| {
                let last = follow(scheme, placement, &mut links(tables.len()))?;
                let plan = last.result().ok_or_else(|| Error::new(ErrorKind::Failed, "no stage gives a result"))?;
                match collect(scheme, &plan.delivery, root) {
                    Err(error) if matches!(error.kind(), ErrorKind::Failed | ErrorKind::Cheating) => Err(error),
                    rows => Ok((last, rows)),
                }
            };
            let outcome = thread::scope(|scope| {
                let agents = Vec::from_iter(tables.iter().enumerate().map(|own| scope.spawn(move || agent(own))));
                let result = job.attempt(analyst);
                result.zip(agents.into_iter().map(|agent| agent.join().ok().flatten()).sum::<Option<u64>>())
            });
            outcome.ok_or_else(|| Error::new(ErrorKind::Failed, "an owner stopped"))
        };
        let outcome = self.job(tell, compute, clients_side);
        // An owner's own reason says more than that it has left.
        let own = failure.into_inner().unwrap_or_else(PoisonError::into_inner);
        let cause = |error: Error| own.filter(|_| error.kind() == ErrorKind::Failed).unwrap_or(error);
        let (members, ((last, rows), sharing_bytes)) = outcome.map_err(cause)?;
        let (counters, parties): (Vec<_>, Vec<_>) = members.into_iter().unzip();
        stats.count_job(&counters);
        stats.sharing_bytes += sharing_bytes;
        let (executions, mut disclosures): (Vec<_>, Vec<_>) = parties.into_iter().flatten().unzip();
        Ok(Staged { last, rows, executions, disclosures: disclosures.pop().unwrap_or_default() })
    }
}
