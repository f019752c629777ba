//! The policies of all owners, as they bear on one analyst's query.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::audience::Audience;
use crate::budget::PrivacyLoss;
use crate::keywords::{Leak, Operation, Use};
use crate::policy::{ColumnRef, Consent, Policy};
use crate::threshold::Threshold;

/// An analyst, and the owners whose policies its query must satisfy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Governance {
    pub analyst: String,
    pub owners: Vec<Owner>,
}

/// An owner, with its policy and what it has agreed to for this query.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    pub name: String,
    /// The owner has a part of these tables. Its policy binds these and no others.
    pub tables: BTreeSet<usize>,
    pub policy: Arc<Policy>,
    /// The owner accepts this query, so its grants and required steps are not consulted.
    pub approves: bool,
    pub waives_thresholds: bool,
    /// Earlier noisy queries have taken this much of its budget.
    pub spent: PrivacyLoss,
}

impl Owner {
    pub fn new(name: impl Into<String>, tables: BTreeSet<usize>, policy: Arc<Policy>) -> Owner {
        Owner {
            name: name.into(),
            tables,
            policy,
            approves: false,
            waives_thresholds: false,
            spent: PrivacyLoss::default(),
        }
    }

    /// Lists the owner's thresholds on the table that hold for this query.
    pub fn thresholds(&self, analyst: &str, table: usize) -> impl Iterator<Item = &Threshold> {
        let rules: &[Threshold] = if self.waives_thresholds { &[] } else { &self.policy.thresholds };
        rules.iter().filter(move |rule| rule.counted.table() == table && rule.to.includes(analyst))
    }

    /// Returns whether this owner lets the analyst see single values of the column.
    fn allows_select(&self, analyst: &str, column: ColumnRef) -> bool {
        let policy = &self.policy;
        let is_blocked = policy.block(analyst, column, Operation::Use(Use::Select)).is_some();
        let has_threshold = self.thresholds(analyst, column.table).next().is_some();
        if is_blocked || has_threshold {
            return false;
        }
        if self.approves {
            return true;
        }
        let is_granted = policy.consent(analyst, column, Use::Select) != Consent::Refused;
        let is_kept_back = policy.keeps_back(analyst, column) || policy.noise_on(column.table).is_some();
        is_granted && !is_kept_back && !policy.require_approval
    }
}

impl Governance {
    /// Adds the charge to what each of these owners has spent.
    pub fn charge(&mut self, owners: &[String], charge: PrivacyLoss) {
        for owner in self.owners.iter_mut().filter(|owner| owners.contains(&owner.name)) {
            owner.spent = owner.spent.plus(charge);
        }
    }

    pub fn owners_of(&self, table: usize) -> impl Iterator<Item = &Owner> {
        self.owners.iter().filter(move |owner| owner.tables.contains(&table))
    }

    /// Returns whether every owner of the table lets the analyst see single values of these columns, by a grant or an
    /// approval.
    pub fn may_select(&self, table: usize, columns: &[usize]) -> bool {
        self.owners_of(table)
            .all(|owner| columns.iter().all(|&column| owner.allows_select(&self.analyst, ColumnRef { table, column })))
    }

    /// Returns who may learn `leak` of something that depends on all these columns: those whom every owner of every one
    /// allows. With no column, or a table that has no owner, there is no consent.
    pub fn audience(&self, leak: Leak, columns: impl IntoIterator<Item = ColumnRef>) -> Audience {
        let common = |a: Audience, b: Audience| a.intersection(&b);
        let of_column = |column: ColumnRef| {
            let allowed = self.owners_of(column.table).map(|owner| owner.policy.audience(leak, column));
            allowed.reduce(common).unwrap_or(Audience::NOBODY)
        };
        columns.into_iter().map(of_column).reduce(common).unwrap_or(Audience::NOBODY)
    }
}
