//! A copy of `federation.toml` in brief, so that two members can tell how theirs differ.

use std::collections::{BTreeMap, BTreeSet};

use orq_error::excerpt;
use serde::{Deserialize, Serialize};

use super::Federation;
use super::definition::object_digests;
use super::member::Member;
use crate::federation::id::Digest;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terms {
    /// Each key with its value.
    settings: BTreeMap<String, String>,
    /// The parties in their order, and the dealer.
    servers: Vec<String>,
    schema: BTreeMap<String, Digest>,
    /// The members, and which of them may insert into each table. The parties alone enforce these.
    members: BTreeMap<String, Digest>,
}

impl Terms {
    pub fn of(federation: &Federation) -> Terms {
        let settings = [
            ("protocol", federation.scheme.to_string()),
            ("timeout_seconds", federation.timeout.as_secs().to_string()),
            ("max_key_collisions", federation.max_key_collisions.to_string()),
            ("trial", federation.is_trial.to_string()),
            ("text_bytes", federation.schema.text_bytes.to_string()),
        ];
        let entry = |it: &Member| {
            (format!("member {}", it.name), Digest::of("member", &(&it.roles, &it.address, it.certificate.der())))
        };
        let granted = federation.schema.tables.iter().filter(|table| !table.inserters.is_empty());
        let grants = granted.map(|table| {
            let digest = Digest::of("grant", &(table.inserters.is_public, &table.inserters.named));
            (format!("GRANT INSERT ON {}", table.name), digest)
        });
        Terms {
            settings: settings.into_iter().map(|(key, value)| (key.to_owned(), value)).collect(),
            servers: federation.members.iter().take(federation.scheme.members()).map(|it| it.name.clone()).collect(),
            schema: object_digests(&federation.schema),
            members: federation.members.iter().map(entry).chain(grants).collect(),
        }
    }

    /// What keeps `us` and `them` from working together. Only parties need the same members and grants, so that an
    /// owner or analyst can join without every other's copy changing.
    pub(crate) fn difference(&self, theirs: &Terms, us: &str, them: &str, with_members: bool) -> Option<String> {
        let setting = ["protocol"].into_iter().chain(self.settings.keys().map(String::as_str)).find_map(|key| {
            let ours = self.settings.get(key)?;
            let theirs = theirs.settings.get(key).map_or("nothing", |it| it);
            (ours != theirs).then(|| format!("{us} has {key} = {ours}, and {them} has {}", excerpt(theirs)))
        });
        let servers = || {
            let ours = self.servers.join(", ");
            let theirs = theirs.servers.join(", ");
            (ours != theirs).then(|| format!("{us} lists the parties {ours}, and {them} lists {}", excerpt(&theirs)))
        };
        let schema = || Some(format!("in the schema, {}", entry_difference(&self.schema, &theirs.schema, us, them)?));
        let members = || entry_difference(&self.members, &theirs.members, us, them).filter(|_| with_members);
        let difference = setting.or_else(servers).or_else(schema).or_else(members)?;
        Some(format!("{us} and {them} have different copies of federation.toml: {difference}"))
    }
}

fn entry_difference(
    ours: &BTreeMap<String, Digest>,
    theirs: &BTreeMap<String, Digest>,
    us: &str,
    them: &str,
) -> Option<String> {
    let names: BTreeSet<&String> = ours.keys().chain(theirs.keys()).collect();
    // An entry that only one has may be why others have moved, so it is told first.
    let lone = names.iter().find(|name| ours.contains_key(**name) != theirs.contains_key(**name));
    let lone =
        lone.map(|name| format!("only {} has {}", if ours.contains_key(*name) { us } else { them }, excerpt(name)));
    lone.or_else(|| Some(format!("{} differs", names.iter().find(|name| ours[**name] != theirs[**name])?)))
}
