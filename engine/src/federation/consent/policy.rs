//! An owner's policy as the parties store it.

use std::collections::BTreeSet;

use orq_catalog::Schema;
use orq_error::{Error, Result, excerpt};
use orq_policy::{Audience, Policy, PolicyError};
use serde::{Deserialize, Serialize};

use super::scope::WildcardScope;
use crate::federation::config::Federation;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct InstalledPolicy {
    /// The serial number of the statement that set it.
    pub serial: u64,
    /// When it was set, in seconds since 1970.
    pub time: u64,
    pub text: String,
    /// Only a policy that the first release stored has none, until the parties next take a snapshot.
    #[serde(default)]
    pub(super) scope: Option<WildcardScope>,
    /// It allows nothing until it is set again, since the schema or its owner's key has changed.
    #[serde(default)]
    pub is_lapsed: bool,
}

impl InstalledPolicy {
    /// Returns the rules as they hold, with each `*` that allows something covering only what the owner signed for.
    pub(super) fn parse(&self, schema: &Schema, is_trial: bool) -> std::result::Result<Policy, PolicyError> {
        let mut policy = Policy::parse_signed(&self.text, schema)?;
        if self.is_lapsed {
            return Err(PolicyError("it has lapsed, and must be set again".into()));
        }
        if let Some(scope) = &self.scope {
            scope.check_names(schema)?;
            scope.narrow(&mut policy, schema, is_trial);
        }
        Ok(policy)
    }

    /// Returns the rules as they hold in this federation, if they still fit its schema.
    pub fn rules(&self, federation: &Federation) -> Option<Policy> {
        self.parse(&federation.schema, federation.is_trial).ok()
    }

    /// Names the columns and members of the federation that its `*` does not cover, because they came later.
    pub fn uncovered(&self, federation: &Federation) -> Vec<String> {
        let tables = Vec::from_iter(0..federation.schema.tables.len());
        let members = if federation.is_trial { BTreeSet::new() } else { federation.member_names() };
        self.uncovered_among(&federation.schema, &tables, &members)
    }

    pub(super) fn uncovered_among(&self, schema: &Schema, tables: &[usize], members: &BTreeSet<String>) -> Vec<String> {
        let Some(scope) = &self.scope else { return Vec::new() };
        let Ok(policy) = Policy::parse_signed(&self.text, schema) else { return Vec::new() };
        let columns = scope.later_columns(&policy, schema).into_iter().filter(|column| tables.contains(&column.table));
        let members = members.iter().filter(|member| scope.is_later_member(&policy, member));
        let views = scope.changed_views(&policy, schema).into_iter();
        let views = views.map(|view| format!("the present definition of {}", schema.views[view].name));
        members.cloned().chain(columns.map(|column| column.name(schema))).chain(views).collect()
    }
}

/// Reads a policy that is about to be signed, and checks the columns of its views too.
pub(crate) fn parse_new_policy(text: &str, schema: &Schema) -> std::result::Result<Policy, String> {
    let policy = Policy::parse(text, schema).map_err(|fault| fault.to_string())?;
    orq_planner::check_view_grants(&policy, schema).map_err(|fault| fault.message)?;
    Ok(policy)
}

/// Refuses a policy that puts a limit on someone who is no member, since a misspelt name must not lift a limit.
///
/// `lacks` says where the name is missing, such as "the roster has".
pub(crate) fn check_limited_members(policy: &Policy, is_member: impl Fn(&str) -> bool, lacks: &str) -> Result {
    let blocked = policy.blocks.iter().map(|rule| &rule.to);
    let required = policy.requirements.iter().map(|rule| &rule.to);
    let thresholded = policy.thresholds.iter().map(|rule| &rule.to);
    for audience in blocked.chain(required).chain(thresholded) {
        let Audience::Only(names) = audience else { continue };
        if let Some(stranger) = names.iter().find(|name| !is_member(name)) {
            let fault = format!("{lacks} no member {}", excerpt(stranger));
            return Err(Error::invalid(format!("{fault}, so the rule that limits it would hold for nobody")));
        }
    }
    Ok(())
}
