//! Reads and checks `federation.toml`.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use orq_catalog::{DEFAULT_TEXT_BYTES, MAX_TEXT_BYTES, Schema};
use orq_error::{Error, NetError, Result};
use orq_mpc::Scheme;
use serde::Deserialize;

use super::member::{self, Member, Role};
use super::schema::{find_table, object_digests, parse_schema};
use crate::federation::files::{in_file, read_text};
use crate::federation::id::Digest;

pub(crate) const FILE_NAME: &str = "federation.toml";
pub(super) const VERSION: u32 = 1;
pub(crate) const DEFAULT_TIMEOUT_SECONDS: u64 = 20;
pub(crate) const DEFAULT_MAX_KEY_COLLISIONS: u32 = 10;

#[derive(Clone, Debug)]
pub struct Federation {
    pub scheme: Scheme,
    pub schema: Arc<Schema>,
    pub schema_sql: String,
    /// The parties come first, in their order, then the dealer, then the others.
    pub members: Vec<Member>,
    pub timeout: Duration,
    pub max_key_collisions: u32,
    pub is_trial: bool,
    /// The file as it was read, for those who act for a member and have no copy.
    pub text: String,
    pub(super) fingerprint: OnceLock<String>,
}

/// The keys of the file, before they are checked.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ConfigFile {
    #[serde(rename = "version")]
    _version: u32,
    protocol: String,
    timeout_seconds: Option<u64>,
    max_key_collisions: Option<u32>,
    text_bytes: Option<u32>,
    #[serde(default)]
    trial: bool,
    schema: String,
    #[serde(default, rename = "member")]
    members: Vec<member::Entry>,
}

impl Federation {
    pub fn read(path: &Path) -> Result<Federation> {
        Federation::from_text(&read_text(path)?).map_err(|error| in_file(path, error))
    }

    pub(crate) fn from_text(text: &str) -> Result<Federation> {
        let federation = Federation::parse(text)?;
        federation.check_complete()?;
        Ok(federation)
    }

    /// Checks all but that no party is missing.
    pub(super) fn parse(text: &str) -> Result<Federation> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        // A later version may have other keys, so its number is read first.
        let Versioned { version } = toml_edit::de::from_str(text).map_err(Error::invalid)?;
        if version != VERSION {
            return Err(Error::invalid(format!("it has version {version}, and this release reads version {VERSION}")));
        }
        let file: ConfigFile = toml_edit::de::from_str(text).map_err(Error::invalid)?;
        let timeout = file.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        if !(1..=3600).contains(&timeout) {
            return Err(Error::invalid("timeout_seconds must be from 1 to 3600"));
        }
        let text_bytes = file.text_bytes.unwrap_or(DEFAULT_TEXT_BYTES);
        if !(1..=MAX_TEXT_BYTES).contains(&text_bytes) {
            return Err(Error::invalid(format!("text_bytes must be from 1 to {MAX_TEXT_BYTES}")));
        }
        if file.max_key_collisions == Some(0) {
            return Err(Error::invalid("max_key_collisions must be at least 1"));
        }
        let scheme: Scheme = file.protocol.parse().map_err(Error::invalid)?;
        Ok(Federation {
            scheme,
            schema: parse_schema(&file.schema, text_bytes)?,
            schema_sql: file.schema,
            members: member::read(file.members, scheme)?,
            timeout: Duration::from_secs(timeout),
            max_key_collisions: file.max_key_collisions.unwrap_or(DEFAULT_MAX_KEY_COLLISIONS),
            is_trial: file.trial,
            text: text.into(),
            fingerprint: OnceLock::new(),
        })
    }

    pub(super) fn check_complete(&self) -> Result {
        let scheme = self.scheme;
        let parties = self.with_role(Role::Party).count();
        if parties < scheme.parties() {
            return Err(Error::invalid(format!("{scheme} needs {} parties, and it lists {parties}", scheme.parties())));
        }
        if scheme.dealer().is_some() && self.with_role(Role::Dealer).count() == 0 {
            return Err(Error::invalid(format!("{scheme} needs a member with the role dealer")));
        }
        Ok(())
    }

    pub fn scheme(&self) -> Scheme {
        self.scheme
    }

    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    pub fn schema_sql(&self) -> &str {
        &self.schema_sql
    }

    pub fn schema_digest(&self) -> Digest {
        Digest::of("schema", &object_digests(&self.schema))
    }

    /// Whether an owner without a policy allows any query, instead of none.
    pub fn is_trial(&self) -> bool {
        self.is_trial
    }

    pub fn members(&self) -> &[Member] {
        &self.members
    }

    /// Finds the place of a member.
    pub fn member(&self, name: &str) -> Option<usize> {
        self.members.iter().position(|member| member.name == name)
    }

    pub fn member_named(&self, name: &str) -> Option<&Member> {
        self.members.iter().find(|member| member.name == name)
    }

    /// Whether a member of an earlier copy has kept its key and all its roles in this one.
    pub fn still_lists(&self, earlier: &Member) -> bool {
        let Some(member) = self.member_named(&earlier.name) else { return false };
        // An earlier copy may not have had the key that an invited member has bound since.
        let keys = [&member.certificate, member.listed_certificate()];
        member.roles.is_superset(&earlier.roles) && keys.contains(&&earlier.certificate)
    }

    /// Returns the names of the parties and the dealer.
    pub fn server_names(&self) -> impl Iterator<Item = &str> {
        (0..self.scheme.members()).map(|server| self.name(server))
    }

    pub fn member_names(&self) -> BTreeSet<String> {
        self.members.iter().map(|member| member.name.clone()).collect()
    }

    pub fn name(&self, member: usize) -> &str {
        self.members.get(member).map_or("an unknown member", |member| &member.name)
    }

    fn with_role(&self, role: Role) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(move |member| member.has(role))
    }

    /// Returns the error for a timeout. `what` is such as "party1 has sent nothing".
    pub fn timed_out(&self, what: impl std::fmt::Display) -> Error {
        Error::failed(format!("{what} for {} s (timeout_seconds in {FILE_NAME})", self.timeout.as_secs()))
    }

    /// Names the members in a fault of the links, which know them by number.
    pub fn blame(&self, error: NetError) -> Error {
        if let NetError::Silent { peer, .. } = error {
            return self.timed_out(format!("{} has sent nothing", self.name(peer)));
        }
        let mut error = Error::from(error).naming_members(|member| self.name(member));
        if error.origin.as_ref().is_some_and(|origin| self.member(origin).is_none()) {
            error.origin = None;
        }
        error
    }

    /// Returns the party that passes callers on to one that has no address.
    pub fn relay(&self) -> usize {
        if self.members[0].address.is_some() { 0 } else { 1 }
    }

    /// Finds the place of a table in the schema, by a name as a user types it.
    pub fn table(&self, name: &str) -> Result<usize> {
        find_table(&self.schema, name)
    }
}
