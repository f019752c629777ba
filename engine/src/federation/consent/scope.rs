//! What a `*` or a view in a policy stood for when its owner signed it.
//!
//! Only the rules that allow something are held to that: grants and relaxations. Blocks, required steps and thresholds
//! cover later columns and members too.

use std::collections::{BTreeMap, BTreeSet};

use orq_catalog::Schema;
use orq_policy::{Audience, ColumnRef, Policy};
use serde::{Deserialize, Serialize};

use crate::federation::id::Digest;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct WildcardScope {
    /// The columns of each table that the policy's grants and relaxations covered. Places change, so these are names.
    columns: BTreeMap<String, BTreeSet<String>>,
    members: BTreeSet<String>,
    /// Each view that a grant names has the digest of its definition.
    #[serde(default)]
    views: BTreeMap<String, Digest>,
}

impl WildcardScope {
    /// Returns what the policy covers in a federation with this schema and these members.
    pub(crate) fn of(text: &str, schema: &Schema, members: BTreeSet<String>) -> WildcardScope {
        let policy = Policy::parse_signed(text, schema).ok();
        let covered = policy.as_ref().map(allowed_columns);
        let mut columns: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for (table, definition) in schema.tables.iter().enumerate() {
            for (column, named) in definition.columns.iter().enumerate() {
                // A stored policy that does not fit the schema may fit it again, and then mean any of these columns.
                if covered.as_ref().is_none_or(|covered| covered.contains(&ColumnRef { table, column })) {
                    columns.entry(definition.name.clone()).or_default().insert(named.name.clone());
                }
            }
        }
        let mut views = BTreeMap::new();
        for view in policy.iter().flat_map(Policy::granted_views) {
            views.extend(view_digest(schema, view).map(|digest| (schema.views[view].name.clone(), digest)));
        }
        WildcardScope { columns, members, views }
    }

    /// Returns what both cover.
    pub(super) fn intersection(mut self, other: &WildcardScope) -> WildcardScope {
        self.members.retain(|member| other.members.contains(member));
        self.views.retain(|view, digest| other.views.get(view) == Some(digest));
        for (table, columns) in &mut self.columns {
            columns.retain(|column| other.has_column(table, column));
        }
        self
    }

    /// Whether it covers a column or a view that the schema has dropped.
    pub(super) fn has_dropped(&self, schema: &Schema) -> bool {
        let mut kept = self.clone();
        kept.forget_dropped(schema);
        kept != *self
    }

    /// A column or a view that is dropped and added again is a later one.
    pub(super) fn forget_dropped(&mut self, schema: &Schema) {
        self.views.retain(|view, _| schema.view(view).is_some());
        for (table, columns) in &mut self.columns {
            columns.retain(|column| schema.table(table).is_some_and(|(_, table)| table.column(column).is_some()));
        }
    }

    /// Takes later columns out of the policy's grants and relaxations, and outside a trial later members too.
    pub(super) fn narrow(&self, policy: &mut Policy, schema: &Schema, is_trial: bool) {
        let changed = self.changed_views(policy, schema);
        for grant in &mut policy.grants {
            grant.view_columns.retain(|columns| !changed.contains(&columns.view));
        }
        let grants = policy.grants.iter_mut().map(|rule| (&mut rule.columns, &mut rule.to));
        let relaxations = policy.relaxations.iter_mut().map(|rule| (&mut rule.columns, &mut rule.to));
        for (columns, audience) in grants.chain(relaxations) {
            columns.retain(|&column| self.covers(schema, column));
            if !is_trial && *audience == Audience::Everyone {
                *audience = Audience::Members(self.members.clone());
            }
        }
    }

    /// Returns the columns that a `*` in the policy would cover if it were signed now, and does not.
    pub(super) fn later_columns(&self, policy: &Policy, schema: &Schema) -> Vec<ColumnRef> {
        allowed_columns(policy).into_iter().filter(|&column| !self.covers(schema, column)).collect()
    }

    /// Returns the granted views that are no longer what the owner signed for.
    pub(super) fn changed_views(&self, policy: &Policy, schema: &Schema) -> BTreeSet<usize> {
        let is_signed = |view: usize| {
            let signed = self.views.get(&schema.views[view].name);
            signed.is_some_and(|&signed| view_digest(schema, view) == Some(signed))
        };
        policy.granted_views().into_iter().filter(|&view| !is_signed(view)).collect()
    }

    /// Whether the policy allows something to `"*"`, and was signed before this member joined.
    pub(super) fn is_later_member(&self, policy: &Policy, member: &str) -> bool {
        !self.members.contains(member) && allows_everyone(policy)
    }

    fn covers(&self, schema: &Schema, column: ColumnRef) -> bool {
        let table = &schema.tables[column.table];
        self.has_column(&table.name, &table.columns[column.column].name)
    }

    fn has_column(&self, table: &str, column: &str) -> bool {
        self.columns.get(table).is_some_and(|columns| columns.contains(column))
    }
}

/// Whether a grant or a relaxation is to `"*"`.
pub(crate) fn allows_everyone(policy: &Policy) -> bool {
    policy.grants.iter().any(|rule| rule.to == Audience::Everyone)
        || policy.relaxations.iter().any(|rule| rule.to == Audience::Everyone)
}

fn allowed_columns(policy: &Policy) -> BTreeSet<ColumnRef> {
    let granted = policy.grants.iter().flat_map(|rule| &rule.columns);
    let relaxed = policy.relaxations.iter().flat_map(|rule| &rule.columns);
    granted.chain(relaxed).copied().collect()
}

fn view_digest(schema: &Schema, view: usize) -> Option<Digest> {
    orq_planner::view_definition(schema, view).ok().map(|definition| Digest::of("view", &definition))
}
