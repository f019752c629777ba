//! Permutations that earlier queries built. They are a cache: any of them may be lost at any party.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use orq_engine::federation::id::{Digest, Id};
use orq_engine::federation::wire::{MAX_PERMUTATIONS, RELEASE};
use orq_error::{Error, Result, lock};
use orq_mpc::Permutation;
use serde::{Deserialize, Serialize};

use super::checksummed::ChecksummedFile;
use super::folder::Folder;
use super::manifest::Manifest;

const LABEL: &str = "label";
const FACTORS: &str = "factors";

pub(crate) struct Permutations {
    parent: ChecksummedFile,
    budget: u64,
    /// The least recently used first.
    entries: Mutex<Vec<Arc<StoredPermutation>>>,
}

#[derive(Debug)]
pub(crate) struct StoredPermutation {
    label: Label,
    folder: Folder,
}

#[derive(Debug, Serialize, Deserialize)]
struct Label {
    /// What it sorts, as the planner names that.
    name: Digest,
    /// The job that built it. Factors from two jobs do not fit together.
    build: Id,
    /// The version of each table that it follows from.
    tables: BTreeMap<String, Id>,
    bytes: u64,
    /// Another release may mean another order by the same name.
    release: String,
}

impl StoredPermutation {
    pub(crate) fn key(&self) -> (Digest, Id) {
        (self.label.name, self.label.build)
    }
}

impl Permutations {
    pub(super) fn open(parent: ChecksummedFile, budget: u64) -> Result<Permutations> {
        let mut entries = Vec::new();
        for (_, folder) in Folder::list(&parent)? {
            match folder.file(LABEL).read_json::<Label>() {
                Ok(label) if label.release == RELEASE => entries.push(Arc::new(StoredPermutation { label, folder })),
                // One that cannot be read goes too, since nothing would delete it when its rows are withdrawn.
                _ => folder.release(),
            }
        }
        entries.sort_by_cached_key(|it| fs::metadata(it.folder.file(LABEL).path).and_then(|it| it.modified()).ok());
        Ok(Permutations { parent, budget, entries: Mutex::new(entries) })
    }

    /// Those that follow from no tables but the wanted ones.
    pub(crate) fn over(&self, wanted: impl Fn(&str) -> bool) -> Vec<Arc<StoredPermutation>> {
        lock(&self.entries).iter().filter(|it| it.label.tables.keys().all(|table| wanted(table))).cloned().collect()
    }

    /// How many there are, and their bytes.
    pub(crate) fn usage(&self) -> (usize, u64) {
        let entries = lock(&self.entries);
        (entries.len(), entries.iter().map(|it| it.label.bytes).sum())
    }

    /// Writes a permutation, for [`Store::publish`](super::Store::publish). `None` if it could never fit.
    pub(crate) fn write(
        &self,
        (name, build): (Digest, Id),
        tables: BTreeMap<String, Id>,
        permutation: &Permutation,
    ) -> Result<Option<StoredPermutation>> {
        let bytes = permutation.held_bytes() as u64;
        if bytes > self.budget {
            return Ok(None);
        }
        let folder = Folder::create(&self.parent, &format!("{name}-{build}"))?;
        folder.file(FACTORS).write(&permutation.to_bytes())?;
        Ok(Some(StoredPermutation { label: Label { name, build, tables, bytes, release: RELEASE.into() }, folder }))
    }

    /// A permutation that cannot be read is forgotten, so that the next query builds it again.
    pub(crate) fn read(&self, stored: &Arc<StoredPermutation>) -> Result<Permutation> {
        let file = stored.folder.file(FACTORS);
        let read = file.read().and_then(|bytes| Permutation::from_bytes(&bytes).map_err(|_| file.damaged()));
        let permutation = read.map_err(|error| {
            self.forget(stored);
            Error::failed(format!("{error}: it has been dropped, so run the query again"))
        })?;
        let mut entries = lock(&self.entries);
        entries.sort_by_key(|entry| Arc::ptr_eq(entry, stored));
        // Only the order of eviction after a restart depends on this.
        _ = File::open(stored.folder.file(LABEL).path).and_then(|label| label.set_modified(SystemTime::now()));
        Ok(permutation)
    }

    pub(crate) fn forget(&self, stored: &Arc<StoredPermutation>) {
        lock(&self.entries).retain(|entry| !Arc::ptr_eq(entry, stored));
        stored.folder.release();
    }

    /// Lists `built`, then drops those whose tables have changed, and the least recently used beyond the budget.
    pub(super) fn add(&self, built: Vec<StoredPermutation>, manifest: &Manifest) {
        let mut entries = lock(&self.entries);
        // The label is written last, so that a permutation from an unfinished job has none.
        for stored in built.into_iter().filter(|it| it.folder.file(LABEL).write_json(&it.label).is_ok()) {
            stored.folder.keep();
            entries.push(Arc::new(stored));
        }
        let is_stale = |label: &Label| label.tables.iter().any(|(table, version)| manifest.version(table) != *version);
        for it in entries.extract_if(.., |it| is_stale(&it.label)) {
            it.folder.release();
        }
        while entries.len() > MAX_PERMUTATIONS || entries.iter().map(|it| it.label.bytes).sum::<u64>() > self.budget {
            entries.remove(0).folder.release();
        }
    }
}
