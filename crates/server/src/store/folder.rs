//! A folder of the store that is deleted once nothing lists it and no job reads it.

use std::fs;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use orq_engine::federation::files;
use orq_error::{Error, Result};

use super::checksummed::ChecksummedFile;

#[derive(Debug)]
pub(crate) struct Folder {
    place: ChecksummedFile,
    kept: AtomicBool,
}

impl Folder {
    /// An empty folder, which goes again unless it is kept.
    pub(super) fn create(parent: &ChecksummedFile, name: &str) -> Result<Folder> {
        let place = parent.child(name);
        if place.exists()? {
            return Err(Error::failed(format!("{} exists already", place.path.display())));
        }
        files::create_private_dir(&place.path).map_err(Error::of_file("create", &place.path))?;
        Ok(Folder { place, kept: false.into() })
    }

    /// The folders that `parent` holds, each with its name. They stay unless they are released.
    pub(super) fn list(parent: &ChecksummedFile) -> Result<Vec<(String, Folder)>> {
        let entries = files::create_private_dir(&parent.path).and_then(|()| fs::read_dir(&parent.path)?.collect());
        let entries: Vec<fs::DirEntry> = entries.map_err(Error::of_file("read", &parent.path))?;
        let names = entries.into_iter().filter_map(|entry| entry.file_name().into_string().ok());
        Ok(names.map(|name| (name.clone(), Folder { place: parent.child(&name), kept: true.into() })).collect())
    }

    pub(crate) fn file(&self, name: &str) -> ChecksummedFile {
        self.place.child(name)
    }

    /// Makes the folder and the names in it survive a power cut.
    pub(crate) fn sync(&self) -> Result {
        let path = &self.place.path;
        let synced = files::sync_parent(&path.join("any")).and_then(|()| files::sync_parent(path));
        synced.map_err(Error::of_file("write", path))
    }

    pub(super) fn keep(&self) {
        self.kept.store(true, SeqCst);
    }

    pub(super) fn release(&self) {
        self.kept.store(false, SeqCst);
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if !*self.kept.get_mut()
            && let Err(why) = fs::remove_dir_all(&self.place.path)
        {
            tracing::warn!(path = %self.place.path.display(), %why, "cannot delete a folder");
        }
    }
}
