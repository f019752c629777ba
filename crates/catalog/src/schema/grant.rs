//! `GRANT INSERT`, which says who may add rows to a table.

use std::collections::BTreeSet;

use orq_error::excerpt;
use sqlparser::ast::{Action, Grant, GrantObjects, Grantee, GranteeName, GranteesType, ObjectName, Privileges};

use crate::error::SqlError;

const GRANT_HELP: &str = "write GRANT INSERT ON table TO owner, owner; or TO PUBLIC";

/// After `TO`, the parser reads these words as kinds of grantees.
const GRANTEE_KINDS: [&str; 7] = ["application", "database", "group", "public", "role", "share", "user"];

/// The owners that a schema allows to add rows to a table.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Inserters {
    /// The grant is `TO PUBLIC`, so every owner may.
    pub is_public: bool,
    /// The names are in lower case, since no two members' names differ only in case.
    pub named: BTreeSet<String>,
}

impl Inserters {
    /// Returns whether the table has no grant at all.
    pub fn is_empty(&self) -> bool {
        !self.is_public && self.named.is_empty()
    }

    /// Lists the named owners that are not among `owners`.
    pub fn named_except<'a>(&self, owners: impl IntoIterator<Item = &'a str>) -> Vec<&str> {
        let owners: BTreeSet<String> = owners.into_iter().map(str::to_ascii_lowercase).collect();
        self.named.iter().filter(|name| !owners.contains(*name)).map(String::as_str).collect()
    }

    pub(super) fn add(&mut self, grantee: &Grantee) -> Result<(), SqlError> {
        let ident = match &grantee.name {
            Some(GranteeName::ObjectName(name)) if name.0.len() == 1 => name.0[0].as_ident(),
            _ => None,
        };
        match (&grantee.grantee_type, ident) {
            (GranteesType::Public, _) => self.is_public = true,
            (GranteesType::None | GranteesType::Role | GranteesType::User, Some(ident)) => {
                self.named.insert(ident.value.to_ascii_lowercase());
            }
            _ => {
                return Err(
                    SqlError::new(format!("{} is no owner's name", excerpt(&grantee.to_string()))).help(GRANT_HELP)
                );
            }
        }
        Ok(())
    }
}

/// Returns the tables of a `GRANT INSERT`. Any other grant is refused, since nothing would enforce it.
pub(super) fn tables_of(grant: &Grant) -> Result<&[ObjectName], SqlError> {
    let is_insert = matches!(&grant.privileges, Privileges::Actions(actions)
        if matches!(actions[..], [Action::Insert { columns: None }]));
    let has_clauses = grant.with_grant_option
        || grant.as_grantor.is_some()
        || grant.granted_by.is_some()
        || grant.current_grants.is_some();
    match &grant.objects {
        Some(GrantObjects::Tables(tables)) if is_insert && !has_clauses => Ok(tables),
        _ => Err(SqlError::new("a schema grants only INSERT on whole tables; each owner's policy grants the rest")
            .help(GRANT_HELP)),
    }
}

/// Writes a name so that a `GRANT` reads it back as that name.
pub(super) fn quote_if_needed(name: &str) -> String {
    let is_word = name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_');
    if is_word && name.starts_with(|first: char| first.is_ascii_lowercase()) && !GRANTEE_KINDS.contains(&name) {
        return name.into();
    }
    format!("\"{}\"", name.replace('"', "\"\""))
}
