//! One site's links to the sites that have the same lanes at the other parties, and its run of a program on them.

use std::sync::Arc;

use orq_engine::exec::{Watcher, blame_order, follow_at_site};
use orq_engine::federation::home::Home;
use orq_engine::federation::link::{dial, dial_worker};
use orq_engine::federation::wire::Purpose;
use orq_error::{Error, Result};
use orq_mpc::Counters;
use orq_mpc::blocks::{Crew, Site};
use orq_net::{Mesh, Watch};
use orq_planner::Program;
use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::layout::{Layout, Segment};
use super::messages::{Briefing, SiteEnding};
use crate::state::named_workers::NamedWorker;
use crate::state::rendezvous::Rendezvous;
use crate::store::{FileStore, Unreadable};

/// Each segment has a mesh of its own, so all of its streams have this job number.
const JOB: u64 = 0;

pub(crate) struct SiteLinks {
    home: Arc<Home>,
    name: String,
    segments: Vec<(Segment, Mesh)>,
    crew: Option<Arc<Crew>>,
}

/// Stops the site's other lanes and its peers as soon as one lane fails.
struct SiteWatcher<'a> {
    links: &'a SiteLinks,
    false_order: Option<&'a Error>,
    party: &'a dyn Watcher,
}

/// Lists the other parties' workers, each with the connections that it may make.
pub(crate) fn named_workers(layout: &Layout, me: usize) -> Result<Vec<NamedWorker>> {
    let segments = layout.segments();
    let mut named = Vec::new();
    for (party, workers) in layout.workers.iter().enumerate().filter(|(party, _)| *party != me) {
        for (worker, endpoint) in workers.iter().enumerate() {
            let calls = segments.iter().filter(|segment| segment.sites[party] == worker).map(|segment| segment.id);
            named.push(NamedWorker { party, certificate: endpoint.certificate()?, calls: calls.collect() });
        }
    }
    Ok(named)
}

impl SiteLinks {
    /// Makes the links of this party's site of that number. Those that others dial come to the `rendezvous`.
    pub(crate) async fn connect(
        home: &Arc<Home>,
        layout: &Layout,
        site: usize,
        rendezvous: &Arc<Rendezvous>,
        crew: Option<Arc<Crew>>,
    ) -> Result<SiteLinks> {
        let federation = &home.federation;
        let mut own = layout.segments();
        own.retain(|segment| segment.sites[home.me] == site);
        let mut calls = JoinSet::new();
        for (place, segment) in own.iter().enumerate() {
            for peer in (0..layout.workers.len()).filter(|&peer| peer != home.me) {
                let home = home.clone();
                let rendezvous = rendezvous.clone();
                let id = segment.id;
                let name = layout.site_name(federation, peer, segment.sites[peer]);
                let worker = layout.workers[peer].get(segment.sites[peer]).cloned();
                let dials = layout.dials(federation, home.me, peer);
                calls.spawn(async move {
                    let connection = match worker {
                        _ if !dials => timeout(home.federation.timeout, rendezvous.take(peer, id))
                            .await
                            .map_err(|_| home.federation.timed_out(format!("{name} has not joined the job")))?,
                        Some(worker) => {
                            dial_worker(&home, peer, &name, &worker.address, &worker.certificate()?, id).await?
                        }
                        None => dial(&home, peer, Purpose::Job(id)).await?,
                    };
                    Ok::<_, Error>((place, (peer, connection)))
                });
            }
        }
        let mut connections = Vec::from_iter(own.iter().map(|_| Vec::new()));
        while let Some(call) = calls.join_next().await {
            let (place, connection) = call.map_err(Error::failed)??;
            connections[place].push(connection);
        }

        let watch = Watch { timeout: federation.timeout, one_stream: false, keep: None };
        let mesh = |connections| Mesh::watched(home.me, connections, &Handle::current(), watch.clone());
        let segments = own.into_iter().zip(connections.into_iter().map(mesh)).collect();
        Ok(SiteLinks { home: home.clone(), name: layout.site_name(federation, home.me, site), segments, crew })
    }

    /// Fails every call that waits for another site, and tells the other parties' sites why.
    pub(crate) fn abort(&self, error: &Error) {
        for (_, mesh) in &self.segments {
            mesh.abort(JOB, &error.to_reason(&self.name));
        }
        if let Some(crew) = &self.crew {
            crew.abort(error);
        }
    }

    pub(crate) fn follow(
        &self,
        program: &Program,
        briefing: &Briefing,
        watcher: &dyn Watcher,
        unreadable: &Unreadable<'_>,
    ) -> SiteEnding {
        let Briefing { layout, keys, rounds, files, temp_dir, .. } = briefing;
        let federation = &self.home.federation;
        let mut meshes = vec![None; layout.workspace.lanes];
        let mut ends = Vec::new();
        for (segment, mesh) in &self.segments {
            meshes[segment.lanes.clone()].fill(Some(mesh.clone()));
            let names =
                segment.sites.iter().enumerate().map(|(party, &site)| layout.site_name(federation, party, site));
            ends.extend(std::iter::repeat_n(Vec::from_iter(names), segment.lanes.len()));
        }
        let first_lane = self.segments.first().map_or(0, |(segment, _)| segment.lanes.start);
        let site = Site { lanes: first_lane..first_lane + ends.len(), ends, crew: self.crew.clone() };

        let temp_dir = temp_dir.clone().unwrap_or_else(std::env::temp_dir);
        let mut store = FileStore::new(federation.scheme, self.home.me, files, &temp_dir);
        store.unreadable = unreadable;
        let watcher = SiteWatcher { links: self, false_order: files.false_order.as_ref(), party: watcher };
        let report = federation.scheme.start_site(self.home.me, keys, JOB, &meshes).map_err(Error::from);
        let report = report.and_then(|mut protocol| {
            protocol.session_mut().count_elsewhere(Counters { rounds: *rounds, ..Counters::default() });
            follow_at_site(program, &mut *protocol, &site, &store, &watcher)
        });
        SiteEnding { report: report.map_err(|error| watcher.blamed(&error)), written: store.into_written() }
    }
}

impl SiteWatcher<'_> {
    fn blamed(&self, error: &Error) -> Error {
        self.false_order.map_or_else(|| error.clone(), |false_order| blame_order(error, false_order))
    }
}

impl Watcher for SiteWatcher<'_> {
    fn progress(&self, done: f64, total: f64) {
        self.party.progress(done, total);
    }

    fn failed(&self, error: &Error) {
        let error = self.blamed(error);
        self.party.failed(&error);
        self.links.abort(&error);
    }
}
