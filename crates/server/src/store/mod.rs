//! What a party keeps on disk.
//!
//! | path | holds |
//! | --- | --- |
//! | `seat` | the protocol, and which of its parties this is |
//! | `manifest` | the uploads of each table, the owners' policies and the proposals |
//! | `audit.log` | who asked what, and how it ended |
//! | `pending` | the next manifest, while a change is being committed |
//! | `uploads/ID/` | the shares of an upload or of one of its blocks, a file for each column and form |
//! | `permutations/NAME-ID/` | one stored permutation |
//! | `results/JOB/` | this party's share of a detached query's result |
//!
//! A change is [prepared](Store::prepare) at every party before any [commits](Store::commit) it. So after a crash, a
//! pending manifest is committed if some party has it as its own, and discarded otherwise.

mod checksummed;
mod folder;
mod log;
mod manifest;
mod permutations;
mod results;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, TryLockError};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(crate) use checksummed::ChecksummedFile;
pub(crate) use folder::Folder;
pub(crate) use manifest::{Manifest, Part, Upload};
pub(crate) use permutations::{Permutations, StoredPermutation};
pub(crate) use results::Results;

use orq_engine::federation::config::Federation;
use orq_engine::federation::files;
use orq_engine::federation::id::{Digest, Id};
use orq_error::lock;
use orq_error::{Error, Result};

pub(crate) struct Store {
    manifest: ChecksummedFile,
    pending: ChecksummedFile,
    uploads: ChecksummedFile,
    state: Mutex<State>,
    pub permutations: Permutations,
    pub results: Results,
    pub log: log::Log,
    _lock: File,
}

struct State {
    head: Arc<Manifest>,
    pending: Option<Manifest>,
    folders: HashMap<Id, Arc<Folder>>,
}

/// The tables as they were at one moment. Their files stay for as long as this lives.
#[derive(Clone)]
pub(crate) struct Tables {
    pub manifest: Arc<Manifest>,
    pub folders: HashMap<Id, Arc<Folder>>,
}

pub(crate) struct Limits {
    pub permutation_bytes: u64,
    pub result_life: Duration,
    /// Open a store with uploads that `federation.toml` has no place for, so that the parties can delete them together.
    pub discard_unlisted: bool,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Seat {
    protocol: String,
    party: usize,
}

impl Store {
    pub(crate) fn open(root: &Path, federation: &Federation, party: usize, limits: &Limits) -> Result<Store> {
        let file_lock = lock_folder(root)?;
        let seat = ChecksummedFile::new(root, "seat");
        let manifest = ChecksummedFile::new(root, "manifest");
        let pending = manifest.stand_in("pending");
        let uploads = ChecksummedFile::new(root, "uploads");
        let wanted = Seat { protocol: federation.scheme.to_string(), party };
        let folders = Folder::list(&uploads)?;
        if !manifest.exists()? && folders.is_empty() {
            manifest.write_json(&Manifest::empty())?;
        }
        let head: Manifest = manifest.read_json()?;
        let next: Option<Manifest> = if pending.exists()? { Some(pending.read_json()?) } else { None };
        if head.tables.is_empty() && next.is_none() {
            seat.write_json(&wanted)?;
        }
        let found: Seat = seat.read_json()?;
        if found != wanted {
            return Err(Error::failed(format!(
                "{} holds the shares of party number {} under {}, but federation.toml makes this party number {party} \
                 under {}",
                root.display(),
                found.party,
                found.protocol,
                wanted.protocol
            )));
        }
        if !limits.discard_unlisted {
            for listed in [&head].into_iter().chain(&next) {
                refuse_unlisted(listed, federation)?;
            }
        }
        let folders = folders.into_iter().filter_map(|(name, folder)| Some((name.parse().ok()?, Arc::new(folder))));
        let store = Store {
            permutations: Permutations::open(ChecksummedFile::new(root, "permutations"), limits.permutation_bytes)?,
            results: Results::open(ChecksummedFile::new(root, "results"), limits.result_life)?,
            log: log::Log::open(&root.join("audit.log"))?,
            state: Mutex::new(State { head: Arc::new(head), pending: next, folders: folders.collect() }),
            manifest,
            pending,
            uploads,
            _lock: file_lock,
        };
        store.publish(Vec::new());
        Ok(store)
    }

