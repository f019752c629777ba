//! Finds what the owners allow of one query, and counts its run against their approvals and budgets.

use orq_engine::federation::clock::{check_not_ahead, check_time};
use orq_engine::federation::consent::{Invocation, Proposal, QueryRules, RunStep};
use orq_engine::federation::facts::QueryRequest;
use orq_engine::federation::units;
use orq_engine::query::Task;
use orq_error::{Error, Result};
use orq_planner::Noise;

use crate::coordination::joint::JointRequest;
use crate::coordination::snapshot::Snapshot;
use crate::coordination::transaction::Transaction;
use crate::state::context::RequestContext;

/// Returns the owners' rules for this query, as the snapshot has them. No rule allows it at another time.
pub(super) fn rules_for(
    context: &RequestContext<'_>,
    snapshot: &Snapshot,
    query: &QueryRequest,
    task: &Task,
) -> Result<QueryRules> {
    check_time(task, snapshot.time)?;
    // Of two parties, one alone can move their median.
    check_time(task, units::now())?;
    let registry = &snapshot.manifest().registry;
    let run = match &query.invocation {
        Some(invocation) => Some(invoked_proposal(context, snapshot, query, invocation)?),
        None => registry.proposal_like(task, &context.caller.name, context.federation, snapshot.time),
    };
    Ok(rules_with(context, snapshot, run))
}

fn rules_with(context: &RequestContext<'_>, snapshot: &Snapshot, run: Option<(&Proposal, RunStep)>) -> QueryRules {
    let federation = context.federation;
    let manifest = snapshot.manifest();
    let holders = manifest.holders(&federation.schema);
    QueryRules::of(federation, &manifest.registry, &holders, &context.caller.name, run, snapshot.time)
}

/// Returns the step of a proposal that the query claims to be. Approvals count only if it is that one, to the letter.
fn invoked_proposal<'s>(
    context: &RequestContext<'_>,
    snapshot: &'s Snapshot,
    query: &QueryRequest,
    invocation: &Invocation,
) -> Result<(&'s Proposal, RunStep)> {
    let id = invocation.proposal;
    let proposal = snapshot.manifest().registry.proposal_for(&context.caller.name, id)?;
    if !proposal.means_the_same(context.federation) {
        return Err(Error::refused(format!("the schema has changed what proposal {id} reads: propose it again")));
    }
    let proposed = QueryRequest::of_proposal(proposal, &invocation.values, &query.options()?, query.time)?;
    if proposed.get(invocation.query).is_none_or(|(request, _)| request != query) {
        return Err(Error::refused(format!("this is not the query of proposal {id}")));
    }
    Ok((proposal, invocation.step_among(proposed.len())))
}

/// Counts the run against each approval that it relies on, and charges its noise, at all parties or none. This comes
/// before the run, so one that is cut short counts.
pub(super) fn charge(
    joint: &JointRequest<'_>,
    planned_rules: &QueryRules,
    tables: &[usize],
    noise: Option<&Noise>,
) -> Result {
    let approvers = Vec::from_iter(planned_rules.approvers(tables));
    if approvers.is_empty() && noise.is_none() {
        return Ok(());
    }
    let transaction = Transaction::begin(joint)?;
    let snapshot = &transaction.snapshot;
    let mut registry = snapshot.manifest().registry.clone();
    if let Some((id, step)) = planned_rules.proposal.zip(planned_rules.step) {
        let run = registry.proposals.get(&id).map(|proposal| (proposal, step));
        let present_rules = rules_with(joint.context, snapshot, run);
        if joint.context.federation.scheme.parties() == 2 && run.is_some_and(|(proposal, _)| proposal.is_periodic()) {
            check_not_ahead(snapshot.time, units::now())?;
        }
        for (owner, planned) in approvers {
            if present_rules.owners.get(owner).and_then(|consent| consent.approval) != planned.approval {
                return Err(Error::refused(format!(
                    "the approval of {owner} ended or was used up while this run was planned"
                )));
            }
            registry.use_run(id, owner, &joint.context.caller.name, step, snapshot.time);
        }
    }
    if let Some(noise) = noise {
        registry.charge(noise, joint.context.federation)?;
    }
    let next = snapshot.next_tables(|manifest| manifest.registry = registry);
    transaction.commit(&next)
}
