//! A folder of the store that is deleted once nothing lists it and no job reads it.

use std::fs;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use orq_engine::federation::files;
use orq_error::{Error, Result};

use super::checksummed::ChecksummedFile;

#[derive(Debug)]
pub(crate) struct Folder {
    pub(super) place: ChecksummedFile,
    is_kept: AtomicBool,
}

impl Folder {
    /// Creates an empty folder, which is deleted again unless it is kept.
    pub(super) fn create(parent: &ChecksummedFile, name: &str) -> Result<Folder> {
        let place = parent.child(name);
        if place.exists()? {
            return Err(Error::failed(format!("{} exists already", place.path.display())));
        }
        files::create_private_dir(&place.path).map_err(Error::of_file("create", &place.path))?;
        Ok(Folder { place, is_kept: false.into() })
    }

    /// Returns the folders that `parent` holds, each with its name. They stay unless they are released.
    pub(super) fn list(parent: &ChecksummedFile) -> Result<Vec<(String, Folder)>> {
        let unreadable = |why| Error::of_file("read", &parent.path)(why);
        files::create_private_dir(&parent.path).map_err(unreadable)?;
        let mut folders = Vec::new();
        for entry in fs::read_dir(&parent.path).map_err(unreadable)? {
            let Ok(name) = entry.map_err(unreadable)?.file_name().into_string() else { continue };
            let folder = Folder { place: parent.child(&name), is_kept: true.into() };
            folders.push((name, folder));
        }
        Ok(folders)
    }

    pub(crate) fn file(&self, name: &str) -> ChecksummedFile {
        self.place.child(name)
    }

    /// This file of an upload has the permutation of the order at this place among the upload's.
    pub(crate) fn order(&self, place: usize) -> ChecksummedFile {
        self.file(&format!("{place}.order"))
    }

    /// This file of an upload has the shares of an order that is not verified yet.
    pub(crate) fn offered_order(&self, place: usize) -> ChecksummedFile {
        self.file(&format!("{place}.offered"))
    }

    /// Makes the folder and the names in it survive a power cut.
    pub(crate) fn sync(&self) -> Result {
        let path = &self.place.path;
        files::sync_folder(path).map_err(Error::of_file("write", path))?;
        files::sync_parent(path).map_err(Error::of_file("write", path))
    }

    pub(super) fn keep(&self) {
        self.is_kept.store(true, SeqCst);
    }

    /// Has the folder deleted once nothing holds it.
    pub(super) fn release(&self) {
        self.is_kept.store(false, SeqCst);
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if !*self.is_kept.get_mut()
            && let Err(why) = fs::remove_dir_all(&self.place.path)
        {
            tracing::warn!(path = %self.place.path.display(), %why, "cannot delete a folder");
        }
    }
}
