//! One owner's rules, with every name resolved against the schema.

use std::collections::BTreeSet;

use orq_catalog::Schema;

use crate::audience::Audience;
use crate::budget::{Epsilon, PrivacyLoss};
use crate::keywords::{Leak, Operation, Step, Use};
use crate::threshold::Threshold;

/// A column by its table's place in the schema and its own place in the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ColumnRef {
    pub table: usize,
    pub column: usize,
}

impl ColumnRef {
    /// Returns a name such as `claims.cost`.
    pub fn name(self, schema: &Schema) -> String {
        let table = &schema.tables[self.table];
        format!("{}.{}", table.name, table.columns[self.column].name)
    }
}

/// Columns of a view. Only the planner knows what columns a view has, so they go by name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ViewColumns {
    /// This is the view's place in the schema.
    pub view: usize,
    /// Without a name, all its columns are meant.
    pub name: Option<String>,
}

impl ViewColumns {
    /// A policy may write a name that SQL has folded to lower case as it was typed.
    pub fn include(&self, column: &str) -> bool {
        self.name.as_ref().is_none_or(|name| name == column || name.to_ascii_lowercase() == column)
    }
}

/// A rule that lets some members use some columns in certain ways.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    pub columns: BTreeSet<ColumnRef>,
    /// What these views do with their tables needs no grant.
    pub view_columns: BTreeSet<ViewColumns>,
    pub to: Audience,
    pub uses: BTreeSet<Use>,
    /// The owner trusts these members not to probe, so they get exact answers without an approval.
    pub is_exact: bool,
}

/// What an owner's grants say of a use, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Consent {
    Refused,
    /// It is granted, which alone releases no exact answer.
    Granted,
    Exact,
}

/// A rule that refuses operations, whatever is granted or approved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BlockRule {
    pub columns: BTreeSet<ColumnRef>,
    pub to: Audience,
    pub operations: BTreeSet<Operation>,
    /// The rule starts on this line of its file.
    pub line: usize,
}

/// A rule that names steps which the columns must pass, in this order, before anything made of them is shown.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Requirement {
    pub columns: BTreeSet<ColumnRef>,
    pub to: Audience,
    pub steps: Vec<Step>,
    pub line: usize,
}

/// The privacy unit of a table: the columns whose values together name a person.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Person {
    pub table: usize,
    pub columns: BTreeSet<usize>,
}

impl Person {
    /// Returns a name such as `claims.patient`, or `staff (office, number)`.
    pub fn name(&self, schema: &Schema) -> String {
        let table = &schema.tables[self.table];
        let columns: Vec<&str> = self.columns.iter().map(|&column| &*table.columns[column].name).collect();
        match columns[..] {
            [column] => format!("{}.{column}", table.name),
            _ => format!("{} ({})", table.name, columns.join(", ")),
        }
    }
}

/// The highest cap on one person's rows.
pub const MAX_ROWS_PER_PERSON: u32 = 1_000_000;

/// A rule under which granted uses of a table give differentially private answers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NoiseRule {
    pub table: usize,
    /// These columns name a person. Their order pairs them with those of other tables.
    pub person: Vec<usize>,
    /// So many rows of one person count.
    pub max_rows: u32,
    /// A query spends this much, unless the analyst asks for less.
    pub epsilon: Epsilon,
    pub budget: PrivacyLoss,
}

impl NoiseRule {
    /// Returns a name such as `claims.patient`.
    pub fn person_name(&self, schema: &Schema) -> String {
        Person { table: self.table, columns: self.person.iter().copied().collect() }.name(schema)
    }
}

/// A rule that lets some members learn something of the columns, in return for speed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Relaxation {
    pub columns: BTreeSet<ColumnRef>,
    pub reveal: Leak,
    pub to: Audience,
}

/// One owner's rules. The default grants nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Policy {
    /// No query runs on grants alone.
    pub require_approval: bool,
    pub grants: Vec<Grant>,
    pub blocks: Vec<BlockRule>,
    pub requirements: Vec<Requirement>,
    pub thresholds: Vec<Threshold>,
    pub noise: Vec<NoiseRule>,
    pub relaxations: Vec<Relaxation>,
    /// The least budget among the noise rules on tables that the schema has dropped.
    pub(crate) dropped_budget: Option<PrivacyLoss>,
}

impl Policy {
    /// Returns how far the grants let `member` use the column in this way.
    pub fn consent(&self, member: &str, column: ColumnRef, used: Use) -> Consent {
        self.best_grant(member, |grant| grant.uses.contains(&used) && grant.columns.contains(&column))
    }

    /// Returns how far the grants let `member` count the table's rows, for which any grant on it will do.
    pub fn consent_to_rows(&self, member: &str, table: usize) -> Consent {
        self.best_grant(member, |grant| grant.columns.iter().any(|column| column.table == table))
    }

    fn best_grant(&self, member: &str, fits: impl Fn(&Grant) -> bool) -> Consent {
        let grants = self.grants.iter().filter(|grant| grant.to.includes(member) && fits(grant));
        let consents = grants.map(|grant| if grant.is_exact { Consent::Exact } else { Consent::Granted });
        consents.max().unwrap_or(Consent::Refused)
    }

    /// Returns the first rule that refuses `member` this operation on the column.
    pub fn block(&self, member: &str, column: ColumnRef, operation: Operation) -> Option<&BlockRule> {
        let mut rules = self.blocks.iter().filter(|rule| rule.to.includes(member));
        rules.find(|rule| rule.columns.contains(&column) && rule.operations.contains(&operation))
    }

    /// Whether a block or a required step keeps `member` from selecting the column, whatever is granted.
    pub fn keeps_back(&self, member: &str, column: ColumnRef) -> bool {
        self.block(member, column, Operation::Use(Use::Select)).is_some()
            || self.requirements.iter().any(|rule| rule.to.includes(member) && rule.columns.contains(&column))
    }

    /// Returns the places of the views that the grants name.
    pub fn granted_views(&self) -> BTreeSet<usize> {
        self.grants.iter().flat_map(|grant| &grant.view_columns).map(|columns| columns.view).collect()
    }

    pub fn noise_on(&self, table: usize) -> Option<&NoiseRule> {
        self.noise.iter().find(|rule| rule.table == table)
    }

    /// Returns what all noisy queries together may spend. An owner has one ledger, so the least of its rules holds.
    pub fn budget(&self) -> Option<PrivacyLoss> {
        let least = self.noise.iter().map(|rule| rule.budget).reduce(PrivacyLoss::least)?;
        Some(self.dropped_budget.map_or(least, |dropped| least.least(dropped)))
    }

    /// Returns who may learn `leak` of the column, by the rules that name this very leak.
    pub fn audience(&self, leak: Leak, column: ColumnRef) -> Audience {
        let mut audience = Audience::NOBODY;
        for rule in &self.relaxations {
            if rule.reveal == leak && rule.columns.contains(&column) {
                audience = audience.union(&rule.to);
            }
        }
        audience
    }

    /// Lists the members that the rules name.
    pub fn members(&self) -> BTreeSet<&str> {
        let audiences = (self.grants.iter().map(|rule| &rule.to))
            .chain(self.blocks.iter().map(|rule| &rule.to))
            .chain(self.requirements.iter().map(|rule| &rule.to))
            .chain(self.thresholds.iter().map(|rule| &rule.to))
            .chain(self.relaxations.iter().map(|rule| &rule.to));
        let mut named = BTreeSet::new();
        for audience in audiences {
            if let Audience::Only(members) = audience {
                named.extend(members.iter().map(String::as_str));
            }
        }
        named
    }
}
