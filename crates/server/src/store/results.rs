//! How detached queries ended, with this party's share of each result.
//!
//! A result expires by the time that the parties agree on, so no jump of one party's clock deletes it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use orq_engine::federation::id::JobId;
use orq_engine::federation::units;
use orq_engine::federation::wire::{FinishedQuery, JobInfo};
use orq_error::{Result, lock};
use serde::{Deserialize, Serialize};

use super::checksummed::ChecksummedFile;
use super::folder::Folder;

const RECORD: &str = "record";
const SHARE: &str = "0";

pub(crate) struct ResultStore {
    parent: ChecksummedFile,
    life: Duration,
    state: Mutex<ResultIndex>,
}

#[derive(Default)]
struct ResultIndex {
    entries: BTreeMap<JobId, Arc<StoredResult>>,
    /// The folders whose record could not be read. They stay on disk, and each listing tries them again.
    unreadable: Vec<Folder>,
    /// This is `None` until the parties have taken a snapshot.
    clocks: Option<Clocks>,
}

/// The parties' clocks at their last snapshot, in seconds since 1970. One wrong clock cannot make `earlier` too late,
/// nor `later` too early.
#[derive(Clone, Copy)]
struct Clocks {
    earlier: u64,
    later: u64,
    read_at: Instant,
}

pub(crate) struct StoredResult {
    pub info: JobInfo,
    /// When the query ended, in seconds since 1970.
    ended: u64,
    folder: Folder,
}

#[derive(Serialize, Deserialize)]
struct ResultRecord {
    info: JobInfo,
    ended: u64,
    outcome: Result<FinishedQuery>,
}

impl ResultStore {
    pub(super) fn open(parent: ChecksummedFile, life: Duration) -> Result<ResultStore> {
        let mut state = ResultIndex::default();
        for (name, folder) in Folder::list(&parent)? {
            // The record is written last, so a folder without one is what a crash left of a result.
            if folder.file(RECORD).exists() == Ok(false) {
                folder.release();
            } else if let Err(error) = state.load(folder) {
                tracing::warn!(job = name, %error, "a result stays on disk, but cannot be fetched until it can be read");
            }
        }
        Ok(ResultStore { parent, life, state: Mutex::new(state) })
    }

    /// Takes note of what all parties' clocks say, in rising order.
    pub(crate) fn set_clocks(&self, times: &[u64]) {
        let earlier = times[(times.len() - 1) / 2];
        let later = times[times.len() / 2];
        lock(&self.state).clocks = Some(Clocks { earlier, later, read_at: Instant::now() });
    }

    pub(crate) fn keep(&self, info: JobInfo, outcome: Result<FinishedQuery>, share: &[u8]) -> Result {
        let folder = Folder::create(&self.parent, &info.id.to_string())?;
        if outcome.is_ok() {
            folder.file(SHARE).write(share)?;
        }
        let clocks = lock(&self.state).clocks;
        let ended = clocks.map_or_else(units::now, |clocks| clocks.advanced(clocks.later));
        let record = ResultRecord { info, ended, outcome };
        folder.file(RECORD).write_json(&record)?;
        folder.sync()?;
        folder.keep();
        let ResultRecord { info, ended, .. } = record;
        lock(&self.state).entries.insert(info.id, Arc::new(StoredResult { info, ended, folder }));
        Ok(())
    }

    /// Returns the results that have not expired, and deletes the others.
    pub(crate) fn list(&self) -> Vec<Arc<StoredResult>> {
        let mut state = lock(&self.state);
        for folder in std::mem::take(&mut state.unreadable) {
            _ = state.load(folder);
        }
        if let Some(clocks) = state.clocks {
            let now = clocks.advanced(clocks.earlier);
            let has_expired = |stored: &StoredResult| now.saturating_sub(stored.ended) > self.life.as_secs();
            for (_, stored) in state.entries.extract_if(.., |_, stored| has_expired(stored)) {
                stored.folder.release();
            }
        }
        state.entries.values().cloned().collect()
    }

    /// Returns the job's result, unless that has expired.
    pub(crate) fn get(&self, job: JobId) -> Option<Arc<StoredResult>> {
        self.list().into_iter().find(|stored| stored.info.id == job)
    }

    pub(crate) fn remove(&self, job: JobId) {
        if let Some(stored) = lock(&self.state).entries.remove(&job) {
            stored.folder.release();
        }
    }
}

impl ResultIndex {
    /// Lists the folder's result, or sets the folder aside if its record cannot be read.
    fn load(&mut self, folder: Folder) -> Result {
        match folder.file(RECORD).read_json() {
            Ok(ResultRecord { info, ended, .. }) => {
                self.entries.insert(info.id, Arc::new(StoredResult { info, ended, folder }));
                Ok(())
            }
            Err(error) => {
                self.unreadable.push(folder);
                Err(error)
            }
        }
    }
}

impl Clocks {
    /// Returns what a clock that showed `time` at the snapshot shows now.
    fn advanced(&self, time: u64) -> u64 {
        time.saturating_add(self.read_at.elapsed().as_secs())
    }
}

impl StoredResult {
    /// Reads how the query ended. If it failed, the error is its own.
    pub(crate) fn finished(&self) -> Result<FinishedQuery> {
        self.folder.file(RECORD).read_json::<ResultRecord>()?.outcome
    }

    pub(crate) fn share(&self) -> Result<Vec<u8>> {
        self.folder.file(SHARE).read()
    }
}
