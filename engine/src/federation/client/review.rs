//! What an owner reads before it rules on a proposal. Its own client works this out, from the SQL.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use orq_error::{Error, Result};
use orq_planner::{Bound, Explanation, Prepared, QueryPlan, Verdict};
use orq_policy::{ColumnRef, Governance};

use super::Client;
use crate::federation::config::{Role, read_text};
use crate::federation::consent::{Proposal, ProposalId, QueryRules, View};
use crate::federation::facts::{PublicFacts, misfit};
use crate::federation::files;
use crate::federation::online::{Count, OnlineAgents};

const SHOWN_LEAKS: &str = "reviewed.json";

/// A review asks no agent for its row count, and prices each live part at this many rows.
const ASSUMED_LIVE_ROWS: u64 = 100_000;

#[derive(Debug)]
pub struct Review {
    pub proposal: Proposal,
    /// Where each owner of its tables stands.
    pub owners: BTreeMap<String, String>,
    /// By column.
    pub uses: BTreeMap<String, Vec<String>>,
    /// The names of the result's columns.
    pub result: Vec<String>,
    /// What members may learn besides the result. An approval allows a run these disclosures and no others.
    pub leaks: BTreeSet<String>,
    /// Its plan and price if all approve, with no stored permutation. `None` if no approval can allow it.
    pub explanation: Option<Explanation>,
    pub remarks: Vec<String>,
}

impl Client {
    pub fn review(&self, id: ProposalId) -> Result<Review> {
        let review = self.review_in(&self.view()?, id)?;
        let mut shown = self.shown_leaks()?;
        if shown.get(&id).unwrap_or(&BTreeSet::new()) != &review.leaks {
            shown.insert(id, review.leaks.clone());
            let path = self.home.path.join(SHOWN_LEAKS);
            let json = serde_json::to_vec(&shown).map_err(Error::failed)?;
            files::replace(&path, &json).map_err(Error::of_file("write", &path))?;
        }
        Ok(review)
    }

    /// For each proposal, the disclosures that this member's last review of it showed.
    pub(super) fn shown_leaks(&self) -> Result<BTreeMap<ProposalId, BTreeSet<String>>> {
        let path = self.home.path.join(SHOWN_LEAKS);
        if !files::exists(&path).map_err(Error::of_file("read", &path))? {
            return Ok(BTreeMap::new());
        }
        let unreadable = |_| Error::invalid(format!("cannot make sense of {}: delete it", path.display()));
        serde_json::from_str(&read_text(&path)?).map_err(unreadable)
    }

    /// The basis of a query if every agent that it could use were running.
    fn with_all_agents(&self, view: &View, prepared: &Prepared, analyst: &str) -> Result<PublicFacts> {
        let mut live = view.live_parts.clone();
        live.retain(|(table, _)| prepared.reads.iter().any(|read| read.table == *table));
        if live.is_empty() {
            return Ok(view.facts.clone());
        }
        let mut agents = prepared.trusted();
        agents.extend(live.iter().map(|(_, owner)| owner.as_str()));
        let agents = agents.into_iter().map(String::from).collect();
        let mut online = OnlineAgents::new(&self.home.federation, analyst, &live, agents)?;
        for part in &mut online.parts {
            part.count = Count { rows: ASSUMED_LIVE_ROWS, padded: !self.home.federation.is_trial };
        }
        Ok(PublicFacts { online: Some(online), ..view.facts.clone() })
    }

