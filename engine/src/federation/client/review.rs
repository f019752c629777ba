//! What an owner reads before it rules on a proposal. Its own client works this out, from the SQL.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use orq_error::{Error, Result};
use orq_planner::{Explanation, Prepared, QueryPlan};
use orq_policy::{ColumnRef, Governance};

use super::base::Client;
use crate::exec::costs_of;
use crate::federation::config::{Federation, Role, schema_mismatch};
use crate::federation::consent::{Proposal, ProposalId, ProposedQuery, QueryRules};
use crate::federation::facts::PublicFacts;
use crate::federation::files::{self, read_text};
use crate::federation::online::{OnlineAgents, RowCount};
use crate::federation::wire::RegistryView;

const SHOWN_LEAKS: &str = "reviewed.json";

/// A review asks no agent for its row count, and prices each live part at this many rows.
const ASSUMED_LIVE_ROWS: u64 = 100_000;

#[derive(Debug)]
pub struct Review {
    pub proposal: Proposal,
    /// Where each owner of its tables stands.
    pub owners: BTreeMap<String, String>,
    pub queries: Vec<QueryReview>,
    /// What members may learn besides the results. An approval allows a run these disclosures and no others.
    pub leaks: BTreeSet<String>,
    pub remarks: Vec<String>,
}

/// What one of a proposal's queries does, whichever of its analysts asks.
#[derive(Debug, Default)]
pub struct QueryReview {
    /// The uses that it makes of each column.
    pub uses: BTreeMap<String, Vec<String>>,
    /// The names of the result's columns.
    pub result: Vec<String>,
    /// Its plan and price if all approve, with no stored permutation. There is none if no approval allows it.
    pub explanation: Option<Explanation>,
}

impl Client {
    /// Reviews a proposal, and remembers the disclosures that were shown, which a later approval is limited to.
    pub fn review(&self, id: ProposalId) -> Result<Review> {
        let review = self.review_in(&self.registry_view()?, id)?;
        let mut shown = self.shown_leaks()?;
        if shown.get(&id).unwrap_or(&BTreeSet::new()) != &review.leaks {
            shown.insert(id, review.leaks.clone());
            let path = self.home.path.join(SHOWN_LEAKS);
            let json = serde_json::to_vec(&shown).map_err(Error::failed)?;
            files::replace(&path, &json).map_err(Error::of_file("write", &path))?;
        }
        Ok(review)
    }

    /// Returns, for each proposal, the disclosures that this member's last review of it showed.
    pub(super) fn shown_leaks(&self) -> Result<BTreeMap<ProposalId, BTreeSet<String>>> {
        let path = self.home.path.join(SHOWN_LEAKS);
        if !files::exists(&path).map_err(Error::of_file("read", &path))? {
            return Ok(BTreeMap::new());
        }
        let unreadable = |_| Error::invalid(format!("cannot make sense of {}: delete it", path.display()));
        serde_json::from_str(&read_text(&path)?).map_err(unreadable)
    }

    pub(super) fn review_in(&self, view: &RegistryView, id: ProposalId) -> Result<Review> {
        let federation = &self.home.federation;
        let proposal = view.registry.proposal(id)?;
        if view.facts.tables.len() != federation.schema.tables.len() {
            return Err(schema_mismatch());
        }
        let template = proposal.template();
        let queries = template.sample_queries()?;
        let analysts = proposal.analysts();
        let mut findings = Findings::default();
        if !proposal.means_the_same(federation) {
            findings.remarks.push("the schema has changed what it reads, so it can no longer run".into());
        }
        let mut reviews = Vec::new();
        for (place, query) in queries.iter().enumerate() {
            let mut review = QueryReview::default();
            let mut remarks = Vec::new();
            for &analyst in &analysts {
                let rules = QueryRules::of(federation, &view.registry, &view.holders, analyst, None, view.time);
                let reviewer = Reviewer { client: self, federation, view, proposal, query, rules };
                for remark in reviewer.review(&mut review, &mut findings)? {
                    add_once(&mut remarks, remark);
                }
            }
            let prefix = if queries.len() > 1 { format!("query {}: ", place + 1) } else { String::new() };
            findings.remarks.extend(remarks.into_iter().map(|remark| format!("{prefix}{remark}")));
            reviews.push(review);
        }
        let Findings { stances, leaks, remarks } = findings;
        let mut rulings = proposal.rulings(view.time);
        let mut owners = BTreeMap::new();
        for (owner, stance) in stances {
            let position = rulings.remove(&owner).unwrap_or_else(|| stance.in_words().into());
            owners.insert(owner, position);
        }
        Ok(Review { proposal: proposal.clone(), owners, queries: reviews, leaks, remarks })
    }
}

