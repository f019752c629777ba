//! On Windows, an access control list (ACL) keeps a file private. It inherits nothing, and admits only this user, the
//! system and the administrators.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::path::Path;

use windows_permissions::constants::SeObjectType::SE_FILE_OBJECT;
use windows_permissions::constants::{AceType, SecurityInformation};
use windows_permissions::utilities::current_process_sid;
use windows_permissions::wrappers::{GetNamedSecurityInfo, SetNamedSecurityInfo};
use windows_permissions::{Acl, LocalBox, SecurityDescriptor};

/// These are the security identifiers of the system and of the administrators.
const TRUSTED: [&str; 2] = ["S-1-5-18", "S-1-5-32-544"];

/// This identifier stands for whoever owns the file.
const OWNER_RIGHTS: &str = "S-1-3-4";

/// With these flags, a folder passes an entry on to the files and folders in it.
const INHERITED: &str = "OICI";

/// Creates the folder and those above it, unless they exist.
pub fn create_dir(path: &Path) -> io::Result<()> {
    if path.is_dir() || path.as_os_str().is_empty() {
        return Ok(());
    }
    if let Some(parent) = path.parent() {
        create_dir(parent)?;
    }
    fs::create_dir(path)?;
    // A folder that stayed would pass for a private one at the next attempt.
    restrict(path, INHERITED).inspect_err(|_| _ = fs::remove_dir(path))
}

pub(crate) fn create_new(path: &Path) -> io::Result<File> {
    // Rights are checked when a file is opened, so nobody may open it before it has its own.
    let unshared = OpenOptions::new().share_mode(0).write(true).create_new(true).open(path)?;
    let restricted = restrict(path, "");
    drop(unshared);
    if let Err(why) = restricted {
        fs::remove_file(path)?;
        return Err(why);
    }
    OpenOptions::new().write(true).open(path)
}

/// Gives one file the access rights of another.
pub fn copy_access(from: &Path, to: &Path) -> io::Result<()> {
    let descriptor = GetNamedSecurityInfo(&fs::canonicalize(from)?, SE_FILE_OBJECT, SecurityInformation::Dacl)?;
    set_acl(to, &descriptor)
}

/// Whether users other than the file's owner, this one and the trusted ones have any access to it.
pub fn is_exposed(path: &Path) -> bool {
    admits_others(path).unwrap_or(false)
}

/// Writes the command with which a user makes the file private.
pub fn command_to_restrict(path: &Path) -> String {
    format!("icacls \"{0}\" /reset && icacls \"{0}\" /inheritance:r /grant \"%USERNAME%\":F", path.display())
}

fn admits_others(path: &Path) -> io::Result<bool> {
    let wanted = SecurityInformation::Owner | SecurityInformation::Dacl;
    let descriptor = GetNamedSecurityInfo(&fs::canonicalize(path)?, SE_FILE_OBJECT, wanted)?;
    let Some(acl) = acl_of(&descriptor)? else { return Ok(true) };
    let mut admitted = Vec::from(TRUSTED.map(String::from));
    admitted.push(OWNER_RIGHTS.into());
    admitted.push(current_process_sid()?.to_string());
    admitted.extend(descriptor.owner().map(ToString::to_string));
    for entry in (0..acl.len()).filter_map(|place| acl.get_ace(place)) {
        let is_admitted = entry.sid().is_some_and(|sid| admitted.contains(&sid.to_string()));
        if entry.ace_type() != AceType::ACCESS_DENIED_ACE_TYPE && !is_admitted {
            return Ok(true);
        }
    }
    Ok(false)
}

fn restrict(path: &Path, flags: &str) -> io::Result<()> {
    let user = current_process_sid()?.to_string();
    let mut sddl = String::from("D:P");
    for sid in TRUSTED.into_iter().chain([user.as_str()]) {
        sddl += &format!("(A;{flags};FA;;;{sid})");
    }
    let descriptor: LocalBox<SecurityDescriptor> = sddl.parse()?;
    set_acl(path, &descriptor)
}

fn set_acl(path: &Path, descriptor: &SecurityDescriptor) -> io::Result<()> {
    let parts = SecurityInformation::Dacl | SecurityInformation::ProtectedDacl;
    // A canonical path has the prefix that lifts the limit of 260 characters.
    SetNamedSecurityInfo(&fs::canonicalize(path)?, SE_FILE_OBJECT, parts, None, None, acl_of(descriptor)?, None)
}

/// A file without an ACL, as on FAT, is open to everyone.
fn acl_of(descriptor: &SecurityDescriptor) -> io::Result<Option<&Acl>> {
    // The bindings panic if they are asked for a null ACL.
    let is_null = descriptor.as_sddl()?.to_string_lossy().contains("NO_ACCESS_CONTROL");
    Ok(if is_null { None } else { descriptor.dacl() })
}

#[cfg(test)]
pub(crate) fn expose(path: &Path) {
    set_acl(path, &"D:P(A;OICI;FA;;;WD)".parse::<LocalBox<SecurityDescriptor>>().unwrap()).unwrap();
}
