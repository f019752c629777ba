//! A party's or the dealer's process. Tokio answers calls and moves bytes, and each request has its own threads.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use orq_engine::federation::config::Role;
use orq_engine::federation::home::Home;
use orq_engine::federation::id::Digest;
use orq_engine::federation::link::{self, Channel, POLL};
use orq_error::{Error, Result};
use tokio::net::TcpListener;
use tokio::runtime::{Handle, Runtime};
use tokio::sync::Notify;

use crate::blocks::Staging;
use crate::gate::Gate;
use crate::job::Jobs;
use crate::keys::Comparisons;
use crate::rendezvous::Rendezvous;
use crate::settings::Settings;
use crate::store::{Limits, Store};
use crate::unread::Unread;
use crate::{listener, relay, standing};

/// How long stopped jobs get to tell their callers.
const STOPPING: Duration = Duration::from_secs(5);
/// How long after a job its links have closed too.
const SETTLING: Duration = Duration::from_millis(500);
const HOUSEKEEPING: Duration = Duration::from_secs(600);

pub struct Server {
    node: Arc<Node>,
    listener: Option<TcpListener>,
    runtime: Runtime,
}

/// What a party and the dealer have alike.
pub(crate) struct Node {
    pub home: Arc<Home>,
    pub runtime: Handle,
    pub jobs: Jobs,
    pub rendezvous: Rendezvous,
    /// At the relay: the line to the party without an address.
    pub standby: Mutex<Option<Channel>>,
    /// Told of the end of each job.
    pub ended: Notify,
    pub when_idle: fn(),
    /// At the leader: the line to each member's agent.
    pub agents: Mutex<BTreeMap<String, Channel>>,
    /// The uploads that take blocks now.
    pub stagings: Mutex<Vec<Arc<Staging>>>,
    /// `None` at the dealer.
    pub party: Option<Party>,
}

pub(crate) struct Party {
    pub store: Store,
    pub memory_limit: u64,
    pub memory: Gate,
    pub unread: Unread,
    /// Held while the parties compare or change their manifests, which is brief.
    pub manifest: Gate,
    /// Held from a change's snapshot until it is committed. Nothing is computed meanwhile, so this is brief too.
    pub changes: Gate,
    /// For each table, this is held from before an upload's keys are checked until it is committed.
    pub uploads: Vec<Gate>,
    pub comparisons: Comparisons,
    pub indexing: Gate,
    /// The manifest for which indexes were last built.
    pub indexed: Mutex<Option<Digest>>,
    /// For each table, the bytes of uploads that no query's figures have counted yet.
    pub uncounted: Mutex<BTreeMap<usize, u64>>,
}

impl Server {
    /// Opens the store and the port.
    pub fn start(home: Home, settings: &Settings) -> Result<Server> {
        let member = home.member();
        if !member.has(Role::Party) && !member.has(Role::Dealer) {
            let roles = member.role_names();
            return Err(Error::invalid(format!("{} is no party and no dealer: its roles are {roles}", member.name)));
        }
        let party = member.has(Role::Party).then(|| Party::open(&home, settings)).transpose()?;
        let runtime = link::runtime()?;
        let listener = match (&member.address, &settings.listen) {
            (None, Some(_)) => {
                return Err(Error::invalid(format!("{} has no address, so it only dials out", member.name)));
            }
            (None, None) => None,
            (Some(address), listen) => Some(runtime.block_on(listener::bind(listen.as_ref().unwrap_or(address)))?),
        };
        let node = Node {
            home: Arc::new(home),
            runtime: runtime.handle().clone(),
            jobs: Jobs::default(),
            rendezvous: Rendezvous::default(),
            standby: Mutex::default(),
            ended: Notify::new(),
            when_idle: settings.when_idle,
            agents: Mutex::default(),
            stagings: Mutex::default(),
            party,
        };
        Ok(Server { node: Arc::new(node), listener, runtime })
    }

    /// Serves until SIGTERM or SIGINT. Running jobs then fail, and say that this member is stopping.
    pub fn serve(self) -> Result {
        let Server { node, listener, runtime } = self;
        let stop = runtime.block_on(async { stop_signal() });
        let stop = stop.map_err(|why| Error::failed(format!("cannot watch for signals: {why}")))?;
        let home = &node.home;
        let federation = &node.home.federation;
        let listening = listener.as_ref().and_then(|it| it.local_addr().ok()).map(|address| address.to_string());
        tracing::info!(
            member = home.name(),
            listening,
            protocol = %federation.scheme,
            fingerprint = federation.fingerprint(),
            memory_limit = node.party.as_ref().map(|party| party.memory_limit),
            release = orq_engine::federation::wire::RELEASE,
            "serving"
        );
        for warning in home.expiry_warnings().iter() {
            tracing::warn!("{warning}");
        }
        runtime.spawn(rest_when_idle(node.clone()));
        let calls = match listener {
            Some(listener) => runtime.spawn(listener::listen(node.clone(), listener)),
            None => runtime.spawn(relay::stand_by(node.clone())),
        };
        runtime.block_on(async {
            tokio::pin!(stop);
            while tokio::time::timeout(HOUSEKEEPING, &mut stop).await.is_err() {
                node.party.as_ref().map(|party| party.store.results.list());
            }
        });
        calls.abort();
        node.jobs.close(&Error::failed(format!("{} is stopping", home.name())));
        let deadline = Instant::now() + STOPPING;
        while !node.jobs.is_empty() && Instant::now() < deadline {
            std::thread::sleep(POLL);
        }
        runtime.shutdown_background();
        tracing::info!(member = home.name(), "stopped");
        Ok(())
    }
}

impl Node {
    /// Stops what the owners no longer allow. It follows each committed change to their papers or their rows, before
    /// the member who asked for that change is told.
    pub(crate) fn consent_changed(&self) {
        let Some(party) = &self.party else { return };
        let manifest = party.store.tables().manifest;
        standing::stop_lapsed_queries(self, &manifest);
        for (job, refusal) in party.comparisons.lapsed(&self.home.federation, &manifest) {
            if let Some(job) = self.jobs.get(job) {
                job.fail(refusal);
            }
        }
    }
}

impl Party {
    fn open(home: &Home, settings: &Settings) -> Result<Party> {
        let limits = Limits {
            permutation_bytes: settings.permutation_disk,
            result_life: settings.keep_results,
            discard_unlisted: settings.discard_unlisted,
        };
        Ok(Party {
            store: Store::open(&home.path.join("store"), &home.federation, home.me, &limits)?,
            memory_limit: settings.memory_limit,
            memory: Gate::default(),
            unread: Unread::new(settings.memory_limit),
            manifest: Gate::default(),
            changes: Gate::default(),
            uploads: home.federation.schema.tables.iter().map(|_| Gate::default()).collect(),
            comparisons: Comparisons::default(),
            indexing: Gate::default(),
            indexed: Mutex::default(),
            uncounted: Mutex::default(),
        })
    }
}

async fn rest_when_idle(node: Arc<Node>) {
    loop {
        node.ended.notified().await;
        tokio::time::sleep(SETTLING).await;
        if node.jobs.is_empty() {
            (node.when_idle)();
        }
    }
}

#[cfg(unix)]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    Ok(async { _ = tokio::signal::ctrl_c().await })
}
