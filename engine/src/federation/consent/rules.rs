//! The owners' say over one query. The parties and the analyst each plan from this, so all add the same thresholds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use orq_catalog::Schema;
use orq_error::{Error, ErrorCode, Result};
use orq_planner::Prepared;
use orq_policy::{Governance, Owner, Policy};
use serde::{Deserialize, Serialize};

use super::proposal::{Proposal, ProposalId, Ruling};
use super::{ConsentRegistry, InstalledPolicy};
use crate::query::Task;

/// Each owner that has rows, with the places of its tables in the schema.
pub type Holders = BTreeMap<String, BTreeSet<usize>>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueryRules {
    analyst: String,
    /// An owner without a policy allows everything, instead of nothing.
    is_trial: bool,
    pub owners: BTreeMap<String, OwnerConsent>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OwnerConsent {
    pub tables: BTreeSet<usize>,
    policy: Option<InstalledPolicy>,
    /// The number of the paper by which it approves this run.
    pub approval: Option<u64>,
    pub waives_thresholds: bool,
    /// The disclosures that its approval has bound.
    #[serde(default)]
    leaks: BTreeSet<String>,
    /// Why it does not approve, if the query is a proposal.
    objection: Option<String>,
}

impl QueryRules {
    /// As they are at `time`.
    pub fn of(
        (registry, holders, is_trial): (&ConsentRegistry, &Holders, bool),
        analyst: &str,
        proposal: Option<&Proposal>,
        time: u64,
    ) -> QueryRules {
        let owner_consent = |(owner, tables): (&String, &BTreeSet<usize>)| {
            let decision = proposal.and_then(|proposal| proposal.decisions.get(owner));
            let approval = decision.and_then(|decision| decision.in_force(time));
            let objection = || decision.map_or("has not decided".into(), |decision| decision.describe(time));
            let owner_consent = OwnerConsent {
                tables: tables.clone(),
                policy: registry.policies.get(owner).cloned(),
                approval: approval.and(decision).map(|decision| decision.serial),
                waives_thresholds: approval.is_some_and(|approval| approval.waives_thresholds),
                leaks: approval.and(decision).map(|decision| decision.leaks.clone()).unwrap_or_default(),
                objection: (proposal.is_some() && approval.is_none()).then(objection),
            };
            (owner.clone(), owner_consent)
        };
        QueryRules { analyst: analyst.into(), is_trial, owners: holders.iter().map(owner_consent).collect() }
    }

    /// The rules for the same run as they are now. An approval stands until it is taken back, since the run has begun.
    pub fn renewed(&self, registry: &ConsentRegistry, proposal: Option<ProposalId>) -> QueryRules {
        let proposal = proposal.and_then(|id| registry.proposals.get(&id));
        let mut renewed = self.clone();
        for (owner, owner_consent) in &mut renewed.owners {
            owner_consent.policy = registry.policies.get(owner).cloned();
            if owner_consent.approval.is_none() {
                continue;
            }
            let decision = proposal.and_then(|proposal| proposal.decisions.get(owner));
            match decision.map(|decision| (&decision.ruling, &decision.leaks)) {
                Some((Ruling::Approved(approval), leaks)) => {
                    owner_consent.waives_thresholds &= approval.waives_thresholds;
                    owner_consent.leaks.retain(|leak| leaks.contains(leak));
                }
                _ => {
                    owner_consent.approval = None;
                    owner_consent.waives_thresholds = false;
                    owner_consent.objection = Some("its approval no longer stands".into());
                }
            }
        }
        renewed
    }

    /// The disclosures that every approving owner of these tables was shown, or `None` if no owner's approval counts.
    pub fn approved_leaks(&self, tables: &[usize]) -> Option<BTreeSet<String>> {
        let approvers = self.over(tables).filter(|(_, owner_consent)| owner_consent.approval.is_some());
        approvers.map(|(_, owner_consent)| owner_consent.leaks.clone()).reduce(|common, leaks| &common & &leaks)
    }

    /// Holds the task against the rules.
    pub fn prepare(&self, task: &Task) -> Result<Arc<Prepared>> {
        task.prepare(self.governance(task.schema())).map_err(|error| self.with_remarks(error, task))
    }

    /// Adds to a policy's refusal where the owners stand.
    pub fn with_remarks(&self, mut error: Error, task: &Task) -> Error {
        if error.code() != ErrorCode::Policy {
            return error;
        }
        for remark in self.remarks(task.schema(), task.tables()) {
            error.message += &format!("\n  {remark}");
        }
        let is_proposed = self
            .owners
            .values()
            .any(|owner_consent| owner_consent.approval.is_some() || owner_consent.objection.is_some());
        if is_proposed {
            return error;
        }
        let proposing = "`orq-sql proposal new` asks the owners to approve a query";
        let help = error.help().map_or(proposing.into(), |help| format!("{help}\n  help: {proposing}"));
        error.with_help(help)
    }

    /// Those of the owners of these tables.
    pub fn over<'a>(&'a self, tables: &'a [usize]) -> impl Iterator<Item = (&'a String, &'a OwnerConsent)> {
        self.owners.iter().filter(|(_, owner_consent)| tables.iter().any(|table| owner_consent.tables.contains(table)))
    }

    pub fn analyst(&self) -> &str {
        &self.analyst
    }

    /// Whether they give the owner its say over these tables, and by this policy if one is named.
    pub(crate) fn binds(
        &self,
        federation: &crate::federation::config::Federation,
        (owner, tables): (&str, &[usize]),
        policy: Option<&str>,
    ) -> bool {
        let is_own = |owner_consent: &OwnerConsent| {
            policy.is_none_or(|text| owner_consent.policy.as_ref().is_some_and(|it| it.text == text))
        };
        let covers = |owner_consent: &OwnerConsent| {
            tables.iter().all(|table| owner_consent.tables.contains(table)) && is_own(owner_consent)
        };
        self.is_trial == federation.is_trial && self.owners.get(owner).map_or(tables.is_empty(), covers)
    }

    /// For the audit log, such as "policy 3, approval 5".
    pub fn ground(&self, owner_consent: &OwnerConsent) -> String {
        let unset = if self.is_trial { "trial" } else { "no policy" };
        let policy = owner_consent.policy.as_ref().map_or(unset.into(), |policy| format!("policy {}", policy.serial));
        owner_consent.approval.map_or(policy.clone(), |serial| format!("{policy}, approval {serial}"))
    }

    /// `None` where no owner has any rule.
    pub fn governance(&self, schema: &Schema) -> Option<Governance> {
        let is_open = |owner_consent: &OwnerConsent| self.is_trial && owner_consent.policy.is_none();
        (!self.owners.values().all(is_open)).then(|| self.as_governance(schema))
    }

    pub(crate) fn as_governance(&self, schema: &Schema) -> Governance {
        let owner = |(name, owner_consent): (&String, &OwnerConsent)| {
            // A policy that no longer fits the schema may have had thresholds, so no approval stands in for it.
            let (policy, approves) =
                match owner_consent.policy.as_ref().map(|policy| policy.parse(schema, self.is_trial)) {
                    None => (Policy::default(), self.is_trial || owner_consent.approval.is_some()),
                    Some(Ok(policy)) => (policy, owner_consent.approval.is_some()),
                    Some(Err(_)) => (Policy::default(), false),
                };
            let owner = Owner::new(name, owner_consent.tables.clone(), Arc::new(policy));
            Owner { approves, waives_thresholds: owner_consent.waives_thresholds, ..owner }
        };
        Governance { analyst: self.analyst.clone(), owners: self.owners.iter().map(owner).collect() }
    }

    /// What a refusal does not show of where the owners of these tables stand.
    fn remarks(&self, schema: &Schema, tables: &[usize]) -> Vec<String> {
        let mut remarks = Vec::new();
        for (owner, owner_consent) in self.over(tables) {
            remarks.extend(
                owner_consent.objection.iter().map(|objection| format!("on this proposal, {owner}: {objection}")),
            );
            remarks.extend(match &owner_consent.policy {
                None => {
                    (!self.is_trial && owner_consent.approval.is_none()).then(|| format!("{owner} has set no policy"))
                }
                Some(policy) => Policy::parse(&policy.text, schema).err().map(|fault| {
                    format!("the policy of {owner} no longer fits the schema, so it allows nothing: {fault}")
                }),
            });
            let analysts = BTreeSet::from_iter((!self.is_trial).then(|| self.analyst.clone()));
            let later = owner_consent
                .policy
                .as_ref()
                .map(|it| it.uncovered_among(schema, tables, &analysts))
                .unwrap_or_default();
            if !later.is_empty() {
                remarks.push(format!(
                    "a * in the policy of {owner} does not cover {}, which came later, until it runs `orq-sql policy \
                     set` again",
                    orq_error::excerpt(&later.join(", "))
                ));
            }
        }
        remarks
    }
}
