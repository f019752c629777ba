//! The state of a running party or dealer, with all of a party's locks.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use ipnet::IpNet;
use orq_cost::Network;
use orq_engine::federation::home::Home;
use orq_engine::federation::id::Digest;
use orq_engine::federation::link::Channel;
use orq_error::{Result, lock};
use tokio::runtime::Handle;
use tokio::sync::Notify;

use super::block_upload::OpenBlockUploads;
use super::comparison::RunningComparisons;
use super::job::Jobs;
use super::named_workers::NamedWorkers;
use super::rendezvous::Rendezvous;
use super::semaphore::FairSemaphore;
use super::undelivered::UndeliveredShares;
use crate::cluster::{Cluster, WorkerSettings};
use crate::settings::Settings;
use crate::store::{Store, StoreOptions};

/// The state that a party and the dealer have alike.
pub(crate) struct Process {
    pub home: Arc<Home>,
    pub runtime: Handle,
    pub jobs: Jobs,
    pub rendezvous: Arc<Rendezvous>,
    /// The relay keeps here its channel to the party without an address.
    pub standby: Mutex<Option<Channel>>,
    pub job_ended: Notify,
    /// The leader keeps here its channel to each member's agent.
    pub agents: Mutex<BTreeMap<String, Channel>>,
    pub block_uploads: OpenBlockUploads,
    pub named_workers: NamedWorkers,
    /// The dealer has none.
    pub party: Option<PartyState>,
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
    /// A table's lock is held while a query checks its keys, and from before an upload does so until its commit.
    pub key_check_locks: Vec<FairSemaphore>,
    pub comparisons: RunningComparisons,
    /// This is held while indexes are built.
    pub index_lock: FairSemaphore,
    /// The digest of the manifest for which indexes were last built.
    pub indexed_manifest: Mutex<Option<Digest>>,
    /// For each table, this has the bytes of the uploads that no query's report has counted yet.
    pub unreported_upload_bytes: Mutex<BTreeMap<usize, u64>>,
    pub links: Mutex<Option<MeasuredLinks>>,
    pub peer_workers: Vec<IpNet>,
    pub workers: Option<PartyWorkers>,
}

/// What a driver needs to call on its workers.
pub(crate) struct PartyWorkers {
    pub settings: WorkerSettings,
    /// This is set before the party serves.
    pub cluster: OnceLock<Box<dyn Cluster>>,
    pub federation_text: String,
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
        Process {
            home: Arc::new(home),
            runtime,
            jobs: Jobs::default(),
            rendezvous: Arc::default(),
            standby: Mutex::default(),
            job_ended: Notify::new(),
            agents: Mutex::default(),
            block_uploads: OpenBlockUploads::default(),
            named_workers: NamedWorkers::default(),
            party,
        }
    }

    /// Returns the leader's channel to this member's agent, if that is running.
    pub(crate) fn running_agent(&self, member: &str) -> Option<Channel> {
        lock(&self.agents).get(member).filter(|channel| channel.check().is_ok()).cloned()
    }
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
                federation_text: home.federation_text()?,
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
            key_check_locks: home.federation.schema.tables.iter().map(|_| FairSemaphore::default()).collect(),
            comparisons: RunningComparisons::default(),
            index_lock: FairSemaphore::default(),
            indexed_manifest: Mutex::default(),
            unreported_upload_bytes: Mutex::default(),
            links: Mutex::default(),
            peer_workers: settings.peer_workers.clone(),
            workers,
        })
    }

    pub(crate) fn worker_count(&self) -> usize {
        self.workers.as_ref().map_or(0, |workers| workers.settings.count)
    }
}
