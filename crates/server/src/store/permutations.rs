//! Permutations and materialized views that earlier queries built. They are a cache: any of them may be lost at any party.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use orq_engine::federation::id::{Digest, Id};
use orq_engine::federation::wire::{MAX_PERMUTATIONS, RELEASE};
use orq_error::{Error, Result, lock};
use orq_mpc::Permutation;
use orq_mpc::blocks::{Space, computed};
use serde::{Deserialize, Serialize};

use super::block_file::{BlockReader, BlockWriter};
use super::checksummed::ChecksummedFile;
use super::folder::Folder;
use super::manifest::Manifest;

const LABEL: &str = "label";
const FACTORS: &str = "factors";

pub(crate) struct PermutationStore {
    parent: ChecksummedFile,
    budget: u64,
    /// The least recently used comes first.
    entries: Mutex<Vec<Arc<StoredPermutation>>>,
}

#[derive(Debug)]
pub(crate) struct StoredPermutation {
    label: Label,
    folder: Folder,
}

/// Identifies a permutation among the parties. The fields are those of its label.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct PermutationKey {
    pub name: Digest,
    pub build: Id,
}

#[derive(Debug, PartialEq)]
pub(crate) struct DiskUsage {
    pub count: usize,
    pub bytes: u64,
}

#[derive(Debug, Serialize, Deserialize)]
struct Label {
    /// What it sorts, as the planner names that.
    name: Digest,
    /// The job that built it. Factors from two jobs do not fit together.
    build: Id,
    /// The version of each table that it follows from.
    tables: BTreeMap<String, Id>,
    /// Where it follows from only some uploads of a table, it is of use for as long as those stay.
    #[serde(default)]
    uploads: BTreeMap<String, Vec<Id>>,
    bytes: u64,
    /// Another release may mean another order by the same name.
    release: String,
}

impl StoredPermutation {
    pub(crate) fn key(&self) -> PermutationKey {
        PermutationKey { name: self.label.name, build: self.label.build }
    }

    pub(crate) fn file(&self) -> ChecksummedFile {
        self.folder.file(FACTORS)
    }

    pub(crate) fn write(&self, permutation: &Permutation) -> Result {
        write_permutation(&self.file(), permutation)
    }

    pub(crate) fn write_view(&self, planes: &[&[u8]]) -> Result {
        let mut writer = BlockWriter::create(&self.file())?;
        for plane in planes {
            writer.write(plane)?;
        }
        writer.finish()
    }

    fn last_used(&self) -> Option<SystemTime> {
        fs::metadata(self.folder.file(LABEL).path).ok()?.modified().ok()
    }
}

impl PermutationStore {
    pub(super) fn open(parent: ChecksummedFile, budget: u64) -> Result<PermutationStore> {
        let mut entries = Vec::new();
        for (_, folder) in Folder::list(&parent)? {
            match folder.file(LABEL).read_json::<Label>() {
                Ok(label) if label.release == RELEASE => entries.push(Arc::new(StoredPermutation { label, folder })),
                // One that cannot be read goes too, since nothing would delete it when its rows are withdrawn.
                _ => folder.release(),
            }
        }
        entries.sort_by_cached_key(|stored| stored.last_used());
        Ok(PermutationStore { parent, budget, entries: Mutex::new(entries) })
    }

    /// Returns the permutations that follow from no tables but the wanted ones.
    pub(crate) fn over(&self, wanted: impl Fn(&str) -> bool) -> Vec<Arc<StoredPermutation>> {
        lock(&self.entries)
            .iter()
            .filter(|stored| stored.label.tables.keys().all(|table| wanted(table)))
            .cloned()
            .collect()
    }

    pub(crate) fn usage(&self) -> DiskUsage {
        let entries = lock(&self.entries);
        DiskUsage { count: entries.len(), bytes: total_bytes(&entries) }
    }

    /// Makes the folder for a permutation of so many bytes, which is to be written and then
    /// [published](super::Store::publish). Returns `None` if it could never fit.
    pub(crate) fn create(
        &self,
        key: PermutationKey,
        tables: BTreeMap<String, Id>,
        uploads: BTreeMap<String, Vec<Id>>,
        bytes: u64,
    ) -> Result<Option<StoredPermutation>> {
        let PermutationKey { name, build } = key;
        if bytes > self.budget {
            return Ok(None);
        }
        let folder = Folder::create(&self.parent, &format!("{name}-{build}"))?;
        Ok(Some(StoredPermutation {
            label: Label { name, build, tables, uploads, bytes, release: RELEASE.into() },
            folder,
        }))
    }

