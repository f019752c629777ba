//! A member's folder: its key, its certificate, its copy of `federation.toml` and, for a party, its store.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use orq_error::{Error, ErrorKind, Result};
use orq_mpc::Scheme;
use orq_net::{Identity, generate_key};
use zeroize::Zeroizing;

use super::config::{Draft, FILE_NAME, Federation, Member, Role, Terms, check_name, read_text};
use super::files;
use super::units::DAY;

const KEY: &str = "key.pem";
/// After a renewal, the key that `federation.toml` may still pin.
const PREVIOUS_KEY: &str = "previous-key.pem";
const CERTIFICATE: &str = "certificate.pem";
const TRIAL_DAYS: u32 = 3650;
const EXPIRY_WARNING_DAYS: u32 = 30;

pub struct Home {
    pub path: PathBuf,
    pub federation: Federation,
    pub(crate) terms: Terms,
    /// A place among the federation's members.
    pub me: usize,
    pub(crate) identity: Identity,
}

impl Home {
    pub fn open(path: &Path) -> Result<Home> {
        let shown = path.display();
        let file = path.join(FILE_NAME);
        if !path.join(CERTIFICATE).exists() {
            return Err(Error::invalid(format!("{shown} is no member's home: `orq-sql keygen` or `init` makes one")));
        } else if !file.exists() {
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
        let identity = load_key(&path.join(KEY), member)?;
        let identity = identity.map_or_else(|| load_key(&path.join(PREVIOUS_KEY), member), |it| Ok(Some(it)))?;
        let identity = identity.ok_or_else(|| wrong_key(path, &federation, member))?;
        Ok(Home { path: path.into(), terms: Terms::of(&federation), federation, me, identity })
    }

    /// Makes a home with a new key, and gives the path of its certificate.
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
        let pinned = federation.as_ref().and_then(|it| it.members.get(it.member(&name)?));
        let previous_serves = pinned.map(|member| load_key(&path.join(PREVIOUS_KEY), member)).transpose()?;
        if previous_serves.flatten().is_none() && path.join(KEY).exists() {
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

    /// A line for each certificate that has expired or soon will.
    pub fn expiry_warnings(&self) -> Vec<String> {
        let soon = SystemTime::now() + DAY * EXPIRY_WARNING_DAYS;
        let ending = self.federation.members.iter().filter(|member| member.certificate.expires() < soon);
        ending.map(|member| format!("the certificate of {} ends on {}", member.name, member.expiry())).collect()
    }
}

/// Refuses a secret file that other users have access to.
pub fn check_private(path: &Path) -> Result<()> {
    match files::is_exposed(path) {
        true => Err(Error::invalid(format!("other users have access to {0}: run `chmod 600 {0}`", path.display()))),
        false => Ok(()),
    }
}

/// `None` if there is no such file, or it is not the key of `member`.
fn load_key(path: &Path, member: &Member) -> Result<Option<Identity>> {
    if !path.exists() {
        return Ok(None);
    }
    check_private(path)?;
    let key = Zeroizing::new(fs::read_to_string(path).map_err(Error::of_file("read", path))?);
    Ok(Identity::from_pem(&key, member.certificate.clone()).ok())
}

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
    let written = files::create_private_dir(home)
        .and_then(|()| files::replace(&home.join(KEY), key.as_bytes()))
        .and_then(|()| fs::write(home.join(CERTIFICATE), certificate.to_pem()));
    written.map_err(|why| Error::of_file("write to", home)(why).with_kind(ErrorKind::Invalid))?;
    Ok(home.join(CERTIFICATE))
}

/// A federation on loopback, with all homes in one folder.
pub struct Trial<'a> {
    pub scheme: Scheme,
    pub schema_sql: &'a str,
    pub text_bytes: u32,
    pub owners: &'a [String],
    pub analysts: &'a [String],
    pub base_port: u16,
}

/// A member's name, roles and address.
type Seat = (String, Vec<Role>, Option<String>);

impl Trial<'_> {
    /// Makes a home for each member under `folder`, or nothing.
    pub fn create(&self, folder: &Path) -> Result<Federation> {
        let mut draft = Draft::new(self.scheme, self.schema_sql, self.text_bytes)?;
        draft.set_trial();
        let seats = self.seats()?;
        if fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(Error::invalid(format!("{} is not empty", folder.display())));
        }
        let mut write = || {
            for (name, roles, address) in &seats {
                let mut member = Member::from_certificate(&Home::create(&folder.join(name), name, TRIAL_DAYS)?)?;
                member.roles.extend(roles);
                member.address.clone_from(address);
                draft.set_member(&member)?;
            }
            for (name, ..) in seats.iter() {
                draft.write(&folder.join(name).join(FILE_NAME))?;
            }
            Ok(draft.check()?.0)
        };
        write().inspect_err(|_| {
            for (name, ..) in seats.iter() {
                _ = fs::remove_dir_all(folder.join(name));
            }
        })
    }

    /// A name that is given twice has both roles.
    fn seats(&self) -> Result<Vec<Seat>> {
        let mut seats = Vec::new();
        for server in 0..self.scheme.members() {
            let port = self.base_port.checked_add(server as u16).filter(|_| self.base_port > 0);
            let port = port.ok_or_else(|| Error::invalid("the parties' ports must be from 1 to 65535"))?;
            // The dealer's name lets `party*` list all that must be started.
            let (name, role) = match self.scheme.dealer() {
                Some(dealer) if dealer == server => ("party-dealer".to_owned(), Role::Dealer),
                _ => (format!("party{server}"), Role::Party),
            };
            seats.push((name, vec![role], Some(format!("127.0.0.1:{port}"))));
        }
        let owners = self.owners.iter().map(|name| (name, Role::Owner));
        for (name, role) in owners.chain(self.analysts.iter().map(|name| (name, Role::Analyst))) {
            check_name(name)?;
            match seats.iter_mut().find(|(known, ..)| known == name) {
                Some((_, roles, _)) => roles.push(role),
                None => seats.push((name.clone(), vec![role], None)),
            }
        }
        Ok(seats)
    }
}