    pub(super) fn review_in(&self, view: &View, id: ProposalId) -> Result<Review> {
        let federation = &self.home.federation;
        let proposal = view.registry.proposal(id)?;
        let schema = &federation.schema;
        let template = proposal.template();
        let in_sql = |error: orq_catalog::SqlError| error.in_source(&proposal.sql);
        if view.facts.tables.len() != schema.tables.len() {
            return Err(misfit());
        }
        let tables = template.tables(schema, &self.budget())?;
        let mut remarks = Vec::new();
        let standing = (&view.registry, &view.holders, federation.is_trial);
        let rules = QueryRules::of(standing, &proposal.analyst, None, view.time);
        // The owners that `approves` picks approve, and with `waive` all waive their thresholds.
        let supposing = |approves: &dyn Fn(&str) -> bool, waive: bool| {
            let mut rules = rules.clone();
            for (owner, owner_consent) in &mut rules.owners {
                let approval = proposal.decisions.get(owner).and_then(|decision| decision.in_force(view.time));
                owner_consent.approval = approves(owner).then_some(0);
                owner_consent.waives_thresholds = waive || approval.is_some_and(|approval| approval.waives_thresholds);
            }
            rules.as_governance(schema)
        };
        let prepare = |governance: Governance, is_open: bool| -> Result<Prepared> {
            let (query, options) = template.sample(is_open)?;
            let bound = Bound::new(schema, query.with_budget(self.budget())).map_err(in_sql)?;
            bound.prepare(&options, Some(governance)).map_err(in_sql)
        };
        let judge =
            |governance: Governance, is_open: bool| -> Result<Verdict> { Ok(prepare(governance, is_open)?.verdict) };
        let price = |governance: Governance| -> Result<QueryPlan> {
            let prepared = Arc::new(prepare(governance, false)?);
            let mut inputs = self.with_all_agents(view, &prepared, &proposal.analyst)?.inputs(schema)?;
            // This member's copy of the federation may be old, so any analyst that it does not know could be an owner.
            let analyst = federation.member(&proposal.analyst).map(|member| &federation.members[member]);
            for key in &mut inputs.unverified_keys {
                key.analyst_may_upload = analyst.is_none_or(|analyst| analyst.has(Role::Owner));
            }
            prepared.plan(crate::exec::costs_of(federation.scheme), inputs).map_err(in_sql)
        };

        if proposal.schema != federation.schema_digest() {
            remarks.push("the schema has changed since it was made, so it can no longer run".into());
        }
        let unruled = || Governance { analyst: proposal.analyst.clone(), owners: Vec::new() };
        let for_all_values = judge(unruled(), true);
        if for_all_values.is_err() {
            remarks.push("the uses are those of sample values: with others it may use more of what it names".into());
        }
        let is_open = for_all_values.is_ok();
        let mut uses = for_all_values.or_else(|_| judge(unruled(), false))?.uses_by_name(schema);
        let plan = price(supposing(&|_| true, false)).or_else(|refusal| {
            let waived = price(supposing(&|_| true, true));
            remarks.push(match &waived {
                Ok(_) => format!("it needs approvals with --waive-thresholds, since otherwise it is {refusal}"),
                Err(lasting) => format!("no approval can allow it: {lasting}"),
            });
            waived
        });
        let stand = |owner: &String| match proposal.decisions.get(owner) {
            Some(decision) => decision.describe(view.time),
            None if judge(supposing(&|other| other != owner, true), is_open).is_ok() => "its grants allow it".into(),
            None => "has not decided".into(),
        };
        let owners = rules.over(&tables).map(|(owner, _)| (owner.clone(), stand(owner))).collect();
        let plan = plan.ok();
        if plan.as_ref().is_some_and(|plan| !plan.inputs().online.agents.is_empty()) {
            remarks
                .push(format!("the plan takes every agent to be running, with {ASSUMED_LIVE_ROWS} rows in each part"));
        }
        for key in plan.iter().flat_map(QueryPlan::guarded_keys).filter(|key| key.analyst_may_upload) {
            for &column in &key.columns {
                let uses = uses.entry(ColumnRef { table: key.table, column }.name(schema)).or_default();
                uses.push(
                    "select, since the query fails if the analyst has uploaded a key that another owner has".into(),
                );
            }
        }
        let columns = plan.iter().filter_map(QueryPlan::guessed_result).flat_map(|result| &result.delivery.columns);
        let result = columns.map(|column| column.name.clone()).collect();
        let leaks = plan.as_ref().map(|plan| plan.permitted.clone()).unwrap_or_default();
        let explanation = plan.map(|plan| plan.explanation);
        Ok(Review { proposal: proposal.clone(), owners, uses, result, leaks, explanation, remarks })
    }
}