    /// A permutation that cannot be read is forgotten, so that the next query builds it again.
    pub(crate) fn read(&self, stored: &Arc<StoredPermutation>, space: &Space) -> Result<Permutation> {
        let unreadable = |error: Error| {
            self.forget(stored);
            dropped(error)
        };
        let permutation = read_permutation(&stored.file(), space, &unreadable)?;
        self.mark_used(stored);
        Ok(permutation)
    }

    /// Does what [`PermutationStore::read`] does, for some bytes of a view.
    pub(crate) fn read_view(&self, stored: &Arc<StoredPermutation>, range: Range<usize>) -> Result<Vec<u8>> {
        let bytes = read_view(&stored.file(), range).inspect_err(|_| self.forget(stored))?;
        self.mark_used(stored);
        Ok(bytes)
    }

    pub(crate) fn mark_used(&self, stored: &Arc<StoredPermutation>) {
        let mut entries = lock(&self.entries);
        // The stable sort moves this one to the end, as the most recently used.
        entries.sort_by_key(|entry| Arc::ptr_eq(entry, stored));
        // Only the order of eviction after a restart depends on this.
        _ = File::open(stored.folder.file(LABEL).path).and_then(|label| label.set_modified(SystemTime::now()));
    }

    pub(crate) fn forget(&self, stored: &Arc<StoredPermutation>) {
        lock(&self.entries).retain(|entry| !Arc::ptr_eq(entry, stored));
        stored.folder.release();
    }

    /// Lists `built`, then drops those whose tables have changed, and the least recently used beyond the budget.
    pub(super) fn add(&self, built: Vec<StoredPermutation>, manifest: &Manifest) {
        let mut entries = lock(&self.entries);
        for stored in built {
            // The label is written last, so that a permutation from an unfinished job has none.
            if stored.folder.file(LABEL).write_json(&stored.label).is_err() {
                continue;
            }
            stored.folder.keep();
            entries.push(Arc::new(stored));
        }
        let present: HashSet<Id> = manifest.all_uploads().map(|(_, upload)| upload.id).collect();
        let is_stale = |label: &Label| {
            label.tables.iter().any(|(table, version)| match label.uploads.get(table) {
                Some(uploads) => {
                    !uploads.iter().all(|id| present.contains(id)) || manifest.version_with(table, uploads) != *version
                }
                None => !manifest.has_version(table, *version),
            })
        };
        for stored in entries.extract_if(.., |stored| is_stale(&stored.label)) {
            stored.folder.release();
        }
        while entries.len() > MAX_PERMUTATIONS || total_bytes(&entries) > self.budget {
            entries.remove(0).folder.release();
        }
    }
}

/// Says of a permutation that cannot be read what has become of it.
pub(super) fn dropped(error: Error) -> Error {
    Error::failed(format!("{error}: it has been dropped, so run the query again"))
}

pub(super) fn write_permutation(file: &ChecksummedFile, permutation: &Permutation) -> Result {
    let mut writer = BlockWriter::create(file)?;
    permutation.write(|piece| Ok(writer.write(piece)?))?;
    writer.finish()
}

/// Any fault of the file goes through `unreadable`.
pub(super) fn read_permutation(
    file: &ChecksummedFile,
    space: &Space,
    unreadable: &(dyn Fn(Error) -> Error + Sync),
) -> Result<Permutation> {
    let reader = BlockReader::open(file).map_err(unreadable)?;
    let bytes = computed(reader.length(), |range| Ok(reader.bytes(range).map_err(unreadable)?));
    match Permutation::read(&*bytes, space) {
        Err(orq_mpc::Error::Malformed(_)) => Err(unreadable(file.damaged())),
        read => Ok(read?),
    }
}

pub(super) fn read_view(file: &ChecksummedFile, range: Range<usize>) -> Result<Vec<u8>> {
    let reader = BlockReader::open(file).map_err(dropped)?;
    if range.end <= reader.length() { reader.bytes(range) } else { Err(file.damaged()) }.map_err(dropped)
}

fn total_bytes(entries: &[Arc<StoredPermutation>]) -> u64 {
    entries.iter().map(|stored| stored.label.bytes).sum()
}
