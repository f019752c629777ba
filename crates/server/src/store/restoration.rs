//! A store while it is rebuilt. Any of its files may be missing or damaged.
//!
//! Shares are put in their places as they come, which harms no earlier state. The log and the manifest change last, and
//! meanwhile a marker keeps the party from serving.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use orq_engine::federation::audit::Record;
use orq_engine::federation::config::Federation;
use orq_engine::federation::files;
use orq_engine::federation::id::{Id, JobId};
use orq_error::{Error, Result};

use super::checksummed::ChecksummedFile;
use super::folder::Folder;
use super::log::{AuditLog, Lines, move_log};
use super::manifest::Manifest;
use super::{StoreIdentity, lock_folder};

const MARKER: &str = "rebuilding";
/// This folder has a copy of each other party's log, under that party's number.
const COPIES: &str = "copies";
/// This folder has each log that a rebuild has replaced, under that rebuild's job.
const REPLACED: &str = "replaced-logs";

pub(crate) struct Restoration {
    root: PathBuf,
    /// The committed manifest, if that can still be read.
    pub manifest: Option<Manifest>,
    folders: HashMap<String, Folder>,
    _lock: File,
}

/// What a rebuild puts in place once it has the shares.
pub(crate) struct RestoredState<'a> {
    pub job: JobId,
    pub manifest: &'a Manifest,
    /// The party whose log takes the place of this one's, if any.
    pub log_of: Option<usize>,
    /// The rebuild's own lines.
    pub records: [Record; 2],
    /// The detached results that the other parties still have.
    pub results: BTreeSet<JobId>,
}

/// Refuses a store whose rebuild was cut short.
pub(super) fn refuse_unfinished(root: &Path) -> Result {
    if ChecksummedFile::new(root, MARKER).exists()? {
        let unfinished = Error::failed(format!("the rebuild of {} was not finished", root.display()));
        return Err(unfinished.with_help("start this party with --rebuild again"));
    }
    Ok(())
}

impl Restoration {
    pub(crate) fn open(root: &Path, federation: &Federation, party: usize) -> Result<Restoration> {
        let file_lock = lock_folder(root)?;
        let folders = HashMap::from_iter(Folder::list(&ChecksummedFile::new(root, "uploads"))?);
        let seat = ChecksummedFile::new(root, "seat");
        let wanted = StoreIdentity { protocol: federation.scheme.to_string(), party };
        // Another party's shares and this one's together would give the rows.
        if let Ok(found) = seat.read_json::<StoreIdentity>()
            && !folders.is_empty()
        {
            found.check(&wanted, root)?;
        }
        seat.write_json(&wanted)?;
        let manifest = own_manifest(&ChecksummedFile::new(root, "manifest"))?;
        let restoration = Restoration { root: root.into(), manifest, folders, _lock: file_lock };
        restoration.delete_copies()?;
        Ok(restoration)
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    pub(crate) fn own_log(&self) -> Result<Lines> {
        Lines::of(&self.root)
    }

    /// Keeps a copy of another party's log, and reads it. `next_lines` gives whole lines, and at the end none.
    pub(crate) fn copy_log(&self, party: usize, next_lines: impl FnMut() -> Result<Vec<u8>>) -> Result<Lines> {
        let folder = create_folder(self.copy_of(party))?;
        AuditLog::write_copy(&folder, next_lines)?;
        Lines::of(&folder)
    }

    /// Returns the folder of an upload, which it creates if there is none.
    pub(crate) fn folder(&mut self, id: Id) -> Result<Folder> {
        let name = id.to_string();
        if let Some(folder) = self.folders.remove(&name) {
            return Ok(folder);
        }
        let folder = Folder::create(&ChecksummedFile::new(&self.root, "uploads"), &name)?;
        folder.keep();
        Ok(folder)
    }

    pub(crate) fn finish(self, state: RestoredState<'_>) -> Result {
        let root = &self.root;
        let marker = ChecksummedFile::new(root, MARKER);
        marker.write_json(&state.job)?;
        if let Some(party) = state.log_of {
            // The old log may hold this party's own account of what happened, so it is never deleted.
            let has_lines = self.own_log()?.bytes() > 0;
            let aside = if has_lines { root.join(REPLACED).join(state.job.to_string()) } else { root.join(COPIES) };
            move_log(root, &create_folder(aside)?)?;
            move_log(&self.copy_of(party), root)?;
        }
        let log = AuditLog::open(root)?;
        for record in &state.records {
            log.append(record)?;
        }
        // An old backup may have results that were cancelled since, or whose rows were withdrawn.
        for (name, folder) in Folder::list(&ChecksummedFile::new(root, "results"))? {
            if !name.parse().is_ok_and(|job| state.results.contains(&job)) {
                folder.release();
            }
        }
        ChecksummedFile::new(root, "manifest").write_json(state.manifest)?;
        let pending = ChecksummedFile::new(root, "pending");
        if pending.exists()? {
            pending.delete()?;
        }
        marker.delete()?;
        files::sync_folder(root).map_err(Error::of_file("write to", root))
    }

    fn copy_of(&self, party: usize) -> PathBuf {
        self.root.join(COPIES).join(party.to_string())
    }

    fn delete_copies(&self) -> Result {
        let copies = ChecksummedFile::new(&self.root, COPIES);
        if copies.exists()? {
            fs::remove_dir_all(&copies.path).map_err(Error::of_file("delete", &copies.path))?;
        }
        Ok(())
    }
}

impl Drop for Restoration {
    fn drop(&mut self) {
        _ = self.delete_copies();
    }
}

/// Returns `None` only if the file is missing or damaged. One that merely cannot be read may hold the newest state.
fn own_manifest(file: &ChecksummedFile) -> Result<Option<Manifest>> {
    if !file.exists()? {
        return Ok(None);
    }
    match file.read_json() {
        Err(error) if error == file.damaged() => Ok(None),
        read => read.map(Some),
    }
}

fn create_folder(path: PathBuf) -> Result<PathBuf> {
    let create = files::create_private_dir(&path).and_then(|()| files::sync_parent(&path));
    create.map_err(Error::of_file("create", &path))?;
    Ok(path)
}
