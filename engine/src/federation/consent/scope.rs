//! What a `*` in a policy stood for when its owner signed it.
//!
//! Only the rules that allow something are held to that: grants and relaxations. Blocks, required steps and thresholds
//! cover later columns and members too.

use std::collections::{BTreeMap, BTreeSet};

use orq_catalog::Schema;
use orq_policy::{Audience, ColumnRef, Policy};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct WildcardScope {
    /// The columns of each table that the policy's grants and relaxations covered. Places change, so these are names.
    columns: BTreeMap<String, BTreeSet<String>>,
    members: BTreeSet<String>,
}

impl WildcardScope {
    /// Returns what the policy covers in a federation with this schema and these members.
    pub(crate) fn of(text: &str, schema: &Schema, members: BTreeSet<String>) -> WildcardScope {
        let covered = Policy::parse(text, schema).ok().map(|policy| allowed_columns(&policy));
        let mut columns: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for (table, definition) in schema.tables.iter().enumerate() {
            for (column, named) in definition.columns.iter().enumerate() {
                // A stored policy that does not fit the schema may fit it again, and then mean any of these columns.
                if covered.as_ref().is_none_or(|covered| covered.contains(&ColumnRef { table, column })) {
                    columns.entry(definition.name.clone()).or_default().insert(named.name.clone());
                }
            }
        }
        WildcardScope { columns, members }
    }

    /// Returns what both cover.
    pub(super) fn intersection(mut self, other: &WildcardScope) -> WildcardScope {
        self.members.retain(|member| other.members.contains(member));
        for (table, columns) in &mut self.columns {
            columns.retain(|column| other.has_column(table, column));
        }
        self
    }

    /// Takes later columns out of the policy's grants and relaxations, and outside a trial later members too.
    pub(super) fn narrow(&self, policy: &mut Policy, schema: &Schema, is_trial: bool) {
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
