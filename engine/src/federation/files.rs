//! Writes files that only their owner can read, and that are whole or absent after a crash. It also reads text files.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use orq_error::{Error, ErrorKind, Result};
pub use orq_private::{create_dir as create_private_dir, create_file as create_private};

/// Returns the path that `--data` gave, if it is a folder.
pub fn folder(path: &Path) -> Result<&Path> {
    if path.is_dir() {
        Ok(path)
    } else if path.exists() {
        Err(Error::invalid(format!("this option needs a folder: {} is a file", path.display())))
    } else {
        Err(Error::invalid(format!("there is no folder {}", path.display())))
    }
}

/// Whether anything has this name. An error is never taken for a no, on which the caller might delete or overwrite.
pub fn exists(path: &Path) -> io::Result<bool> {
    match fs::symlink_metadata(path) {
        Ok(_) => Ok(true),
        Err(why) if why.kind() == io::ErrorKind::NotFound => Ok(false),
        Err(why) => Err(why),
    }
}

/// Replaces the file in one step. A file that was there passes on its permissions.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut draft = orq_private::create_draft(folder_of(path))?;
    if path.exists() {
        orq_private::copy_access(path, draft.path())?;
    }
    draft.write_all(bytes)?;
    draft.as_file().sync_all()?;
    // On Windows, `persist` would fail while the old file is being read.
    fs::rename(draft.path(), path)?;
    draft.disable_cleanup(true);
    sync_parent(path)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub(super) fn rename(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)?;
    sync_parent(to)
}

/// Makes the name of `path` survive a power cut.
pub fn sync_parent(path: &Path) -> io::Result<()> {
    sync_folder(folder_of(path))
}

/// Makes the names in a folder survive a power cut. Windows has no such call, and NTFS journals names in order.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}

/// Reads a text file, without a byte order mark and with Unix line ends.
pub(super) fn read_text(path: &Path) -> Result<String> {
    let text =
        fs::read_to_string(path).map_err(|why| Error::of_file("read", path)(why).with_kind(ErrorKind::Invalid))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

/// Names the file in an error about its content.
pub(super) fn in_file(path: &Path, error: Error) -> Error {
    let message = format!("{}: {}", path.display(), error.message.trim_end());
    error.with_message(message)
}
