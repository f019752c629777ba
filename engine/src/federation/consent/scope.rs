//! What a `*` or a view in a policy stood for when its owner signed it.
//!
//! Only the rules that allow something are held to that: grants and relaxations. Blocks, required steps and thresholds
//! cover later columns and members too.

use std::collections::{BTreeMap, BTreeSet};

use orq_catalog::Schema;
use orq_error::excerpt;
use orq_policy::{Audience, ColumnRef, Policy, PolicyError};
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
    /// Each of these tables named its rows' owners in this column, which was then no secret.
    #[serde(default)]
    owner_columns: BTreeMap<String, String>,
    /// These names of the schema could already be taken for others.
    #[serde(default)]
    confusable_names: BTreeSet<String>,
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
        let mut owner_columns = BTreeMap::new();
        for table in &schema.tables {
            owner_columns
                .extend(table.owner_column.map(|place| (table.name.clone(), table.columns[place].name.clone())));
        }
        WildcardScope { columns, members, views, owner_columns, confusable_names: confusable_names(schema) }
    }

    /// Returns what both cover.
    pub(super) fn intersection(mut self, other: &WildcardScope) -> WildcardScope {
        self.members.retain(|member| other.members.contains(member));
        self.owner_columns.extend(other.owner_columns.clone());
        self.confusable_names.retain(|name| other.confusable_names.contains(name));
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

    pub(super) fn forget_changed_views(&mut self, schema: &Schema) {
        self.views.retain(|name, signed| {
            let place = schema.views.iter().position(|view| view.name == *name);
            place.and_then(|place| view_digest(schema, place)) == Some(*signed)
        });
    }

    /// Fails if the schema has gained a name that could draw a rule away from what its owner meant it for.
    pub(super) fn check_names(&self, schema: &Schema) -> Result<(), PolicyError> {
        match confusable_names(schema).difference(&self.confusable_names).next() {
            Some(name) => {
                Err(PolicyError(format!("the schema has gained a name that could be taken for {}", excerpt(name))))
            }
            None => Ok(()),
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
        let name = &table.columns[column.column].name;
        let has_become_secret = self.owner_columns.get(&table.name) == Some(name) && !table.is_owner(column.column);
        self.has_column(&table.name, name) && !has_become_secret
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

/// Lists the names that a policy could resolve in two ways: it may write one in another case, and a dot ends a table's.
fn confusable_names(schema: &Schema) -> BTreeSet<String> {
    let mut confusable = BTreeSet::new();
    let tables = schema.tables.iter().map(|table| table.name.as_str());
    let relations = BTreeSet::from_iter(tables.chain(schema.views.iter().map(|view| view.name.as_str())));
    for &name in &relations {
        let lower = name.to_ascii_lowercase();
        let has_prefix = name
            .match_indices('.')
            .any(|(dot, _)| relations.contains(&name[..dot]) || relations.contains(&lower[..dot]));
        if has_prefix || (lower != name && relations.contains(&*lower)) {
            confusable.insert(name.to_owned());
        }
    }
    for table in &schema.tables {
        for column in &table.columns {
            let lower = column.name.to_ascii_lowercase();
            if lower != column.name && table.column(&lower).is_some() {
                confusable.insert(format!("{}.{}", table.name, column.name));
            }
        }
    }
    confusable
}
