//! Files and folders that other users of the machine cannot read, such as keys, shares and answers.
//!
//! Each system has a module with the same functions. On both, the administrator can still read everything.

use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind};
use std::path::Path;

use tempfile::NamedTempFile;

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

pub use system::{command_to_restrict, copy_access, create_dir, is_exposed};

/// Opens an empty file for writing. One that was there keeps its access rights.
pub fn create_file(path: &Path) -> io::Result<File> {
    match system::create_new(path) {
        Err(why) if why.kind() == ErrorKind::AlreadyExists => OpenOptions::new().write(true).truncate(true).open(path),
        created => created,
    }
}

/// Creates an empty file whose name ends in `.new`, and which is deleted when it is dropped.
pub fn create_draft(folder: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().suffix(".new").make_in(folder, system::create_new)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::io::Write;

    use super::*;

    #[test]
    fn new_files_are_private_in_a_folder_that_is_not() {
        let folder = tempfile::tempdir().unwrap();
        system::expose(folder.path());
        assert!(is_exposed(folder.path()));
        let key = folder.path().join("key");
        create_file(&key).unwrap().write_all(b"the first").unwrap();
        create_file(&key).unwrap().write_all(b"later").unwrap();
        assert_eq!(fs::read(&key).unwrap(), b"later");
        let home = folder.path().join("homes").join("north");
        create_dir(&home).unwrap();
        create_dir(&home).unwrap();
        let draft = create_draft(folder.path()).unwrap();
        for path in [&key, &home, draft.path()] {
            assert!(!is_exposed(path), "{}", path.display());
        }

        system::expose(&key);
        copy_access(&key, draft.path()).unwrap();
        assert!(is_exposed(draft.path()));
    }
}
