//! Finds what the owners allow of one query, and counts its run against their approvals.

use orq_engine::federation::consent::{Invocation, Proposal, QueryRules};
use orq_engine::federation::facts::QueryRequest;
use orq_error::{Error, Result};

use crate::coordination::joint::JointRequest;
use crate::coordination::snapshot::Snapshot;
use crate::coordination::transaction::Transaction;
use crate::state::context::RequestContext;

/// Returns the owners' rules for this query, as the snapshot has them.
pub(super) fn rules_for(context: &RequestContext<'_>, snapshot: &Snapshot, query: &QueryRequest) -> Result<QueryRules> {
    let federation = context.federation;
    let manifest = snapshot.manifest();
    let proposal = match &query.invocation {
        Some(invocation) => Some(invoked_proposal(context, snapshot, query, invocation)?),
        None => None,
    };
    let holders = manifest.holders(&federation.schema);
    Ok(QueryRules::of(federation, &manifest.registry, &holders, &context.caller.name, proposal, snapshot.time))
}

/// Returns the proposal that the query claims to run. Its approvals count only if the query is that one, to the letter.
fn invoked_proposal<'s>(
    context: &RequestContext<'_>,
    snapshot: &'s Snapshot,
    query: &QueryRequest,
    invocation: &Invocation,
) -> Result<&'s Proposal> {
    let id = invocation.proposal;
    let proposal = snapshot.manifest().registry.proposal_of(&context.caller.name, id)?;
    if proposal.schema != context.federation.schema_digest() {
        return Err(Error::refused(format!("the schema has changed since proposal {id} was made: propose it again")));
    }
    let proposed = QueryRequest::of_proposal(proposal, invocation.values.clone(), &query.options()?)?;
    if proposed != *query {
        return Err(Error::refused(format!("this is not the query of proposal {id}")));
    }
    Ok(proposal)
}

/// Counts the run against each approval that it relies on. This comes before the run, so one that is cut short counts.
pub(super) fn charge_approvals(
    joint: &JointRequest<'_>,
    query: &QueryRequest,
    planned_rules: &QueryRules,
    tables: &[usize],
) -> Result {
    let Some(invocation) = &query.invocation else { return Ok(()) };
    let approvers = Vec::from_iter(planned_rules.approvers(tables));
    if approvers.is_empty() {
        return Ok(());
    }
    let transaction = Transaction::begin(joint)?;
    let present_rules = rules_for(joint.context, &transaction.snapshot, query)?;
    for &(owner, planned) in &approvers {
        let present_approval = present_rules.owners.get(owner).and_then(|consent| consent.approval);
        if present_approval != planned.approval {
            return Err(Error::refused(format!(
                "the approval of {owner} ended or was used up while this run was planned"
            )));
        }
    }
    let next = transaction.snapshot.next_tables(|manifest| {
        let Some(proposal) = manifest.registry.proposals.get_mut(&invocation.proposal) else { return };
        for &(owner, _) in &approvers {
            if let Some(decision) = proposal.decisions.get_mut(owner) {
                decision.runs_used += 1;
            }
        }
    });
    transaction.commit(&next)
}
