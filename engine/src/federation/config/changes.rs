//! Says how one copy of `federation.toml` differs from another, for a person who is about to take it.

use std::collections::BTreeSet;

use super::federation::Federation;
use super::member::Member;
use super::schema::{object_digests, table_digest};
use super::summary::ConfigSummary;
use crate::federation::id::Digest;

impl Federation {
    /// Hashes whom an owner trusts with its shares, and on what terms: the protocol, `trial`, and the names and keys of
    /// the parties and the dealer.
    pub(crate) fn trust_digest(&self) -> Digest {
        let servers = self.members.iter().take(self.scheme.members());
        let keys = Vec::from_iter(servers.map(|server| (&server.name, server.certificate.der())));
        Digest::of("trust", &(self.scheme.to_string(), self.is_trial, keys))
    }

    /// Returns a line for each way in which `new` differs. The lines quote that file, and are not escaped.
    pub fn changes_in(&self, new: &Federation) -> Vec<String> {
        let mut lines = Vec::new();
        let old_settings = ConfigSummary::of(self).settings;
        for (key, value) in ConfigSummary::of(new).settings {
            if old_settings[&key] != value {
                lines.push(format!("{key} changes from {} to {value}", old_settings[&key]));
            }
        }
        if !self.server_names().eq(new.server_names()) {
            lines.push(format!("the parties become {}", Vec::from_iter(new.server_names()).join(", ")));
        }
        for name in self.member_names().union(&new.member_names()) {
            match (self.member_named(name), new.member_named(name)) {
                (Some(before), Some(after)) => add_member_changes(before, after, &mut lines),
                (None, Some(after)) => lines.push(format!("{name} is a new member: {}", after.role_names())),
                (_, None) => lines.push(format!("{name} is no longer a member")),
            }
        }
        self.add_schema_changes(new, &mut lines);
        lines
    }

    fn add_schema_changes(&self, new: &Federation, lines: &mut Vec<String>) {
        let objects = |federation: &Federation| {
            let mut digests = object_digests(&federation.schema);
            // A table that has only moved is the same to its owners.
            for table in &federation.schema.tables {
                digests.insert(format!("table {}", table.name), table_digest(table));
            }
            digests
        };
        let before = objects(self);
        let after = objects(new);
        for name in BTreeSet::from_iter(before.keys().chain(after.keys())) {
            match (before.get(name), after.get(name)) {
                (None, _) => lines.push(format!("the schema gains {name}")),
                (_, None) => lines.push(format!("the schema loses {name}")),
                (old, new) if old != new => lines.push(format!("the schema changes {name}")),
                _ => {}
            }
        }
        if self.schema_sql != new.schema_sql {
            lines.push("the text of the schema changes:".into());
            lines.extend(lines_only_in(&self.schema_sql, &new.schema_sql).map(|line| format!("  - {line}")));
            lines.extend(lines_only_in(&new.schema_sql, &self.schema_sql).map(|line| format!("  + {line}")));
        }
    }
}

fn add_member_changes(before: &Member, after: &Member, lines: &mut Vec<String>) {
    let name = &after.name;
    if before.roles != after.roles {
        lines.push(format!("the roles of {name} change from {} to {}", before.role_names(), after.role_names()));
    }
    if before.address != after.address {
        lines.push(match &after.address {
            Some(address) => format!("{name} moves to {address}"),
            None => format!("{name} no longer has an address"),
        });
    }
    if before.listed_certificate() != after.listed_certificate() {
        lines.push(match after.invitation {
            Some(_) => format!("{name} has been invited anew"),
            None => format!("{name} has a new key, with the certificate {}", after.fingerprint()),
        });
    } else if before.invitation != after.invitation {
        lines.push(format!("the invitation of {name} proposes another policy"));
    }
}

fn lines_only_in<'a>(text: &'a str, other: &'a str) -> impl Iterator<Item = &'a str> {
    let others = BTreeSet::from_iter(other.lines().map(str::trim));
    text.lines().map(str::trim).filter(move |line| !line.is_empty() && !others.contains(line))
}
