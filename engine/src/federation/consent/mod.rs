//! What owners have allowed in a federation: their policies, and their rulings on analysts' proposals.
//!
//! All of it is the [`ConsentRegistry`], a part of the manifest. So it changes at all parties or none, and a party that goes back
//! to an earlier one no longer agrees with the others. It changes only by a [`SignedStatement`] paper that each party has checked.

mod insert;
mod names;
mod proposal;
mod rules;
mod scope;
mod statement;

use std::collections::{BTreeMap, BTreeSet};

use orq_catalog::Schema;
use orq_policy::{Policy, PolicyError};
use serde::{Deserialize, Serialize};

pub(crate) use names::check_limited_members;
pub use proposal::{Approval, Decision, Proposal, ProposalId, Ruling};
pub use proposal::{Invocation, Template};
pub use rules::{Holders, QueryRules};
pub use scope::{Scope, allows_everyone};
pub use statement::{ConsentAction, ConsentStatement, SignedStatement};

use super::config::Federation;
use super::facts::PublicFacts;
use super::online::LiveParts;
use orq_error::{Error, Result};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConsentRegistry {
    /// The number of each owner's last paper.
    pub serials: BTreeMap<String, u64>,
    pub policies: BTreeMap<String, InstalledPolicy>,
    pub proposals: BTreeMap<ProposalId, Proposal>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct InstalledPolicy {
    /// The number of the paper that set it.
    pub serial: u64,
    /// In seconds since 1970.
    pub time: u64,
    pub text: String,
    /// Only a policy that the first release stored has none, until the parties next meet.
    #[serde(default)]
    scope: Option<Scope>,
}

impl InstalledPolicy {
    /// The rules as they hold, with each `*` that allows something covering only what the owner signed for.
    pub fn parse(&self, schema: &Schema, is_trial: bool) -> std::result::Result<Policy, PolicyError> {
        let mut policy = Policy::parse(&self.text, schema)?;
        if let Some(scope) = &self.scope {
            scope.narrow(&mut policy, schema, is_trial);
        }
        Ok(policy)
    }

    /// The columns and members of the federation that its `*` does not cover, because they came later.
    pub fn uncovered(&self, federation: &Federation) -> Vec<String> {
        let tables = Vec::from_iter(0..federation.schema.tables.len());
        let members = if federation.is_trial { BTreeSet::new() } else { federation.member_names() };
        self.uncovered_among(&federation.schema, &tables, &members)
    }

    fn uncovered_among(&self, schema: &Schema, tables: &[usize], members: &BTreeSet<String>) -> Vec<String> {
        let (Some(scope), Ok(policy)) = (&self.scope, Policy::parse(&self.text, schema)) else { return Vec::new() };
        let columns = scope.later_columns(&policy, schema).into_iter().filter(|it| tables.contains(&it.table));
        let members = members.iter().filter(|member| scope.is_later_member(&policy, member));
        members.cloned().chain(columns.map(|column| column.name(schema))).collect()
    }
}

/// The docket as a member is shown it, with what it takes to price a proposal.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct View {
    pub registry: ConsentRegistry,
    pub holders: Holders,
    pub live_parts: LiveParts,
    /// The parties list these, and an owner's copy of `federation.toml` may lack some.
    pub members: BTreeSet<String>,
    pub facts: PublicFacts,
    pub time: u64,
}

impl ConsentRegistry {
    pub fn proposal(&self, id: ProposalId) -> Result<&Proposal> {
        let missing = || Error::invalid(format!("there is no proposal {id}: `orq-sql proposal list` shows them"));
        self.proposals.get(&id).ok_or_else(missing)
    }

    pub(crate) fn next_serial(&self, owner: &str) -> u64 {
        self.serials.get(owner).map_or(1, |last| last.saturating_add(1))
    }

    /// The owners whose policies the first release stored.
    pub fn unscoped_owners(&self) -> BTreeSet<String> {
        self.policies.iter().filter(|(_, policy)| policy.scope.is_none()).map(|(owner, _)| owner.clone()).collect()
    }

    /// Has the `*` in those policies stand for the federation as it is now.
    pub fn scope_policies(&mut self, federation: &Federation) {
        for policy in self.policies.values_mut().filter(|policy| policy.scope.is_none()) {
            policy.scope = Some(Scope::of(&policy.text, &federation.schema, federation.member_names()));
        }
    }

    /// Whether the paper has been carried out, and is still in force.
    pub fn holds(&self, statement: &ConsentStatement) -> bool {
        match &statement.action {
            ConsentAction::Policy { text } => {
                self.policies.get(&statement.owner).is_some_and(|it| it.serial == statement.serial && it.text == *text)
            }
            ConsentAction::Ruling { proposal, ruling, .. } => {
                let decision = self.proposals.get(proposal).and_then(|it| it.decisions.get(&statement.owner));
                decision.is_some_and(|it| it.serial == statement.serial && it.ruling == *ruling)
            }
        }
    }

    /// Carries out a paper whose signature has been checked.
    pub fn enact(&mut self, statement: ConsentStatement, federation: &Federation, time: u64) -> Result {
        let ConsentStatement { owner, serial, action, scope, .. } = &statement;
        let due = self.next_serial(owner);
        if *serial != due {
            return Err(Error::refused(format!(
                "this is paper {serial} of {owner}, and the parties await paper {due}: each holds once, in its turn"
            )));
        }
        match action {
            ConsentAction::Policy { text } => {
                Policy::parse(text, &federation.schema).map_err(Error::invalid)?;
                let unscoped = || Error::invalid("this policy does not say what its * stands for: sign it again");
                let signed = scope.as_ref().ok_or_else(unscoped)?;
                let present = Scope::of(text, &federation.schema, federation.member_names());
                let scope = Some(present.intersection(signed));
                self.policies.insert(owner.clone(), InstalledPolicy { serial: due, time, text: text.clone(), scope });
            }
            ConsentAction::Ruling { proposal: id, digest, analyst, ruling, leaks } => {
                let mut proposal = self.proposal(*id)?.clone();
                if proposal.digest() != *digest || proposal.analyst != *analyst {
                    return Err(Error::refused(format!("{owner} has signed another text than that of proposal {id}")));
                }
                proposal.decide(
                    owner,
                    Decision { serial: due, time, ruling: ruling.clone(), runs_used: 0, leaks: leaks.clone() },
                )?;
                self.proposals.insert(*id, proposal);
            }
        }
        self.serials.insert(owner.clone(), due);
        Ok(())
    }
}
