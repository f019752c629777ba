//! A member's folder: its key, its certificate, its copy of `federation.toml` and, for a party, its store.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use orq_error::{Error, ErrorKind, Result};
use orq_net::{Identity, generate_key};
use zeroize::Zeroizing;

use super::config::{ConfigSummary, FILE_NAME, Federation, Member, check_name};
use super::files::{self, read_text};
use super::units::DAY;

const KEY: &str = "key.pem";
/// After a renewal, this holds the key that `federation.toml` may still pin.
const PREVIOUS_KEY: &str = "previous-key.pem";
const CERTIFICATE: &str = "certificate.pem";
const EXPIRY_WARNING_DAYS: u32 = 30;

pub struct Home {
    pub path: PathBuf,
    pub federation: Federation,
    pub(super) config_summary: ConfigSummary,
    /// This member's place among the federation's members.
    pub me: usize,
    pub(super) identity: Identity,
}

impl Home {
    pub fn open(path: &Path) -> Result<Home> {
        let shown = path.display();
        let file = path.join(FILE_NAME);
        if !path.join(CERTIFICATE).exists() {
            return Err(Error::invalid(format!("{shown} is no member's home: `orq-sql keygen` or `init` makes one")));
        }
        if !file.exists() {
            return Err(Error::invalid(format!("{shown} has no {FILE_NAME} yet: copy the federation's file there")));
        }
        let name = Member::from_certificate(&path.join(CERTIFICATE))?.name;
        let federation = Federation::read(&file)?;
        let me = federation.member(&name).ok_or_else(|| {
            Error::failed(format!("{} does not list {name}: its certificate must be added", file.display()))
        })?;
        let member = &federation.members[me];
        if member.certificate.has_expired() {
            return Err(Error::failed(format!(
                "the certificate of {name} expired on {}: make a new one with `orq-sql keygen --renew`, and have it \
                 added to {FILE_NAME}",
                member.expiry()
            )));
        }
        let mut identity = load_key(&path.join(KEY), member)?;
        if identity.is_none() {
            identity = load_key(&path.join(PREVIOUS_KEY), member)?;
        }
        let identity = identity.ok_or_else(|| wrong_key(path, &federation, member))?;
        Ok(Home { path: path.into(), config_summary: ConfigSummary::of(&federation), federation, me, identity })
    }

    /// Makes the home of one who acts for member `me` under a key of its own, such as a deputy or a worker. It has no
    /// folder.
    pub fn of_delegate(federation: &str, me: usize, identity: Identity) -> Result<Home> {
        let federation = Federation::from_text(federation)?;
        if me >= federation.members.len() {
            return Err(Error::invalid(format!("{FILE_NAME} has no member number {me}")));
        }
        Ok(Home { path: PathBuf::new(), config_summary: ConfigSummary::of(&federation), federation, me, identity })
    }

    /// Makes a home with a new key, and returns the path of its certificate.
    pub fn create(path: &Path, name: &str, days: u32) -> Result<PathBuf> {
        check_name(name)?;
        if path.join(KEY).exists() {
            return Err(Error::invalid(format!("{} has a key already: --renew makes a new one", path.display())));
        }
        write_key(path, name, days)
    }

    /// Makes a new key. The one that the home's `federation.toml` pins serves until that lists the new certificate.
    pub fn renew(path: &Path, days: u32) -> Result<PathBuf> {
        let name = Member::from_certificate(&path.join(CERTIFICATE))?.name;
        let federation = Federation::read(&path.join(FILE_NAME)).ok();
        let previous_is_pinned = match federation.as_ref().and_then(|federation| federation.member_named(&name)) {
            Some(member) => load_key(&path.join(PREVIOUS_KEY), member)?.is_some(),
            None => false,
        };
        if !previous_is_pinned && path.join(KEY).exists() {
            files::rename(&path.join(KEY), &path.join(PREVIOUS_KEY)).map_err(Error::of_file("write to", path))?;
        }
        write_key(path, &name, days)
    }

    pub fn federation(&self) -> &Federation {
        &self.federation
    }

    pub fn member(&self) -> &Member {
        &self.federation.members[self.me]
    }

    pub fn name(&self) -> &str {
        &self.member().name
    }

    /// Returns a line for each certificate that has expired or soon will.
    pub fn expiry_warnings(&self) -> Vec<String> {
        let soon = SystemTime::now() + DAY * EXPIRY_WARNING_DAYS;
        let ending = self.federation.members.iter().filter(|member| member.certificate.expires() < soon);
        ending.map(|member| format!("the certificate of {} ends on {}", member.name, member.expiry())).collect()
    }
}

/// Refuses a secret file that other users have access to.
pub fn check_private(path: &Path) -> Result<()> {
    if orq_private::is_exposed(path) {
        let command = orq_private::command_to_restrict(path);
        return Err(Error::invalid(format!("other users have access to {}: run `{command}`", path.display())));
    }
    Ok(())
}

/// Returns `None` if there is no such file, or it is not the key of `member`.
fn load_key(path: &Path, member: &Member) -> Result<Option<Identity>> {
    if !path.exists() {
        return Ok(None);
    }
    check_private(path)?;
    let key = Zeroizing::new(fs::read_to_string(path).map_err(Error::of_file("read", path))?);
    Ok(Identity::from_pem(&key, member.certificate.clone()).ok())
}

/// Explains why the home has no key for the certificate of `member`.
fn wrong_key(home: &Path, federation: &Federation, member: &Member) -> Error {
    let path = home.join(KEY);
    let name = &member.name;
    if let Err(unreadable) = read_text(&path).map(Zeroizing::new) {
        return unreadable;
    }
    let holder = federation.members.iter().find(|other| matches!(load_key(&path, other), Ok(Some(_))));
    Error::failed(match holder {
        Some(other) => format!("{} is the key of {}, not of {name}: were they swapped?", path.display(), other.name),
        None => format!(
            "the certificate that {FILE_NAME} lists for {name} is not that of {}: have {} added to it",
            path.display(),
            home.join(CERTIFICATE).display()
        ),
    })
}

fn write_key(home: &Path, name: &str, days: u32) -> Result<PathBuf> {
    if !(1..=36_500).contains(&days) {
        return Err(Error::invalid("a certificate lasts from 1 to 36500 days"));
    }
    let (key, certificate) = generate_key(name, SystemTime::now() + DAY * days).map_err(Error::failed)?;
    let unwritable = |why| Error::of_file("write to", home)(why).with_kind(ErrorKind::Invalid);
    files::create_private_dir(home).map_err(unwritable)?;
    files::replace(&home.join(KEY), key.as_bytes()).map_err(unwritable)?;
    fs::write(home.join(CERTIFICATE), certificate.to_pem()).map_err(unwritable)?;
    Ok(home.join(CERTIFICATE))
}
