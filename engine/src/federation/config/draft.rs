//! Edits `federation.toml`, and keeps its comments.

use std::path::Path;

use orq_error::{Error, ErrorKind, Result};
use orq_mpc::Scheme;
use toml_edit::{Array, ArrayOfTables, DocumentMut, Item, Table, value};

use super::federation::{DEFAULT_MAX_KEY_COLLISIONS, DEFAULT_TIMEOUT_SECONDS, Federation, VERSION};
use super::member::Member;
use crate::federation::files::{self, in_file, read_text};

/// A `federation.toml` that may still lack parties.
pub struct Draft(DocumentMut);

impl Draft {
    pub fn new(scheme: Scheme, schema_sql: &str, text_bytes: u32) -> Result<Draft> {
        let text = format!(
            "# Every member keeps a copy of this file. It holds no secret.\nversion = {VERSION}\n\
             protocol = \"{scheme}\"\ntimeout_seconds = {DEFAULT_TIMEOUT_SECONDS}\n\
             max_key_collisions = {DEFAULT_MAX_KEY_COLLISIONS}\ntext_bytes = {text_bytes}\n"
        );
        let mut draft = Draft(text.parse().map_err(Error::invalid)?);
        draft.set_schema(schema_sql);
        draft.check()?;
        Ok(draft)
    }

    pub fn read(path: &Path) -> Result<Draft> {
        read_text(path)?.parse().map(Draft).map_err(|why| in_file(path, Error::invalid(why)))
    }

    pub(crate) fn set_trial(&mut self) {
        self.0["trial"] = value(true);
    }

    pub fn set_schema(&mut self, sql: &str) {
        self.0["schema"] = value(sql.replace("\r\n", "\n"));
    }

    /// Adds the member, or replaces the entry of its name. It keeps the roles and address that `member` leaves out.
    /// Returns whether there was such an entry.
    pub fn set_member(&mut self, member: &Member) -> Result<bool> {
        let entries = self.entries()?;
        let is_listed = entries.iter().any(|entry| is_named(entry, &member.name));
        if !is_listed {
            entries.push(Table::from_iter([("name", &member.name)]));
        }
        for entry in entries.iter_mut().filter(|entry| is_named(entry, &member.name)) {
            if !member.roles.is_empty() || !entry.contains_key("roles") {
                entry["roles"] = value(Array::from_iter(member.roles.iter().map(ToString::to_string)));
            }
            if let Some(address) = &member.address {
                entry["address"] = value(address);
            }
            let key = if member.invitation.is_some() { "invitation" } else { "certificate" };
            entry.retain(|other, _| other == key || !["certificate", "invitation", "proposed_policy"].contains(&other));
            entry[key] = value(member.listed_certificate().to_pem());
            if let Some(policy) = member.invitation.as_ref().and_then(|invitation| invitation.policy.as_ref()) {
                entry["proposed_policy"] = value(policy);
            }
        }
        Ok(is_listed)
    }

    pub fn remove_member(&mut self, name: &str) -> Result {
        let entries = self.entries()?;
        let Some(place) = entries.iter().position(|entry| is_named(entry, name)) else {
            return Err(Error::invalid(format!("there is no member {name}")));
        };
        entries.remove(place);
        Ok(())
    }

    /// Returns what the draft says, and why it cannot serve yet, if so.
    pub fn check(&self) -> Result<(Federation, Option<Error>)> {
        let federation = Federation::parse(&self.0.to_string())?;
        let missing = federation.check_complete().err();
        Ok((federation, missing))
    }

    /// Leaves the file as it was if the draft has a fault.
    pub fn write(&self, path: &Path) -> Result {
        self.check()?;
        let text = self.0.to_string();
        // A new file gets the usual mode, since it is made to be handed around.
        let written = if path.exists() { files::replace(path, text.as_bytes()) } else { std::fs::write(path, text) };
        written.map_err(|why| Error::of_file("write", path)(why).with_kind(ErrorKind::Invalid))
    }

    fn entries(&mut self) -> Result<&mut ArrayOfTables> {
        let entries = self.0.entry("member").or_insert(Item::ArrayOfTables(ArrayOfTables::new()));
        entries.as_array_of_tables_mut().ok_or_else(|| Error::invalid("members must be written as [[member]] tables"))
    }
}

fn is_named(entry: &Table, name: &str) -> bool {
    entry.get("name").and_then(Item::as_str) == Some(name)
}
