//! What a party keeps on disk.
//!
//! | path | holds |
//! | --- | --- |
//! | `seat` | the protocol, and which of its parties this is |
//! | `manifest` | the uploads of each table, the owners' policies and the proposals |
//! | `audit.log`, `audit.N.log` | who asked what, and how it ended |
//! | `pending` | the next manifest, while a change is being committed |
//! | `uploads/ID/` | the shares of an upload or of one of its blocks, a file for each column and form, and one for each order |
//! | `permutations/NAME-ID/` | one stored permutation |
//! | `results/JOB/` | this party's share of a detached query's result |
//! | `reserve/` | space that is set aside for withdrawals and owners' statements |
//!
//! The store is a participant in a two-phase commit. A change is [prepared](Store::prepare) at every party before any
//! [commits](Store::commit) it. So after a crash, a pending manifest is committed if some party has it as its own, and
//! discarded otherwise.

mod block_file;
mod checksummed;
mod components;
mod definitions;
mod folder;
mod layout;
mod log;
mod manifest;
mod permutations;
mod program_files;
mod reserve;
mod restoration;
mod results;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, TryLockError};
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use orq_engine::federation::config::Federation;
use orq_engine::federation::files;
use orq_engine::federation::id::{Digest, Id};
use orq_error::{Error, Result, lock};
use serde::{Deserialize, Serialize};

pub(crate) use self::block_file::{BlockReader, BlockWriter};
pub(crate) use self::checksummed::ChecksummedFile;
pub(crate) use self::components::{CommonComponents, ComponentSummary, FileName, FileSummary};
pub(crate) use self::folder::Folder;
use self::log::AuditLog;
pub(crate) use self::log::{Lines, LogPosition};
pub(crate) use self::manifest::{Manifest, UnlistedUpload, Upload, UploadPart, describe_position};
use self::permutations::PermutationStore;
pub(crate) use self::permutations::{PermutationKey, StoredPermutation};
pub(crate) use self::program_files::{FileStore, ProgramFiles, ShareFile, StoredPiece, Unreadable, UploadFile};
use self::reserve::Reserve;
pub(crate) use self::restoration::{Restoration, RestoredState};
use self::results::ResultStore;

pub(crate) struct Store {
    manifest: ChecksummedFile,
    pending: ChecksummedFile,
    uploads: ChecksummedFile,
    state: Mutex<StoreState>,
    pub permutations: PermutationStore,
    pub results: ResultStore,
    pub log: AuditLog,
    /// Whether its operator agrees to delete the rows that `federation.toml` has no place for. That ends with a reload.
    pub discards_unlisted: AtomicBool,
    pub reserve: Reserve,
    _lock: File,
}

struct StoreState {
    head: Arc<Manifest>,
    pending: Option<Arc<Manifest>>,
    folders: HashMap<Id, Arc<Folder>>,
}

/// The tables as they were at one moment. Their files stay for as long as this lives.
#[derive(Clone)]
pub(crate) struct Tables {
    pub manifest: Arc<Manifest>,
    pub folders: HashMap<Id, Arc<Folder>>,
}

/// The shares of an upload, or of one attempt at a block, which are on disk and not yet in a manifest.
pub(crate) struct ReceivedShares {
    pub id: Id,
    pub folder: Arc<Folder>,
    pub rows: usize,
    pub wire_bytes: u64,
}

pub(crate) struct StoreOptions {
    pub permutation_bytes: u64,
    pub result_life: Duration,
    /// Whether to open a store with uploads that `federation.toml` has no place for, so that the parties can delete
    /// them together.
    pub discard_unlisted: bool,
}

/// The content of the file `seat`, which says whose shares the store holds.
#[derive(PartialEq, Serialize, Deserialize)]
struct StoreIdentity {
    protocol: String,
    party: usize,
}

impl StoreIdentity {
    fn check(&self, wanted: &StoreIdentity, root: &Path) -> Result {
        if self == wanted {
            return Ok(());
        }
        Err(Error::failed(format!(
            "{} holds the shares of party number {} under {}, but federation.toml makes this party number {} under {}",
            root.display(),
            self.party,
            self.protocol,
            wanted.party,
            wanted.protocol
        )))
    }
}

