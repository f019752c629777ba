//! The terms of one noisy query: whom it protects, what it may spend, and who pays.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use orq_catalog::{Schema, SqlError};
use orq_policy::{Delta, Epsilon, Governance, NoiseRule, PrivacyLoss};

use crate::logical::Plan;
use crate::policy::refusal::named;
use crate::policy::request::Request;

/// All `[[noise]]` rules on the tables that a query reads, taken together.
pub struct Terms<'a> {
    pub(super) schema: &'a Schema,
    /// Each protected table has the rule that names its people.
    pub(super) rules: BTreeMap<usize, &'a NoiseRule>,
    /// The analyst has rows of its own in these tables.
    analysts_tables: BTreeSet<usize>,
    pub(super) epsilon: Epsilon,
    pub(super) max_rows: u32,
    pub(super) payers: BTreeMap<&'a str, Account>,
}

/// One owner's budget, before the query.
pub(super) struct Account {
    pub budget: PrivacyLoss,
    pub left: PrivacyLoss,
}

impl<'a> Terms<'a> {
    /// Whether an owner has a rule on a table that the plan reads.
    pub fn apply_to(plan: &Plan, governance: &Governance) -> bool {
        let has_rule = |table| governance.owners_of(table).any(|owner| owner.policy.noise_on(table).is_some());
        plan.tables().into_iter().any(has_rule)
    }

    /// Refuses a query that asks for more than a rule allows, or that a budget cannot pay.
    pub fn new(plan: &Plan, request: &Request<'a>) -> Result<Terms<'a>, SqlError> {
        let Request { schema, governance, options, .. } = *request;
        let own = governance.owners.iter().filter(|owner| owner.name == governance.analyst);
        let analysts_tables = own.flat_map(|owner| owner.tables.iter().copied()).collect();
        let mut terms = Terms {
            schema,
            analysts_tables,
            rules: BTreeMap::new(),
            epsilon: Epsilon(u64::MAX),
            max_rows: 1,
            payers: BTreeMap::new(),
        };
        let mut other_person = None;
        for table in plan.tables() {
            for owner in governance.owners_of(table) {
                let Some(rule) = owner.policy.noise_on(table) else { continue };
                let budget = owner.policy.budget().unwrap_or_default();
                terms.payers.insert(&owner.name, Account { budget, left: budget.minus(owner.spent) });
                terms.epsilon = terms.epsilon.min(rule.epsilon);
                terms.max_rows = terms.max_rows.max(rule.max_rows);
                if terms.rules.entry(table).or_insert(rule).person != rule.person {
                    other_person = Some(rule);
                }
            }
        }
        if let Some(other) = other_person {
            let first = terms.rules[&other.table].person_name(schema);
            let why = format!("one rule names a person by {first}, and another by {}", other.person_name(schema));
            return Err(
                terms.refusal(why, "all owners of a table must give `person` the same columns, in the same order")
            );
        }
        terms.max_rows = options.max_rows_per_person.unwrap_or(terms.max_rows);
        if let Some(asked) = options.epsilon {
            if asked > terms.epsilon {
                let why = format!("SET epsilon = {asked} is more than the {} that a query may spend", terms.epsilon);
                return Err(terms.refusal(why, "set a lower epsilon, or RESET it"));
            }
            terms.epsilon = asked;
        }
        terms.check_budgets()?;
        Ok(terms)
    }

    fn check_budgets(&self) -> Result<(), SqlError> {
        let mut lines = Vec::new();
        for (owner, Account { budget, left }) in
            self.payers.iter().filter(|(_, account)| account.left.epsilon < self.epsilon)
        {
            lines.push(format!(
                "the budget of owner {owner} cannot pay epsilon {}: {} of {} is left",
                self.epsilon, left.epsilon, budget.epsilon
            ));
        }
        if lines.is_empty() {
            return Ok(());
        }
        let help = match self.payers.values().map(|account| account.left.epsilon).min() {
            Some(Epsilon(0)) | None => "an owner can raise `budget` in its policy, or approve this query".to_owned(),
            Some(least) => format!("SET epsilon = {least} would fit, with wider margins"),
        };
        Err(SqlError::policy(format!("refused by policy:\n  {}", lines.join("\n  "))).help(help))
    }

    /// Whether the table's values may be taken to keep their `CHECK`s. The analyst could share any that it likes, and a
    /// table without a rule has an owner with no stake in the noise.
    pub(super) fn trusts_checks_of(&self, table: usize) -> bool {
        self.rules.contains_key(&table) && !self.analysts_tables.contains(&table)
    }

    /// The delta of a query that needs one: the same share of each owner's as of its epsilon, or less.
    pub(super) fn delta(&self) -> Delta {
        self.payers.values().map(|account| account.left.delta_for(self.epsilon)).min().unwrap_or_default()
    }

    /// Refuses the query because it has no noisy form. `help` names the nearest query that has.
    pub fn refusal(&self, why: impl Display, help: impl Into<String>) -> SqlError {
        let owners = named(&BTreeSet::from_iter(self.payers.keys().copied()));
        let message = format!(
            "refused by policy:\n  the answer must be noisy, by the [[noise]] of {owners}\n  {why}\n  \
             for an exact answer, each owner must approve the query or set exact = true on its grants"
        );
        SqlError::policy(message).help(help.into())
    }

    /// Names the people of the protected tables, for a message.
    pub(super) fn person_names(&self) -> String {
        Vec::from_iter(self.rules.values().map(|rule| rule.person_name(self.schema))).join(", ")
    }
}
