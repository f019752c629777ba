//! The owners' policies and budgets, the analysts' proposals, and how a signed statement changes them.

use std::collections::{BTreeMap, BTreeSet};

use orq_catalog::Schema;
use orq_error::{Error, Result};
use orq_planner::Noise;
use orq_policy::{Policy, PrivacyLoss};
use serde::{Deserialize, Serialize};

use super::decision::{Decision, Ruling, RunStep};
use super::policy::InstalledPolicy;
use super::proposal::{Proposal, ProposalId};
use super::scope::WildcardScope;
use super::statement::{ConsentAction, ConsentStatement};
use crate::federation::config::{Federation, KeyBinding, KeyBindings};
use crate::federation::id::Digest;
use crate::federation::spending::total_within;
use crate::query::Task;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConsentRegistry {
    /// The serial number of each owner's last statement, so that none can be replayed.
    serials: BTreeMap<String, u64>,
    /// The keys are the owners' names.
    pub(crate) policies: BTreeMap<String, InstalledPolicy>,
    pub proposals: BTreeMap<ProposalId, Proposal>,
    /// What noisy queries have taken of each owner's budget. Nothing ever lowers it.
    #[serde(default)]
    spent: BTreeMap<String, PrivacyLoss>,
    /// The keys that invited members have bound. None is ever removed, so a used token stays used.
    #[serde(default)]
    pub joined: KeyBindings,
}

impl ConsentRegistry {
    pub fn proposal(&self, id: ProposalId) -> Result<&Proposal> {
        let missing = || Error::invalid(format!("there is no proposal {id}: `orq-sql proposal list` shows them"));
        self.proposals.get(&id).ok_or_else(missing)
    }

    /// Returns the proposal, unless it is that of another analyst.
    pub fn proposal_of(&self, analyst: &str, id: ProposalId) -> Result<&Proposal> {
        let proposal = self.proposal(id)?;
        if proposal.analyst != analyst {
            return Err(Error::refused(format!("proposal {id} is that of {}", proposal.analyst)));
        }
        Ok(proposal)
    }

    /// Returns the proposal, unless the analyst may not run it.
    pub fn proposal_for(&self, analyst: &str, id: ProposalId) -> Result<&Proposal> {
        let proposal = self.proposal(id)?;
        if proposal.made_for.is_empty() {
            return self.proposal_of(analyst, id);
        }
        if !proposal.is_for(analyst) {
            return Err(Error::refused(format!("proposal {id} is for {}", proposal.analysts().join(", "))));
        }
        Ok(proposal)
    }

    pub fn spent_by(&self, owner: &str) -> PrivacyLoss {
        self.spent.get(owner).copied().unwrap_or_default()
    }

    /// Says what this registry has forgotten of an `earlier` one, if it cannot have followed from that.
    pub fn setback_from(&self, earlier: &ConsentRegistry) -> Option<String> {
        for (owner, &spent) in &earlier.spent {
            if !self.spent_by(owner).covers(spent) {
                return Some(format!("more is spent of the budget of {owner}"));
            }
        }
        let is_behind = |owner: &&String| self.next_serial(owner) < earlier.next_serial(owner);
        earlier.serials.keys().find(is_behind).map(|owner| format!("it has a later policy or ruling of {owner}"))
    }

    /// Returns the owner's budget, if its policy has noise.
    pub fn budget_of(&self, owner: &str, federation: &Federation) -> Option<PrivacyLoss> {
        self.policies.get(owner)?.rules(federation)?.budget()
    }

    /// Charges a noisy query to its owners, unless one of them cannot pay.
    pub fn charge(&mut self, noise: &Noise, federation: &Federation) -> Result {
        for owner in &noise.owners {
            let budget = self.budget_of(owner, federation).unwrap_or_default();
            let total = total_within(budget, self.spent_by(owner), noise.charge, owner)?;
            self.spent.insert(owner.clone(), total);
        }
        Ok(())
    }

    /// Counts the analyst's step of a run against the owner's approval.
    pub fn use_run(&mut self, id: ProposalId, owner: &str, analyst: &str, step: RunStep, time: u64) {
        if let Some(decision) = self.proposals.get_mut(&id).and_then(|proposal| proposal.decisions.get_mut(owner)) {
            decision.count(analyst, step, time);
        }
    }

    /// Returns the step of a proposal for the analyst that is the very query of the task. Of several, the most approved
    /// is taken.
    pub fn proposal_like(
        &self,
        task: &Task,
        analyst: &str,
        federation: &Federation,
        time: u64,
    ) -> Option<(&Proposal, RunStep)> {
        let mut candidates = Vec::new();
        for proposal in self.proposals.values() {
            if proposal.is_for(analyst) && !proposal.decisions.is_empty() {
                let steps = proposal.steps_like(task);
                if !steps.is_empty() && proposal.means_the_same(federation) {
                    candidates.extend(steps.into_iter().map(|step| (proposal, step)));
                }
            }
        }
        candidates.into_iter().max_by_key(|(proposal, step)| {
            proposal.decisions.values().filter_map(|decision| decision.allowing(analyst, *step, time)).count()
        })
    }

