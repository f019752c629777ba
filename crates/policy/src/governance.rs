//! The policies of all owners, as they bear on one analyst's query.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::policy::{Audience, ColumnRef, Consent, Policy, Threshold};
use crate::words::{Leak, Operation, Use};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Governance {
    pub analyst: String,
    pub owners: Vec<Owner>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    pub name: String,
    /// The tables that it has a part of. Its policy binds these and no others.
    pub tables: BTreeSet<usize>,
    pub policy: Arc<Policy>,
    /// It accepts this query, so its grants and required steps are not asked.
    pub approves: bool,
    pub waives_thresholds: bool,
}

impl Owner {
    pub fn new(name: impl Into<String>, tables: BTreeSet<usize>, policy: Arc<Policy>) -> Owner {
        Owner { name: name.into(), tables, policy, approves: false, waives_thresholds: false }
    }

    /// Its thresholds on the table that hold for this query.
    pub fn thresholds(&self, analyst: &str, table: usize) -> impl Iterator<Item = &Threshold> {
        let holds = move |rule: &&Threshold| rule.person.table == table && rule.to.includes(analyst);
        self.policy.thresholds.iter().filter(holds).filter(|_| !self.waives_thresholds)
    }
}

impl Governance {
    pub fn owners_of(&self, table: usize) -> impl Iterator<Item = &Owner> {
        self.owners.iter().filter(move |owner| owner.tables.contains(&table))
    }

    /// Whether every owner of the table lets the analyst see single values of these columns, by a grant or an approval.
    pub fn may_select(&self, table: usize, columns: &[usize]) -> bool {
        let analyst = &self.analyst;
        let allows = |owner: &Owner, column: ColumnRef| {
            let policy = &owner.policy;
            let needs_steps =
                policy.requirements.iter().any(|rule| rule.to.includes(analyst) && rule.columns.contains(&column));
            let is_granted = policy.consent(analyst, column, Use::Select) != Consent::Refused;
            (owner.approves || (is_granted && !needs_steps && !policy.require_approval))
                && policy.block(analyst, column, Operation::Use(Use::Select)).is_none()
                && owner.thresholds(analyst, table).next().is_none()
        };
        self.owners_of(table).all(|owner| columns.iter().all(|&column| allows(owner, ColumnRef { table, column })))
    }

    /// Who may learn `leak` of something that depends on all these columns: those whom every owner of every one allows.
    /// With no column, or a table that has no owner, there is no consent.
    pub fn audience(&self, leak: Leak, columns: impl IntoIterator<Item = ColumnRef>) -> Audience {
        let common = |a: Audience, b: Audience| a.intersection(&b);
        let of_column = |column: ColumnRef| {
            let allowed = self.owners_of(column.table).map(|owner| owner.policy.audience(leak, column));
            allowed.reduce(common).unwrap_or(Audience::NOBODY)
        };
        columns.into_iter().map(of_column).reduce(common).unwrap_or(Audience::NOBODY)
    }
}