    pub(crate) fn tables(&self) -> Tables {
        let state = lock(&self.state);
        Tables { manifest: state.head.clone(), folders: state.folders.clone() }
    }

    pub(crate) fn pending(&self) -> Option<Digest> {
        lock(&self.state).pending.as_ref().map(Manifest::digest)
    }

    /// For the shares of an upload. It goes again unless a prepared manifest lists it.
    pub(crate) fn new_upload(&self, id: Id) -> Result<Arc<Folder>> {
        Folder::create(&self.uploads, &id.to_string()).map(Arc::new)
    }

    /// Promises that this party can commit `next`, even after a crash.
    pub(crate) fn prepare(&self, next: &Tables) -> Result {
        let mut state = lock(&self.state);
        self.pending.write_json(&*next.manifest)?;
        for id in next.manifest.folders() {
            if let Some(folder) = next.folders.get(&id) {
                folder.keep();
                state.folders.insert(id, folder.clone());
            }
        }
        state.pending = Some(Manifest::clone(&next.manifest));
        Ok(())
    }

    pub(crate) fn commit(&self) -> Result {
        let mut state = lock(&self.state);
        let path = &self.manifest.path;
        if state.pending.is_some() {
            fs::rename(&self.pending.path, path).map_err(Error::of_file("write", path))?;
            state.head = state.pending.take().map_or_else(|| state.head.clone(), Arc::new);
            files::sync_parent(path).map_err(Error::of_file("write", path))?;
            self.sweep(&mut state);
        }
        Ok(())
    }

    pub(crate) fn discard_pending(&self) -> Result {
        let mut state = lock(&self.state);
        let path = &self.pending.path;
        if state.pending.is_some() {
            fs::remove_file(path).map_err(Error::of_file("delete", path))?;
            state.pending = None;
            files::sync_parent(path).map_err(Error::of_file("delete", path))?;
            self.sweep(&mut state);
        }
        Ok(())
    }

    /// Lists the permutations that a job built, unless their tables have changed meanwhile.
    pub(crate) fn publish(&self, built: Vec<StoredPermutation>) {
        let state = lock(&self.state);
        self.permutations.add(built, &state.head);
    }

    /// Deletes the shares of uploads that a crash cut short. This waits until the parties have agreed on the manifest:
    /// one that was restored from an old backup does not list the newer uploads either.
    pub(crate) fn delete_leftovers(&self) {
        self.sweep(&mut lock(&self.state));
    }

    /// Lets go of whatever the manifests no longer list.
    fn sweep(&self, state: &mut State) {
        let manifests = [Some(&*state.head), state.pending.as_ref()];
        let listed: HashSet<Id> = manifests.into_iter().flatten().flat_map(Manifest::folders).collect();
        for (_, folder) in state.folders.extract_if(|id, _| !listed.contains(id)) {
            folder.release();
        }
        self.permutations.add(Vec::new(), &state.head);
    }
}

fn lock_folder(root: &Path) -> Result<File> {
    let file = files::create_private_dir(root).and_then(|()| files::create_private(&root.join("lock")));
    let file = file.map_err(Error::of_file("write to", root))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(Error::failed(format!("another party is using {}", root.display()))),
        Err(TryLockError::Error(why)) => Err(Error::of_file("lock", root)(why)),
    }
}

fn refuse_unlisted(manifest: &Manifest, federation: &Federation) -> Result {
    let unlisted = Vec::from_iter(manifest.unlisted(federation).iter().map(ToString::to_string));
    if unlisted.is_empty() {
        return Ok(());
    }
    Err(Error::invalid(format!("the store holds {}", unlisted.join("; and "))).with_help(
        "go back to the earlier federation.toml and withdraw those rows, or start every party with --discard-unlisted \
         and run `orq-sql status` to delete them",
    ))
}
