//! The state of a running party or dealer, with all of a party's locks.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use ipnet::IpNet;
use orq_cost::Network;
use orq_engine::federation::home::Home;
use orq_engine::federation::id::{Digest, JobId};
use orq_engine::federation::link::Channel;
use orq_error::{Error, Result, lock};
use orq_net::Connection;
use tokio::runtime::Handle;
use tokio::sync::Notify;

use super::block_upload::OpenBlockUploads;
use super::comparison::RunningComparisons;
use super::connections::OpenConnections;
use super::job::Jobs;
use super::named_workers::NamedWorkers;
use super::rendezvous::Rendezvous;
use super::semaphore::FairSemaphore;
use super::totals::RequestTotals;
use super::undelivered::UndeliveredShares;
use crate::cluster::{Cluster, WorkerSettings};
use crate::settings::Settings;
use crate::store::{Store, StoreOptions};

/// A handle on the state that a party and the dealer have alike.
///
/// Handles share all but their `home`. Each connection gets one with the latest, and its job keeps that to the end.
#[derive(Clone)]
pub(crate) struct Process {
    pub home: Arc<Home>,
    latest_home: Arc<Mutex<Arc<Home>>>,
    pub runtime: Handle,
    pub jobs: Arc<Jobs>,
    pub connections: Arc<OpenConnections>,
    pub rendezvous: Arc<Rendezvous>,
    /// Agents wait under their names, since a reload may change their places.
    pub agent_rendezvous: Arc<Rendezvous<Connection, String>>,
    /// The relay and the party without an address keep here their channel to each other.
    pub standby: Arc<Mutex<Option<Channel>>>,
    pub job_ended: Arc<Notify>,
    /// The leader keeps here its channel to each member's agent.
    pub agents: Arc<Mutex<BTreeMap<String, Channel>>>,
    pub block_uploads: Arc<OpenBlockUploads>,
    pub named_workers: Arc<NamedWorkers>,
    /// The dealer has none.
    pub party: Option<Arc<PartyState>>,
}

/// The state that only a party has.
pub(crate) struct PartyState {
    pub store: Store,
    pub memory_limit: u64,
    /// Plans that need more than the limit spill here.
    pub temp_dir: PathBuf,
    /// Each running plan holds a permit for the bytes that it needs.
    pub memory: FairSemaphore,
    pub undelivered: UndeliveredShares,
    /// This is held while the parties compare or change their manifests, which is brief.
    pub manifest_lock: FairSemaphore,
    /// This is held from a transaction's snapshot to its commit. Nothing is computed meanwhile, so that is brief too.
    pub transaction_lock: FairSemaphore,
    key_check_locks: Mutex<BTreeMap<String, &'static FairSemaphore>>,
    pub comparisons: RunningComparisons,
    /// This is held while indexes are built.
    pub index_lock: FairSemaphore,
    /// The digest of the manifest and the schema for which indexes were last built.
    pub indexed_manifest: Mutex<Option<Digest>>,
    /// For each table, this has the bytes of the uploads that no query's report has counted yet.
    pub unreported_upload_bytes: Mutex<BTreeMap<usize, u64>>,
    pub links: Mutex<Option<MeasuredLinks>>,
    pub totals: RequestTotals,
    pub peer_workers: Vec<IpNet>,
    pub workers: Option<PartyWorkers>,
}

/// What a driver needs to call on its workers.
pub(crate) struct PartyWorkers {
    pub settings: WorkerSettings,
    /// This is set before the party serves.
    pub cluster: OnceLock<Box<dyn Cluster>>,
    /// These are the party's own settings of the same names.
    pub listen: Option<String>,
    pub temp_dir: Option<PathBuf>,
}

#[derive(Clone, Copy)]
pub(crate) struct MeasuredLinks {
    pub network: Network,
    pub at: Instant,
}

impl Process {
    pub(crate) fn new(home: Home, runtime: Handle, party: Option<PartyState>) -> Process {
        let home = Arc::new(home);
        Process {
            latest_home: Arc::new(Mutex::new(home.clone())),
            home,
            runtime,
            jobs: Arc::default(),
            connections: Arc::default(),
            rendezvous: Arc::default(),
            agent_rendezvous: Arc::default(),
            standby: Arc::default(),
            job_ended: Arc::default(),
            agents: Arc::default(),
            block_uploads: Arc::default(),
            named_workers: Arc::default(),
            party: party.map(Arc::new),
        }
    }

