//! What each owner allows of one query. The parties and the analyst each plan from this, so all add the same
//! thresholds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use orq_catalog::Schema;
use orq_error::{Error, ErrorCode, Result, excerpt};
use orq_planner::Prepared;
use orq_policy::{Governance, Owner, Policy, PrivacyLoss};
use serde::{Deserialize, Serialize};

use super::decision::{Decision, Ruling, RunStep};
use super::policy::InstalledPolicy;
use super::proposal::{Proposal, ProposalId};
use super::registry::ConsentRegistry;
use crate::federation::config::Federation;
use crate::query::Task;

/// Each owner that has rows, with the places of its tables in the schema.
pub type Holders = BTreeMap<String, BTreeSet<usize>>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueryRules {
    analyst: String,
    /// In a trial, an owner without a policy allows everything, instead of nothing.
    is_trial: bool,
    pub owners: BTreeMap<String, OwnerConsent>,
    /// The query is a run of this proposal.
    #[serde(default)]
    pub proposal: Option<ProposalId>,
    /// The query is this step of that run.
    #[serde(default)]
    pub step: Option<RunStep>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OwnerConsent {
    pub tables: BTreeSet<usize>,
    policy: Option<InstalledPolicy>,
    /// The serial number of the statement by which the owner approves this run.
    pub approval: Option<u64>,
    pub(crate) waives_thresholds: bool,
    /// The only disclosures that its approval allows.
    #[serde(default)]
    leaks: BTreeSet<String>,
    /// If the query is a proposal that the owner does not approve, this says why.
    objection: Option<String>,
    /// Its budget had paid this much before the query.
    #[serde(default)]
    spent: PrivacyLoss,
}

impl OwnerConsent {
    /// Takes in the owner's decision on the proposal of which the analyst takes a step at `time`.
    fn add_decision(&mut self, decision: Option<&Decision>, analyst: &str, step: RunStep, time: u64) {
        let Some(decision) = decision else {
            self.objection = Some("has not decided".into());
            return;
        };
        let Some(approval) = decision.allowing(analyst, step, time) else {
            self.objection = Some(decision.describe(&[analyst], time));
            return;
        };
        self.approval = Some(decision.serial);
        self.waives_thresholds = approval.waives_thresholds;
        self.leaks = decision.leaks.clone();
    }

    /// Narrows an approval to what the owner's present decision still allows.
    fn renew_approval(&mut self, decision: Option<&Decision>) {
        if let Some(Decision { ruling: Ruling::Approved(approval), leaks, .. }) = decision {
            self.waives_thresholds &= approval.waives_thresholds;
            self.leaks.retain(|leak| leaks.contains(leak));
        } else {
            self.approval = None;
            self.waives_thresholds = false;
            self.objection = Some("its approval no longer stands".into());
        }
    }
}

impl QueryRules {
    /// Returns the rules as they are at `time`, for a query of `analyst` that may be a step of a proposal.
    pub fn of(
        federation: &Federation,
        registry: &ConsentRegistry,
        holders: &Holders,
        analyst: &str,
        run: Option<(&Proposal, RunStep)>,
        time: u64,
    ) -> QueryRules {
        let mut owners = BTreeMap::new();
        for (owner, tables) in holders {
            let mut consent = OwnerConsent {
                tables: tables.clone(),
                policy: registry.policies.get(owner).cloned(),
                approval: None,
                waives_thresholds: false,
                leaks: BTreeSet::new(),
                objection: None,
                spent: registry.spent_by(owner),
            };
            if let Some((proposal, step)) = run {
                consent.add_decision(proposal.decisions.get(owner), analyst, step, time);
            }
            owners.insert(owner.clone(), consent);
        }
        let (proposal, step) = run.map(|(proposal, step)| (proposal.id, step)).unzip();
        QueryRules { analyst: analyst.into(), is_trial: federation.is_trial, owners, proposal, step }
    }

    /// Returns the rules for the same run as they are now. An approval holds until it is taken back, since the run has
    /// begun. What was spent stays as it was, since the run has been paid for.
    pub fn renewed(&self, registry: &ConsentRegistry, proposal: Option<ProposalId>) -> QueryRules {
        let proposal = proposal.and_then(|id| registry.proposals.get(&id));
        let mut renewed = self.clone();
        for (owner, consent) in &mut renewed.owners {
            consent.policy = registry.policies.get(owner).cloned();
            if consent.approval.is_some() {
                consent.renew_approval(proposal.and_then(|proposal| proposal.decisions.get(owner)));
            }
        }
        renewed
    }

    pub fn analyst(&self) -> &str {
        &self.analyst
    }

    /// Returns the owners of these tables, each with its consent.
    pub fn over<'a>(&'a self, tables: &'a [usize]) -> impl Iterator<Item = (&'a String, &'a OwnerConsent)> {
        self.owners.iter().filter(|(_, consent)| tables.iter().any(|table| consent.tables.contains(table)))
    }

    /// Returns those owners of these tables who approve the run.
    pub fn approvers<'a>(&'a self, tables: &'a [usize]) -> impl Iterator<Item = (&'a String, &'a OwnerConsent)> {
        self.over(tables).filter(|(_, consent)| consent.approval.is_some())
    }

    /// Returns the disclosures that every approving owner of these tables was shown, or `None` if none approves.
    pub fn approved_leaks(&self, tables: &[usize]) -> Option<BTreeSet<String>> {
        self.approvers(tables).map(|(_, consent)| consent.leaks.clone()).reduce(|common, leaks| &common & &leaks)
    }

    /// Checks the task against the rules.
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
        let is_proposed = self.owners.values().any(|consent| consent.approval.is_some() || consent.objection.is_some());
        if is_proposed {
            return error;
        }
        let proposing = "`orq-sql proposal new` asks the owners to approve a query";
        let help = error.help().map_or(proposing.into(), |help| format!("{help}\n  help: {proposing}"));
        error.with_help(help)
    }

    /// Whether the rules put these tables under the owner's consent, and under this policy if one is named.
    pub(crate) fn protect(&self, federation: &Federation, owner: &str, tables: &[usize], policy: Option<&str>) -> bool {
        if self.is_trial != federation.is_trial {
            return false;
        }
        let Some(consent) = self.owners.get(owner) else { return tables.is_empty() };
        let installed = consent.policy.as_ref().map(|installed| installed.text.as_str());
        tables.iter().all(|table| consent.tables.contains(table)) && (policy.is_none() || installed == policy)
    }

    /// Names the statements of each owner of these tables for the audit log, such as "policy 3, approval 5".
    pub fn cited_statements(&self, tables: &[usize]) -> BTreeMap<String, String> {
        let mut cited = BTreeMap::new();
        for (owner, consent) in self.over(tables) {
            let mut text = match &consent.policy {
                Some(policy) => format!("policy {}", policy.serial),
                None if self.is_trial => "trial".to_owned(),
                None => "no policy".to_owned(),
            };
            if let Some(serial) = consent.approval {
                text += &format!(", approval {serial}");
            }
            cited.insert(owner.clone(), text);
        }
        cited
    }

    /// Returns the rules as the planner takes them, or `None` where no owner has any rule.
    pub fn governance(&self, schema: &Schema) -> Option<Governance> {
        if self.owners.values().all(|consent| self.is_trial && consent.policy.is_none()) {
            return None;
        }
        Some(self.as_governance(schema))
    }

    pub(crate) fn as_governance(&self, schema: &Schema) -> Governance {
        let mut owners = Vec::new();
        for (name, consent) in &self.owners {
            let parsed = consent.policy.as_ref().map(|policy| policy.parse(schema, self.is_trial));
            let (policy, approves) = match parsed {
                None => (Policy::default(), self.is_trial || consent.approval.is_some()),
                Some(Ok(policy)) => (policy, consent.approval.is_some()),
                // A policy that no longer fits the schema may have had thresholds, so no approval stands in for it.
                Some(Err(_)) => (Policy::default(), false),
            };
            let owner = Owner::new(name, consent.tables.clone(), Arc::new(policy));
            owners.push(Owner {
                approves,
                waives_thresholds: consent.waives_thresholds,
                spent: consent.spent,
                ..owner
            });
        }
        Governance { analyst: self.analyst.clone(), owners }
    }

    /// Says what a refusal does not show of where the owners of these tables stand.
    fn remarks(&self, schema: &Schema, tables: &[usize]) -> Vec<String> {
        // In a trial, a `*` covers later members too.
        let analysts = if self.is_trial { BTreeSet::new() } else { BTreeSet::from([self.analyst.clone()]) };
        let mut remarks = Vec::new();
        for (owner, consent) in self.over(tables) {
            if let Some(objection) = &consent.objection {
                remarks.push(format!("on this proposal, {owner}: {objection}"));
            }
            let Some(policy) = &consent.policy else {
                if !self.is_trial && consent.approval.is_none() {
                    remarks.push(format!("{owner} has set no policy"));
                }
                continue;
            };
            if let Err(fault) = policy.parse(schema, self.is_trial) {
                let or_key = if policy.is_lapsed { " or its owner's key" } else { "" };
                remarks.push(format!(
                    "the policy of {owner} no longer fits the schema{or_key}, so it allows nothing: {fault}"
                ));
            }
            let later = policy.uncovered_among(schema, tables, &analysts);
            if !later.is_empty() {
                remarks.push(format!(
                    "the policy of {owner} does not cover {}, which came later, until it runs `orq-sql policy \
                     set` again",
                    excerpt(&later.join(", "))
                ));
            }
        }
        remarks
    }
}
