//! A member's folder: its key, its certificate, its copy of `federation.toml` and, for a party, its store.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use orq_error::{Error, ErrorKind, Result};
use orq_net::{Identity, generate_key};
use zeroize::Zeroizing;

use super::config::{ConfigSummary, FILE_NAME, Federation, KeyBinding, KeyBindings, Member, check_name};
use super::files::{self, read_text};
use super::units::DAY;

const KEY: &str = "key.pem";
/// After a renewal, this holds the key that `federation.toml` may still pin.
const PREVIOUS_KEY: &str = "previous-key.pem";
const CERTIFICATE: &str = "certificate.pem";
/// An invited member keeps here the proof that its key has taken the place of its token's.
const BINDING: &str = "joined.json";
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
            return Err(Error::invalid(format!(
                "{shown} is no member's home: `orq-sql join`, `keygen` or `init` makes one"
            )));
        }
        if !file.exists() {
            return Err(Error::invalid(format!("{shown} has no {FILE_NAME} yet: copy the federation's file there")));
        }
        let name = Member::from_certificate(&path.join(CERTIFICATE))?.name;
        let federation = read_federation(path)?;
        let me = federation.member(&name).ok_or_else(|| {
            Error::failed(format!("{} does not list {name}: its certificate must be added", file.display()))
        })?;
        let member = &federation.members[me];
        if !member.has_key() {
            return Err(Error::invalid(format!("{name} has yet to join: run `orq-sql join` with its token")));
        }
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
        Ok(Home { path: path.into(), ..Home::without_folder(federation, me, identity) })
    }

    /// Opens a home under the key that a renewal has made, if its `federation.toml` does not list that yet.
    pub(super) fn with_renewed_key(path: &Path) -> Option<Home> {
        let renewed = Member::from_certificate(&path.join(CERTIFICATE)).ok()?;
        let federation = read_federation(path).ok()?;
        let me =
            federation.member(&renewed.name).filter(|&me| federation.members[me].certificate != renewed.certificate)?;
        let identity = load_key(&path.join(KEY), &renewed).ok()??;
        Some(Home::without_folder(federation, me, identity))
    }

    pub(super) fn without_folder(federation: Federation, me: usize, identity: Identity) -> Home {
        Home { path: PathBuf::new(), config_summary: ConfigSummary::of(&federation), federation, me, identity }
    }

    /// Returns this home as it is once it knows the keys of the members that have joined.
    pub fn with_keys(&self, bindings: &KeyBindings) -> Result<Home> {
        let federation = self.federation.with_keys(bindings)?;
        Ok(Home { path: self.path.clone(), ..Home::without_folder(federation, self.me, self.identity.clone()) })
    }

    /// Makes the home of one who acts for member `me` under a key of its own, such as a deputy or a worker. It has no
    /// folder.
    pub fn of_delegate(federation: &str, me: usize, identity: Identity) -> Result<Home> {
        let federation = Federation::from_text(federation)?;
        if me >= federation.members.len() {
            return Err(Error::invalid(format!("{FILE_NAME} has no member number {me}")));
        }
        Ok(Home::without_folder(federation, me, identity))
    }

    /// Makes a home with a new key, and returns the path of its certificate.
    pub fn create(path: &Path, name: &str, days: u32) -> Result<PathBuf> {
        check_name(name)?;
        if path.join(KEY).exists() {
            return Err(Error::invalid(format!("{} has a key already: --renew makes a new one", path.display())));
        }
        write_key(path, name, days)
    }

    /// Makes the home of the member that a token invites, and returns the binding of its new key. That is written last,
    /// so a home without one can be made again. An earlier key is kept.
    pub(super) fn create_invited(
        path: &Path,
        token: &Identity,
        federation: &Federation,
        days: u32,
    ) -> Result<KeyBinding> {
        let name = token.certificate().name();
        let occupied =
            |by: &str| Error::invalid(format!("{} is the home of {by}: pass another --home", path.display()));
        if let Ok(other) = Member::from_certificate(&path.join(CERTIFICATE))
            && other.name != name
        {
            return Err(occupied(&other.name));
        }
        let file = path.join(FILE_NAME);
        if file.exists() && Federation::read(&file)?.trust_digest() != federation.trust_digest() {
            return Err(occupied("a member of another federation"));
        }
        if path.join(KEY).exists() {
            files::rename(&path.join(KEY), &path.join(PREVIOUS_KEY)).map_err(Error::of_file("write to", path))?;
        }
        let member = Member::from_certificate(&write_key(path, name, days)?)?;
        let own = load_key(&path.join(KEY), &member)?.ok_or_else(|| wrong_key(path, federation, &member))?;
        let binding = KeyBinding::sign(token, &own)?;
        Home::write_federation(path, federation)?;
        let json = serde_json::to_vec(&binding).map_err(Error::failed)?;
        files::replace(&path.join(BINDING), &json).map_err(Error::of_file("write to", path))?;
        Ok(binding)
    }

    /// Reads the binding that a join has left in the home.
    pub(super) fn binding(path: &Path) -> Option<KeyBinding> {
        serde_json::from_slice(&fs::read(path.join(BINDING)).ok()?).ok()
    }

    pub(super) fn write_federation(path: &Path, federation: &Federation) -> Result {
        let file = path.join(FILE_NAME);
        files::replace(&file, federation.text.as_bytes()).map_err(Error::of_file("write", &file))
    }

    /// Makes a new key. The one that the home's `federation.toml` pins serves until that lists the new certificate.
    pub fn renew(path: &Path, days: u32) -> Result<PathBuf> {
        let name = Member::from_certificate(&path.join(CERTIFICATE))?.name;
        let federation = read_federation(path).ok();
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
        let ending =
            self.federation.members.iter().filter(|member| member.has_key() && member.certificate.expires() < soon);
        ending.map(|member| format!("the certificate of {} ends on {}", member.name, member.expiry())).collect()
    }
}

/// Reads a home's `federation.toml`, with its member's own key if that has joined by an invitation there.
fn read_federation(home: &Path) -> Result<Federation> {
    let federation = Federation::read(&home.join(FILE_NAME))?;
    let Some(binding) = Home::binding(home) else { return Ok(federation) };
    let mut invitations = federation.members.iter().flat_map(|member| &member.invitation);
    match invitations.find(|invitation| binding.verify(&invitation.certificate).is_ok()) {
        Some(invitation) => federation.with_keys(&KeyBindings::from([(invitation.id(), binding)])),
        None => Ok(federation.clone()),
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
    // The certificate gets the usual mode, since it is made to be handed around.
    let mut file = fs::File::create(home.join(CERTIFICATE)).map_err(unwritable)?;
    file.write_all(certificate.to_pem().as_bytes()).and_then(|()| file.sync_all()).map_err(unwritable)?;
    Ok(home.join(CERTIFICATE))
}