/// What an owner's grants alone allow, from the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stance {
    NeedsApproval,
    AllowsNoise,
    Allows,
}

impl Stance {
    fn in_words(self) -> &'static str {
        match self {
            Stance::NeedsApproval => "has not decided",
            Stance::AllowsNoise => "its grants allow a noisy answer",
            Stance::Allows => "its grants allow it",
        }
    }
}

/// What holds of all the queries and analysts that have been reviewed.
#[derive(Default)]
struct Findings {
    stances: BTreeMap<String, Stance>,
    leaks: BTreeSet<String>,
    remarks: Vec<String>,
}

fn add_once(lines: &mut Vec<String>, line: String) {
    if !lines.contains(&line) {
        lines.push(line);
    }
}

/// Reviews one query of a proposal, as one of its analysts asks it.
struct Reviewer<'a> {
    client: &'a Client,
    federation: &'a Federation,
    view: &'a RegistryView,
    proposal: &'a Proposal,
    query: &'a ProposedQuery<'a>,
    /// These are the owners' rules for that analyst, without any approval.
    rules: QueryRules,
}

impl Reviewer<'_> {
    /// Adds to what is known of the query and of the whole proposal, and returns the remarks on the query.
    fn review(&self, review: &mut QueryReview, findings: &mut Findings) -> Result<Vec<String>> {
        let schema = &self.federation.schema;
        let tables = self.query.tables(schema, &self.client.budget())?;
        let mut remarks = Vec::new();

        let no_rules = || Governance { analyst: self.rules.analyst().to_owned(), owners: Vec::new() };
        let general = self.prepare(no_rules(), true);
        let for_all_values = general.is_ok();
        let prepared = match general {
            Ok(prepared) => prepared,
            Err(_) => {
                let remark = "the uses are those of sample values: with others it may use more of what it names";
                remarks.push(remark.into());
                self.prepare(no_rules(), false)?
            }
        };
        if prepared.reads_clock() {
            remarks.push("it reads the time, which the analyst can choose within an hour, so runs may differ".into());
        }
        for (column, uses) in prepared.verdict.uses_by_name(schema) {
            for usage in uses {
                add_once(review.uses.entry(column.clone()).or_default(), usage);
            }
        }
        for (owner, consent) in self.rules.over(&tables) {
            let is_read = |table: &usize| consent.tables.contains(table) && prepared.scans.reads_owner(*table, owner);
            if for_all_values && !tables.iter().any(is_read) {
                continue;
            }
            let stance = findings.stances.entry(owner.clone()).or_insert(Stance::Allows);
            if *stance != Stance::NeedsApproval && !self.proposal.decisions.contains_key(owner) {
                *stance = self.stance_of(owner, for_all_values).min(*stance);
            }
        }

        let Some(plan) = self.plan_if_all_approve(&mut remarks) else { return Ok(remarks) };
        if !plan.inputs().online.agents.is_empty() {
            let remark =
                format!("the plan takes every agent to be running, with {ASSUMED_LIVE_ROWS} rows in each part");
            remarks.push(remark);
        }
        for key in plan.guarded_keys().iter().filter(|key| key.analyst_may_upload) {
            for &column in &key.columns {
                let name = ColumnRef { table: key.table, column }.name(schema);
                let usage = "select, since the query fails if the analyst has uploaded a key that another owner has";
                add_once(review.uses.entry(name).or_default(), usage.into());
            }
        }
        if let Some(result) = plan.guessed_result() {
            review.result = result.delivery.columns.iter().map(|column| column.name.clone()).collect();
        }
        findings.leaks.extend(plan.permitted.iter().cloned());
        review.explanation.get_or_insert(plan.explanation);
        Ok(remarks)
    }

    /// Returns the plan if all owners approve. If they must waive thresholds, or no approval helps, a remark says so.
    fn plan_if_all_approve(&self, remarks: &mut Vec<String>) -> Option<QueryPlan> {
        let refusal = match self.plan(self.supposing(|_| true, false)) {
            Ok(plan) => return Some(plan),
            Err(refusal) => refusal,
        };
        match self.plan(self.supposing(|_| true, true)) {
            Ok(plan) => {
                remarks.push(format!("it needs approvals with --waive-thresholds, since otherwise it is {refusal}"));
                Some(plan)
            }
            Err(lasting) => {
                remarks.push(format!("no approval can allow it: {lasting}"));
                None
            }
        }
    }

    fn stance_of(&self, owner: &str, for_all_values: bool) -> Stance {
        let others_approve = self.supposing(|other| other != owner, true);
        match self.prepare(others_approve, for_all_values) {
            Ok(prepared) if prepared.verdict.noise.is_some() => Stance::AllowsNoise,
            Ok(_) => Stance::Allows,
            Err(_) => Stance::NeedsApproval,
        }
    }

    /// Returns the rules if the owners that `approves` picks approve. With `all_waive`, all waive their thresholds.
    fn supposing(&self, approves: impl Fn(&str) -> bool, all_waive: bool) -> Governance {
        let mut rules = self.rules.clone();
        for (owner, consent) in &mut rules.owners {
            let approval = self.proposal.decisions.get(owner).and_then(|decision| decision.approval_at(self.view.time));
            consent.approval = approves(owner).then_some(0);
            consent.waives_thresholds = all_waive || approval.is_some_and(|approval| approval.waives_thresholds);
        }
        rules.as_governance(&self.federation.schema)
    }

    fn prepare(&self, governance: Governance, for_all_values: bool) -> Result<Prepared> {
        self.query.prepare_sample(&self.federation.schema, &self.client.budget(), governance, for_all_values)
    }

    fn plan(&self, governance: Governance) -> Result<QueryPlan> {
        let mut prepared = self.prepare(governance.clone(), false)?;
        // A sample value in a filter on the owner's column names no owner, and would leave the plan no rows.
        // Some parameters, such as that of a `LIMIT`, cannot be left open.
        if prepared.reads.iter().any(|read| prepared.scans.skips_owners(read.table))
            && let Ok(open) = self.prepare(governance, true)
        {
            prepared = open;
        }
        let prepared = Arc::new(prepared);
        let mut inputs = self.facts_with_all_agents(&prepared)?.inputs(&self.federation.schema)?;
        // This member's copy of the federation may be old, so any analyst that it does not know could be an owner.
        let analyst = self.federation.member_named(self.rules.analyst());
        for key in &mut inputs.unverified_keys {
            key.analyst_may_upload = analyst.is_none_or(|analyst| analyst.has(Role::Owner));
        }
        prepared.plan(costs_of(self.federation.scheme), inputs).map_err(|error| self.query.locate(error))
    }

    /// Returns the public facts of the query if every agent that it could use were running.
    fn facts_with_all_agents(&self, prepared: &Prepared) -> Result<PublicFacts> {
        let mut live = self.view.live_parts.clone();
        live.retain(|part| prepared.reads.iter().any(|read| read.table == part.table));
        live.retain(|part| prepared.scans.reads_owner(part.table, &part.owner));
        if live.is_empty() {
            return Ok(self.view.facts.clone());
        }
        let mut agents = prepared.trusted();
        agents.extend(live.iter().map(|part| part.owner.as_str()));
        let agents = agents.into_iter().map(String::from).collect();
        let mut online = OnlineAgents::new(self.federation, self.rules.analyst(), &live, agents)?;
        for part in &mut online.parts {
            part.count = RowCount { rows: ASSUMED_LIVE_ROWS, padded: !self.federation.is_trial };
        }
        Ok(PublicFacts { online: Some(online), ..self.view.facts.clone() })
    }
}
