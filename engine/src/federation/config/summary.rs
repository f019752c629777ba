//! A copy of `federation.toml` in brief, so that two members can tell whether theirs differ, and how.

use std::collections::{BTreeMap, BTreeSet};

use orq_error::excerpt;
use serde::{Deserialize, Serialize};

use super::federation::Federation;
use super::member::format_fingerprint;
use super::schema::object_digests;
use crate::federation::id::{Digest, Hex};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ConfigSummary {
    pub(super) settings: BTreeMap<String, String>,
    /// The names of the parties in their order, and of the dealer.
    servers: Vec<String>,
    schema: BTreeMap<String, Digest>,
    /// The members, and which of them may insert into each table. The parties alone enforce these.
    members: BTreeMap<String, Digest>,
}

impl Federation {
    /// Returns what members compare, such as by telephone. Comments and layout do not change it.
    pub fn fingerprint(&self) -> String {
        self.fingerprint.get_or_init(|| format_fingerprint(Hex::of("federation", &ConfigSummary::of(self)))).clone()
    }

    /// Whether an owner or an analyst with this copy can work with parties that have the other.
    pub fn has_same_terms(&self, other: &Federation) -> bool {
        ConfigSummary::of(self).first_difference(&ConfigSummary::of(other), "", "", false).is_none()
    }
}

impl ConfigSummary {
    pub(crate) fn of(federation: &Federation) -> ConfigSummary {
        let settings = [
            ("protocol", federation.scheme.to_string()),
            ("timeout_seconds", federation.timeout.as_secs().to_string()),
            ("max_key_collisions", federation.max_key_collisions.to_string()),
            ("trial", federation.is_trial.to_string()),
            ("text_bytes", federation.schema.text_bytes.to_string()),
        ];
        let mut members = BTreeMap::new();
        for member in &federation.members {
            let mut digest = Digest::of("member", &(&member.roles, &member.address, member.listed_certificate().der()));
            if let Some(invitation) = &member.invitation {
                digest = Digest::of("invited member", &(digest, &invitation.policy));
            }
            members.insert(format!("member {}", member.name), digest);
        }
        for table in federation.schema.tables.iter().filter(|table| !table.inserters.is_empty()) {
            let digest = Digest::of("grant", &(table.inserters.is_public, &table.inserters.named));
            members.insert(format!("GRANT INSERT ON {}", table.name), digest);
        }
        let servers = federation.members.iter().take(federation.scheme.members());
        ConfigSummary {
            settings: settings.into_iter().map(|(key, value)| (key.to_owned(), value)).collect(),
            servers: servers.map(|server| server.name.clone()).collect(),
            schema: object_digests(&federation.schema),
            members,
        }
    }

    /// Says what keeps `us` and `them` from working together. Only parties need the same members and grants, so that an
    /// owner or analyst can join without every other's copy changing.
    pub(crate) fn difference(
        &self,
        theirs: &ConfigSummary,
        us: &str,
        them: &str,
        with_members: bool,
    ) -> Option<String> {
        let difference = self.first_difference(theirs, us, them, with_members)?;
        let remedy = if with_members {
            "all parties need the same copy, and take it on SIGHUP or `orq-sql reload`"
        } else {
            "`orq-sql sync` takes the parties' copy"
        };
        Some(format!("{us} and {them} have different copies of federation.toml: {difference}; {remedy}"))
    }

    fn first_difference(&self, theirs: &ConfigSummary, us: &str, them: &str, with_members: bool) -> Option<String> {
        for key in ["protocol"].into_iter().chain(self.settings.keys().map(String::as_str)) {
            let Some(our_value) = self.settings.get(key) else { continue };
            let their_value = theirs.settings.get(key).map_or("nothing", String::as_str);
            if our_value != their_value {
                return Some(format!("{us} has {key} = {our_value}, and {them} has {}", excerpt(their_value)));
            }
        }
        let our_servers = self.servers.join(", ");
        let their_servers = theirs.servers.join(", ");
        if our_servers != their_servers {
            return Some(format!("{us} lists the parties {our_servers}, and {them} lists {}", excerpt(&their_servers)));
        }
        if let Some(difference) = entry_difference(&self.schema, &theirs.schema, us, them) {
            return Some(format!("in the schema, {difference}"));
        }
        if with_members { entry_difference(&self.members, &theirs.members, us, them) } else { None }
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
    for &name in &names {
        if ours.contains_key(name) != theirs.contains_key(name) {
            let holder = if ours.contains_key(name) { us } else { them };
            return Some(format!("only {holder} has {}", excerpt(name)));
        }
    }
    let differing = names.into_iter().find(|&name| ours[name] != theirs[name])?;
    Some(format!("{differing} differs"))
}