impl Store {
    pub(crate) fn open(root: &Path, federation: &Federation, party: usize, options: &StoreOptions) -> Result<Store> {
        let file_lock = lock_folder(root)?;
        restoration::refuse_unfinished(root)?;
        let seat = ChecksummedFile::new(root, "seat");
        let manifest = ChecksummedFile::new(root, "manifest");
        let pending = manifest.staging_file("pending");
        let uploads = ChecksummedFile::new(root, "uploads");
        let wanted = StoreIdentity { protocol: federation.scheme.to_string(), party };
        let folders = Folder::list(&uploads)?;
        if !manifest.exists()? && folders.is_empty() {
            manifest.write_json(&Manifest::empty())?;
        }
        let advise =
            |error: Error| error.with_help("if it is lost or damaged, --rebuild restores it from the other parties");
        let head: Manifest = manifest.read_json().map_err(advise)?;
        let next: Option<Manifest> = if pending.exists()? { Some(pending.read_json()?) } else { None };
        if head.tables.is_empty() && next.is_none() {
            seat.write_json(&wanted)?;
        }
        seat.read_json::<StoreIdentity>()?.check(&wanted, root)?;
        if !options.discard_unlisted {
            refuse_unlisted(&head, federation)?;
            if let Some(next) = &next {
                refuse_unlisted(next, federation)?;
            }
        }
        let folders = folders.into_iter().filter_map(|(name, folder)| Some((name.parse().ok()?, Arc::new(folder))));
        let folders: HashMap<Id, Arc<Folder>> = folders.collect();
        for id in folders.keys() {
            block_file::migrate_folder(&uploads.child(&id.to_string()))?;
        }
        let store = Store {
            permutations: PermutationStore::open(
                ChecksummedFile::new(root, "permutations"),
                options.permutation_bytes,
            )?,
            results: ResultStore::open(ChecksummedFile::new(root, "results"), options.result_life)?,
            log: AuditLog::open(root)?,
            reserve: Reserve::open(root.join("reserve"), &manifest.path),
            state: Mutex::new(StoreState { head: Arc::new(head), pending: next.map(Arc::new), folders }),
            manifest,
            pending,
            uploads,
            discards_unlisted: options.discard_unlisted.into(),
            _lock: file_lock,
        };
        // This drops the permutations that are stale or over the budget.
        store.publish(Vec::new());
        Ok(store)
    }

    /// Returns the manifest that is committed now.
    pub(crate) fn manifest(&self) -> Arc<Manifest> {
        lock(&self.state).head.clone()
    }

    /// Returns the committed manifest, and a prepared one that may yet take its place.
    pub(crate) fn manifests(&self) -> Vec<Arc<Manifest>> {
        let state = lock(&self.state);
        [state.head.clone()].into_iter().chain(state.pending.clone()).collect()
    }

    pub(crate) fn tables(&self) -> Tables {
        let state = lock(&self.state);
        Tables { manifest: state.head.clone(), folders: state.folders.clone() }
    }

    /// Returns the digest of the manifest that is prepared and not yet committed, if there is one.
    pub(crate) fn pending(&self) -> Option<Digest> {
        lock(&self.state).pending.as_deref().map(Manifest::digest)
    }

    /// Returns the folder of an upload or a block that a committed or prepared manifest lists.
    pub(crate) fn upload_folder(&self, id: Id) -> Option<Arc<Folder>> {
        let state = lock(&self.state);
        let mut listed = [&state.head].into_iter().chain(&state.pending).flat_map(|manifest| manifest.folders());
        if listed.any(|folder| folder == id) { state.folders.get(&id).cloned() } else { None }
    }

    /// Creates a folder for the shares of an upload. It is deleted again unless a prepared manifest lists it.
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
        state.pending = Some(next.manifest.clone());
        Ok(())
    }

    pub(crate) fn commit(&self) -> Result {
        let mut state = lock(&self.state);
        let path = &self.manifest.path;
        let Some(next) = state.pending.clone() else { return Ok(()) };
        fs::rename(&self.pending.path, path).map_err(Error::of_file("write", path))?;
        state.head = next;
        state.pending = None;
        files::sync_parent(path).map_err(Error::of_file("write", path))?;
        self.sweep(&mut state);
        // The manifest may have grown.
        self.reserve.top_up();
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
    fn sweep(&self, state: &mut StoreState) {
        let mut listed: HashSet<Id> = state.head.folders().collect();
        if let Some(pending) = &state.pending {
            listed.extend(pending.folders());
        }
        for (_, folder) in state.folders.extract_if(|id, _| !listed.contains(id)) {
            folder.release();
        }
        self.permutations.add(Vec::new(), &state.head);
    }
}

fn lock_folder(root: &Path) -> Result<File> {
    files::create_private_dir(root).map_err(Error::of_file("write to", root))?;
    let file = files::create_private(&root.join("lock")).map_err(Error::of_file("write to", root))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(Error::failed(format!("another party is using {}", root.display()))),
        Err(TryLockError::Error(why)) => Err(Error::of_file("lock", root)(why)),
    }
}

/// Checks that a store can be served under `federation`, when a party starts and when it reloads.
pub(crate) fn refuse_unlisted(manifest: &Manifest, federation: &Federation) -> Result {
    let unlisted = Vec::from_iter(manifest.unlisted(federation).iter().map(ToString::to_string));
    if unlisted.is_empty() {
        return Ok(());
    }
    Err(Error::invalid(format!("the store holds {}", unlisted.join("; and "))).with_help(
        "go back to the earlier federation.toml and run `orq-sql status`. A table may then change, and an owner may \
         withdraw. To delete those rows instead, start every party with --discard-unlisted",
    ))
}
