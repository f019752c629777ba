//! One owner's rules, with every name resolved against the schema.

use std::collections::BTreeSet;

use orq_catalog::Schema;

use crate::PolicyError;
use crate::words::{Leak, Operation, Step, Use};

/// A column by its table's place in the schema and its own place in the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ColumnRef {
    pub table: usize,
    pub column: usize,
}

impl ColumnRef {
    /// Such as `claims.cost`.
    pub fn name(self, schema: &Schema) -> String {
        let table = &schema.tables[self.table];
        format!("{}.{}", table.name, table.columns[self.column].name)
    }
}

/// Some members of a federation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Audience {
    Everyone,
    /// Those for whom `"*"` stood when the policy was signed. The rule names none of them.
    Members(BTreeSet<String>),
    Only(BTreeSet<String>),
}

impl Audience {
    pub const NOBODY: Audience = Audience::Only(BTreeSet::new());

    pub fn includes(&self, member: &str) -> bool {
        self.listed().is_none_or(|members| members.contains(member))
    }

    pub fn union(self, other: &Audience) -> Audience {
        match (self.listed(), other.listed()) {
            (Some(ours), Some(theirs)) => Audience::Only(ours | theirs),
            _ => Audience::Everyone,
        }
    }

    pub fn intersection(self, other: &Audience) -> Audience {
        match (self.listed(), other.listed()) {
            (Some(ours), Some(theirs)) => Audience::Only(ours & theirs),
            (None, _) => other.clone(),
            (_, None) => self,
        }
    }

    fn listed(&self) -> Option<&BTreeSet<String>> {
        match self {
            Audience::Everyone => None,
            Audience::Members(members) | Audience::Only(members) => Some(members),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    pub columns: BTreeSet<ColumnRef>,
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

/// Operations that are refused whatever is granted or approved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    pub columns: BTreeSet<ColumnRef>,
    pub to: Audience,
    pub operations: BTreeSet<Operation>,
    /// Where it stands in the file.
    pub line: usize,
}

/// Steps that the columns must pass, in this order, before anything made of them is shown.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Requirement {
    pub columns: BTreeSet<ColumnRef>,
    pub to: Audience,
    pub steps: Vec<Step>,
    pub line: usize,
}

/// The columns of a table whose values together name a person.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Person {
    pub table: usize,
    pub columns: BTreeSet<usize>,
}

impl Person {
    /// Such as `claims.patient`, or `staff (office, number)`.
    pub fn name(&self, schema: &Schema) -> String {
        let table = &schema.tables[self.table];
        let columns: Vec<&str> = self.columns.iter().map(|&column| &*table.columns[column].name).collect();
        match columns[..] {
            [column] => format!("{}.{column}", table.name),
            _ => format!("{} ({})", table.name, columns.join(", ")),
        }
    }
}

/// Each aggregate over the table of `person` must stand on so many distinct people.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Threshold {
    pub person: Person,
    pub at_least: u32,
    pub to: Audience,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Relaxation {
    pub columns: BTreeSet<ColumnRef>,
    pub reveal: Leak,
    pub to: Audience,
}

/// The default grants nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Policy {
    /// No query runs on grants alone.
    pub require_approval: bool,
    pub grants: Vec<Grant>,
    pub blocks: Vec<Block>,
    pub requirements: Vec<Requirement>,
    pub thresholds: Vec<Threshold>,
    pub relaxations: Vec<Relaxation>,
}

impl Policy {
    /// Reads a policy file. Unknown keys, words, tables and columns are faults: a misspelt rule must not be no rule.
    pub fn parse(text: &str, schema: &Schema) -> Result<Policy, PolicyError> {
        crate::parse::policy(text, schema)
    }

    /// How far the grants let `member` use the column so.
    pub fn consent(&self, member: &str, column: ColumnRef, used: Use) -> Consent {
        self.best_grant(member, |grant| grant.uses.contains(&used) && grant.columns.contains(&column))
    }

    /// How far the grants let `member` count the table's rows, for which any grant on it will do.
    pub fn consent_to_rows(&self, member: &str, table: usize) -> Consent {
        self.best_grant(member, |grant| grant.columns.iter().any(|column| column.table == table))
    }

    fn best_grant(&self, member: &str, fits: impl Fn(&Grant) -> bool) -> Consent {
        let grants = self.grants.iter().filter(|grant| grant.to.includes(member) && fits(grant));
        let consents = grants.map(|grant| if grant.is_exact { Consent::Exact } else { Consent::Granted });
        consents.max().unwrap_or(Consent::Refused)
    }

    /// The first rule that refuses `member` this operation on the column.
    pub fn block(&self, member: &str, column: ColumnRef, operation: Operation) -> Option<&Block> {
        let mut rules = self.blocks.iter().filter(|rule| rule.to.includes(member));
        rules.find(|rule| rule.columns.contains(&column) && rule.operations.contains(&operation))
    }

    /// Who may learn this of the column, by the rules that name this very leak.
    pub fn audience(&self, leak: Leak, column: ColumnRef) -> Audience {
        let rules = self.relaxations.iter().filter(|rule| rule.reveal == leak && rule.columns.contains(&column));
        rules.fold(Audience::NOBODY, |audience, rule| audience.union(&rule.to))
    }

    /// The members that the rules name.
    pub fn members(&self) -> BTreeSet<&str> {
        let audiences = (self.grants.iter().map(|rule| &rule.to))
            .chain(self.blocks.iter().map(|rule| &rule.to))
            .chain(self.requirements.iter().map(|rule| &rule.to))
            .chain(self.thresholds.iter().map(|rule| &rule.to))
            .chain(self.relaxations.iter().map(|rule| &rule.to));
        let named = audiences.filter_map(|to| if let Audience::Only(members) = to { Some(members) } else { None });
        named.flatten().map(String::as_str).collect()
    }
}
