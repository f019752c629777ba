//! Which parts of its table a scan reads.

use std::collections::BTreeSet;

use orq_catalog::Table;

use super::expr::{ColumnId, Expr};

/// A scan gives no row of any other part. The filters that this follows from stay in the plan.
#[derive(Clone, Debug, PartialEq)]
pub struct PartFilter {
    /// Policies rely on this, so every scan obeys it.
    pub owners: OwnerSet,
    /// A partition whose value fails this condition on [`PartFilter::VALUE`] need not be read.
    pub partitions: Expr,
    /// The policies have taken the rows for the analyst's own, so nothing of another owner may change them.
    pub is_own: bool,
}

/// Some owners, by name. The set does not depend on who has rows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OwnerSet {
    Only(BTreeSet<String>),
    Except(BTreeSet<String>),
}

impl PartFilter {
    pub const ALL: PartFilter = PartFilter { owners: OwnerSet::ALL, partitions: Expr::TRUE, is_own: false };

    /// This column stands for a partition's value.
    pub const VALUE: ColumnId = ColumnId(0);

    /// Lists the keys of the rows that pass. Those of one owner need no owner's column in a key.
    pub fn keys_of(&self, table: &Table) -> Vec<Vec<usize>> {
        let narrowed = |key: &Vec<usize>| if self.owners.is_single() { table.within_owner(key) } else { key.clone() };
        table.keys.iter().map(narrowed).collect()
    }

    /// Returns a filter that passes all that either of the two does.
    pub fn or(&self, other: &PartFilter) -> PartFilter {
        let partitions = Expr::any([self.partitions.clone(), other.partitions.clone()]);
        PartFilter { owners: self.owners.clone().union(other.owners.clone()), partitions, is_own: false }
    }
}

impl OwnerSet {
    pub const ALL: OwnerSet = OwnerSet::Except(BTreeSet::new());
    pub const NONE: OwnerSet = OwnerSet::Only(BTreeSet::new());

    pub fn of(owner: &str) -> OwnerSet {
        OwnerSet::Only([owner.to_owned()].into())
    }

    pub fn contains(&self, owner: &str) -> bool {
        match self {
            OwnerSet::Only(names) => names.contains(owner),
            OwnerSet::Except(names) => !names.contains(owner),
        }
    }

    /// Returns whether it has nobody but this owner.
    pub fn is_within(&self, owner: &str) -> bool {
        matches!(self, OwnerSet::Only(names) if names.iter().all(|name| name == owner))
    }

    /// Returns whether it has no second owner.
    pub fn is_single(&self) -> bool {
        matches!(self, OwnerSet::Only(names) if names.len() <= 1)
    }

    pub fn complement(self) -> OwnerSet {
        match self {
            OwnerSet::Only(names) => OwnerSet::Except(names),
            OwnerSet::Except(names) => OwnerSet::Only(names),
        }
    }

    pub fn union(self, other: OwnerSet) -> OwnerSet {
        match (self, other) {
            (OwnerSet::Only(mut ours), OwnerSet::Only(theirs)) => {
                ours.extend(theirs);
                OwnerSet::Only(ours)
            }
            (OwnerSet::Except(mut names), other) | (other, OwnerSet::Except(mut names)) => {
                orq_meter::spend(4 * names.len());
                names.retain(|name| !other.contains(name));
                OwnerSet::Except(names)
            }
        }
    }

    pub fn intersection(self, other: OwnerSet) -> OwnerSet {
        self.complement().union(other.complement()).complement()
    }
}