    pub(crate) fn next_serial(&self, owner: &str) -> u64 {
        self.serials.get(owner).map_or(1, |last| last.saturating_add(1))
    }

    /// Returns the owners whose policies the first release stored.
    pub fn unscoped_owners(&self) -> BTreeSet<String> {
        self.policies.iter().filter(|(_, policy)| policy.scope.is_none()).map(|(owner, _)| owner.clone()).collect()
    }

    /// Has the `*` in the policies of the first release stand for the federation as it is now.
    pub fn scope_policies(&mut self, federation: &Federation) {
        for policy in self.policies.values_mut().filter(|policy| policy.scope.is_none()) {
            policy.scope = Some(WildcardScope::of(&policy.text, &federation.schema, federation.member_names()));
        }
    }

    /// Records what the proposals of the first release take from the schema, if it is still theirs.
    pub fn record_footprints(&mut self, federation: &Federation) {
        let schema = federation.schema_digest();
        for proposal in self.proposals.values_mut().filter(|proposal| proposal.schema == schema) {
            proposal.footprint = proposal.template().footprint(&federation.schema);
        }
    }

    /// Returns the owners whose policies cover something that the schema has dropped.
    pub fn owners_covering_dropped(&self, schema: &Schema) -> BTreeSet<String> {
        let covers = |policy: &InstalledPolicy| policy.scope.as_ref().is_some_and(|scope| scope.has_dropped(schema));
        self.policies.iter().filter(|(_, policy)| covers(policy)).map(|(owner, _)| owner.clone()).collect()
    }

    /// Ends for good whatever consent a new schema has touched, so that none covers what takes its place later.
    pub fn change_schema(&mut self, federation: &Federation) {
        for policy in self.policies.values_mut() {
            policy.is_lapsed |= Policy::parse_signed(&policy.text, &federation.schema).is_err();
            if let Some(scope) = &mut policy.scope {
                scope.forget_dropped(&federation.schema);
                scope.forget_changed_views(&federation.schema);
            }
        }
        for proposal in self.proposals.values_mut() {
            proposal.is_lapsed = !proposal.means_the_same(federation);
        }
    }

    /// Takes the key that a member has bound with an invitation. An earlier key of that name may have been a thief's, so
    /// nothing that it allowed holds any longer.
    pub fn bind_key(&mut self, member: &str, invitation: Digest, binding: KeyBinding) {
        self.joined.insert(invitation, binding);
        // Without a policy, an approval or a trial would open the rows that its limits have protected.
        if let Some(policy) = self.policies.get_mut(member) {
            policy.is_lapsed = true;
        }
        for proposal in self.proposals.values_mut() {
            proposal
                .decisions
                .retain(|owner, decision| owner != member || !matches!(decision.ruling, Ruling::Approved(_)));
        }
    }

    /// Whether the statement has been applied, and is still in force.
    pub(crate) fn holds(&self, statement: &ConsentStatement) -> bool {
        let ConsentStatement { owner, serial, action, .. } = statement;
        match action {
            ConsentAction::Policy { text } => {
                self.policies.get(owner).is_some_and(|policy| policy.serial == *serial && policy.text == *text)
            }
            ConsentAction::Ruling { proposal, ruling, .. } => {
                let decision = self.proposals.get(proposal).and_then(|proposal| proposal.decisions.get(owner));
                decision.is_some_and(|decision| decision.serial == *serial && decision.ruling == *ruling)
            }
        }
    }

    /// Applies a statement whose signature has been verified.
    pub fn apply(&mut self, statement: ConsentStatement, federation: &Federation, time: u64) -> Result {
        let ConsentStatement { owner, serial, action, scope, .. } = statement;
        let due = self.next_serial(&owner);
        if serial != due {
            return Err(Error::refused(format!(
                "this is paper {serial} of {owner}, and the parties await paper {due}: each holds once, in its turn"
            )));
        }
        match action {
            ConsentAction::Policy { text } => {
                Policy::parse(&text, &federation.schema).map_err(Error::invalid)?;
                let Some(signed_scope) = scope else {
                    return Err(Error::invalid("this policy does not say what its * stands for: sign it again"));
                };
                let present_scope = WildcardScope::of(&text, &federation.schema, federation.member_names());
                let scope = Some(present_scope.intersection(&signed_scope));
                self.policies.insert(owner.clone(), InstalledPolicy { serial, time, text, scope, is_lapsed: false });
            }
            ConsentAction::Ruling { proposal: id, digest, analyst, ruling, leaks } => {
                let mut proposal = self.proposal(id)?.clone();
                if proposal.digest() != digest || proposal.analyst != analyst {
                    return Err(Error::refused(format!("{owner} has signed another text than that of proposal {id}")));
                }
                proposal.decide(&owner, Decision::new(serial, time, ruling, leaks))?;
                self.proposals.insert(id, proposal);
            }
        }
        self.serials.insert(owner, serial);
        Ok(())
    }
}
