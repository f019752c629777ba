//! What an owner reads before it rules on a proposal. Its own client works this out, from the SQL.

use std::collections::BTreeMap;

use orq_planner::{Explanation, Plan, Verdict, prepare_under};
use orq_policy::Governance;

use super::Client;
use crate::consent::Rules;
use crate::{Error, Proposal, ProposalId, Result};

#[derive(Debug)]
#[non_exhaustive]
pub struct Review {
    pub proposal: Proposal,
    /// Where each owner of its tables stands.
    pub owners: BTreeMap<String, String>,
    /// By column.
    pub uses: BTreeMap<String, Vec<String>>,
    /// The names of the result's columns.
    pub result: Vec<String>,
    /// Its plan and price if all approve, with no stored permutation. `None` if no approval can allow it.
    pub explanation: Option<Explanation>,
    pub remarks: Vec<String>,
}

impl Client {
    pub fn review(&self, id: ProposalId) -> Result<Review> {
        let (view, federation) = (self.view()?, &self.home.federation);
        let (proposal, schema) = (view.docket.proposal(id)?, &federation.schema);
        let (template, in_sql) = (proposal.template(), |error| Error::in_sql(&error, &proposal.sql));
        if view.basis.tables.len() != schema.tables.len() {
            return Err(Error::failed("the parties' tables are not those of the schema"));
        }
        let (tables, mut remarks) = (template.tables(schema)?, Vec::new());
        let standing = (&view.docket, &view.holders, federation.is_trial);
        let rules = Rules::of(standing, &proposal.analyst, None, view.time);
        // The owners that `approves` picks approve, and with `waive` all waive their thresholds.
        let supposing = |approves: &dyn Fn(&str) -> bool, waive: bool| {
            let mut rules = rules.clone();
            for (owner, say) in &mut rules.owners {
                let approval = proposal.decisions.get(owner).and_then(|decision| decision.in_force(view.time));
                say.approval = approves(owner).then_some(0);
                say.waives_thresholds = waive || approval.is_some_and(|approval| approval.waives_thresholds);
            }
            rules.as_governance(schema)
        };
        let judge = |governance: Governance, is_open: bool| -> Result<Verdict> {
            let (query, options) = template.sample(is_open)?;
            Ok(prepare_under(schema, &query, &options, Some(governance)).map_err(in_sql)?.verdict)
        };
        let price = |governance: Governance| -> Result<Plan> {
            let (query, options) = template.sample(false)?;
            let prepared = prepare_under(schema, &query, &options, Some(governance)).map_err(in_sql)?;
            view.basis.plan(federation.scheme, &options, |context| prepared.plan(context)).map_err(in_sql)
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
        let uses = for_all_values.or_else(|_| judge(unruled(), false))?.uses_by_name(schema);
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
        let result = plan.iter().flat_map(|plan| &plan.delivery.columns).map(|column| column.name.clone()).collect();
        let explanation = plan.ok().map(|plan| plan.explanation);
        Ok(Review { proposal: proposal.clone(), owners, uses, result, explanation, remarks })
    }
}