    /// Returns a handle with the `federation.toml` that was taken last.
    pub(crate) fn latest(&self) -> Process {
        self.with_home(lock(&self.latest_home).clone())
    }

    pub(crate) fn with_home(&self, home: Arc<Home>) -> Process {
        Process { home, ..self.clone() }
    }

    /// Has later calls served under `home`. A party's caller holds the manifest's lock, or does not serve yet.
    pub(crate) fn set_latest(&self, home: &Home) -> Result {
        let manifest = self.party.as_ref().map(|party| party.store.manifest());
        let joined = manifest.map(|manifest| manifest.registry.joined.clone()).unwrap_or_default();
        *lock(&self.latest_home) = Arc::new(home.with_keys(&joined)?);
        Ok(())
    }

    /// Lets in the invited members whose keys the committed manifest has. The caller holds the manifest's lock.
    pub(crate) fn learn_joined_keys(&self) -> Result {
        let home = self.latest().home;
        match &self.party {
            Some(party) if home.federation.lacks_keys_in(&party.store.manifest().registry.joined) => {
                self.set_latest(&home)
            }
            _ => Ok(()),
        }
    }

    /// Whether no other `federation.toml` has been taken since this handle's. That cannot change while a party's
    /// `manifest_lock` is held.
    pub(crate) fn is_latest(&self) -> bool {
        self.latest().home.federation.fingerprint() == self.home.federation.fingerprint()
    }

    /// Returns the id under which an agent's call waits. A job and an agent with different schemas do not meet.
    pub(crate) fn agent_call(&self, ticket: JobId) -> JobId {
        JobId::of("agent's call", &(ticket, self.home.federation.schema_digest()))
    }

    /// Returns the leader's channel to this member's agent, if that is running.
    pub(crate) fn running_agent(&self, member: &str) -> Option<Channel> {
        lock(&self.agents).get(member).filter(|channel| channel.check().is_ok()).cloned()
    }
}

/// Returns the refusal for a member that a reload has shut out.
pub(crate) fn lost_access(member: &str) -> Error {
    Error::refused(format!("{member} has lost a role or its key in federation.toml"))
}

pub(crate) fn used_token(member: &str) -> Error {
    let used = Error::refused(format!("the token of {member} has been used"));
    used.with_help("if that was not you, tell the inviter at once, who removes that member and invites it anew")
}

impl PartyState {
    pub(crate) fn open(home: &Home, settings: &Settings) -> Result<PartyState> {
        let options = StoreOptions {
            permutation_bytes: settings.permutation_disk,
            result_life: settings.keep_results,
            discard_unlisted: settings.discard_unlisted,
        };
        let mut workers = None;
        if let Some(worker_settings) = &settings.workers {
            workers = Some(PartyWorkers {
                settings: worker_settings.clone(),
                cluster: OnceLock::new(),
                listen: settings.listen.clone(),
                temp_dir: settings.temp_dir.clone(),
            });
        }
        Ok(PartyState {
            store: Store::open(&home.path.join("store"), &home.federation, home.me, &options)?,
            memory_limit: settings.memory_limit,
            temp_dir: settings.temp_dir.clone().unwrap_or_else(|| home.path.clone()),
            memory: FairSemaphore::default(),
            undelivered: UndeliveredShares::new(settings.memory_limit),
            manifest_lock: FairSemaphore::default(),
            transaction_lock: FairSemaphore::default(),
            key_check_locks: Mutex::default(),
            comparisons: RunningComparisons::default(),
            index_lock: FairSemaphore::default(),
            indexed_manifest: Mutex::default(),
            unreported_upload_bytes: Mutex::default(),
            links: Mutex::default(),
            totals: RequestTotals::default(),
            peer_workers: settings.peer_workers.clone(),
            workers,
        })
    }

    /// A table's lock is held while a query checks its keys, and from before an upload does so until its commit.
    pub(crate) fn key_check_lock(&self, table: &str) -> &FairSemaphore {
        // Jobs under different schemas share it by its name, so it stays for as long as the process does.
        let mut locks = lock(&self.key_check_locks);
        let semaphore: &'static FairSemaphore = locks.entry(table.into()).or_insert_with(|| Box::leak(Box::default()));
        semaphore
    }

    pub(crate) fn worker_count(&self) -> usize {
        self.workers.as_ref().map_or(0, |workers| workers.settings.count)
    }
}
