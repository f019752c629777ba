//! Owners' papers and analysts' proposals, and their hold on a query.

use orq_engine::federation::audit::AuditEvent;
use orq_engine::federation::config::Role;
use orq_engine::federation::consent::{
    ConsentAction, ConsentRegistry, Proposal, ProposalId, QueryRules, SignedStatement, Template, View,
};
use orq_engine::federation::facts::{QueryRequest, UncheckedKey};
use orq_engine::federation::wire::Reply;
use orq_engine::query::Task;
use orq_error::{Error, Result};
use orq_planner::Verdict;

use crate::audit;
use crate::peers::PeerGroup;
use crate::session::Session;
use crate::snapshot::Snapshot;
use crate::transaction::Transaction;

/// Every proposal is in the manifest, which every request hashes.
const PROPOSALS_PER_ANALYST: usize = 100;

pub(crate) fn view(session: &Session<'_>) -> Result {
    let federation = session.federation;
    let caller = session.caller;
    let peers = PeerGroup::open(session.node, session.job)?;
    let snapshot = Snapshot::take(session, &peers, &[])?;
    let manifest = &snapshot.tables.manifest;
    let mut registry = manifest.registry.clone();
    let holders = manifest.holders(&federation.schema);
    let sees_all = caller.has(Role::Owner) || caller.has(Role::Party);
    registry.proposals.retain(|_, proposal| sees_all || proposal.analyst == caller.name);
    let members = federation.member_names();
    let mut facts = snapshot.facts(federation);
    for (table, definition) in federation.schema.tables.iter().enumerate() {
        for key in (0..definition.keys.len()).filter(|&key| !manifest.is_key_verified(&definition.name, key)) {
            // A review knows who asks, and supposes that no owner lets a collision show.
            facts.unverified_keys.push(UncheckedKey {
                table,
                key,
                may_reveal_collision: false,
                analyst_may_upload: false,
            });
        }
    }
    let live_parts = manifest.live_parts(&federation.schema, 0..federation.schema.tables.len());
    session.reply_at_length(&View { registry, holders, live_parts, members, facts, time: snapshot.time });
    Ok(())
}

/// Changes the docket at all parties or none. `edit` gives the entry for the log, the tables whose owners may read
/// that, and its own outcome.
fn amend(
    session: &Session<'_>,
    edit: impl FnOnce(&mut ConsentRegistry, &Snapshot) -> (AuditEvent, Vec<usize>, Result),
) -> Result {
    let peers = PeerGroup::open(session.node, session.job)?;
    let transaction = Transaction::begin(session, &peers)?;
    let mut registry = transaction.snapshot.tables.manifest.registry.clone();
    let id = proposal_id(&transaction.snapshot);
    let (event, tables, outcome) = edit(&mut registry, &transaction.snapshot);
    audit::begin((session, &peers, &transaction.snapshot), &tables, event, outcome.as_ref().err())?;
    outcome?;
    let next = transaction.edited(|manifest| manifest.registry = registry);
    transaction.commit(&next)?;
    session.node.consent_changed();
    audit::end(session, None)?;
    session.reply(Reply::Amended(id));
    Ok(())
}

fn proposal_id(snapshot: &Snapshot) -> ProposalId {
    ProposalId::of("proposal", &snapshot.id)
}

pub(crate) fn submit(session: &Session<'_>, signed: SignedStatement) -> Result {
    amend(session, |registry, snapshot| {
        let statement = signed.check(session.caller, session.federation);
        let tables = match statement.as_ref().map(|statement| &statement.action) {
            Ok(ConsentAction::Ruling { proposal, .. }) => tables_of(session, registry, *proposal),
            _ => Vec::new(),
        };
        (
            AuditEvent::Consent(signed),
            tables,
            statement.and_then(|statement| registry.enact(statement, session.federation, snapshot.time)),
        )
    })
}

fn tables_of(session: &Session<'_>, registry: &ConsentRegistry, id: ProposalId) -> Vec<usize> {
    let budget = session.job.budget(session.party.memory_limit);
    registry.proposal(id).and_then(|it| it.template().tables(&session.federation.schema, &budget)).unwrap_or_default()
}

pub(crate) fn propose(session: &Session<'_>, template: Template) -> Result {
    let tables = template.tables(&session.federation.schema, &session.job.budget(session.party.memory_limit))?;
    let analyst = session.caller.name.clone();
    amend(session, |registry, snapshot| {
        let id = proposal_id(snapshot);
        let Template { sql, parameters } = template;
        let event = AuditEvent::Proposal { id, sql: sql.clone(), parameters: parameters.clone() };
        if registry.proposals.values().filter(|it| it.analyst == analyst).count() >= PROPOSALS_PER_ANALYST {
            let limit = format!("{analyst} has {PROPOSALS_PER_ANALYST} proposals, which is the limit");
            return (event, tables, Err(Error::refused(format!("{limit}: `orq-sql proposal delete` removes one"))));
        }
        let time = snapshot.time;
        let schema = session.federation.schema_digest();
        let decisions = Default::default();
        registry.proposals.insert(id, Proposal { id, analyst, time, sql, parameters, schema, decisions });
        (event, tables, Ok(()))
    })
}

pub(crate) fn delete(session: &Session<'_>, id: ProposalId) -> Result {
    amend(session, |registry, _| {
        let tables = tables_of(session, registry, id);
        let outcome = own_proposal(session, registry, id).map(drop);
        (AuditEvent::Deletion { id }, tables, outcome.map(|()| _ = registry.proposals.remove(&id)))
    })
}

fn own_proposal<'a>(session: &Session<'_>, registry: &'a ConsentRegistry, id: ProposalId) -> Result<&'a Proposal> {
    match registry.proposal(id)? {
        proposal if proposal.analyst == session.caller.name => Ok(proposal),
        other => Err(Error::refused(format!("proposal {id} is that of {}", other.analyst))),
    }
}

/// The rules for this question. An approval counts only if the question is the proposal, to the letter.
pub(crate) fn rules(session: &Session<'_>, snapshot: &Snapshot, query_request: &QueryRequest) -> Result<QueryRules> {
    let federation = session.federation;
    let manifest = &snapshot.tables.manifest;
    let proposal = query_request.invocation.as_ref().map(|invocation| {
        let id = invocation.proposal;
        let proposal = own_proposal(session, &manifest.registry, invocation.proposal)?;
        if proposal.schema != federation.schema_digest() {
            Err(Error::refused(format!("the schema has changed since proposal {id} was made: propose it again")))
        } else if QueryRequest::of_proposal(proposal, invocation.values.clone(), &query_request.options()?)?
            != *query_request
        {
            Err(Error::refused(format!("this is not the query of proposal {id}")))
        } else {
            Ok(proposal)
        }
    });
    let standing = (&manifest.registry, &manifest.holders(&federation.schema), federation.is_trial);
    Ok(QueryRules::of(standing, &session.caller.name, proposal.transpose()?, snapshot.time))
}

/// The entry that logs a query, and the tables whose owners may read it. A refused query has an empty verdict.
pub(crate) fn query_entry(
    task: &Task,
    query_request: &QueryRequest,
    rules: Option<&QueryRules>,
    verdict: Verdict,
) -> (AuditEvent, Vec<usize>) {
    let tables = Vec::from_iter(task.tables().iter().chain(&verdict.tables).copied());
    let under = rules.iter().flat_map(|rules| {
        rules.over(&tables).map(|(owner, owner_consent)| (owner.clone(), rules.ground(owner_consent)))
    });
    let event = AuditEvent::query(task, &verdict, under.collect(), query_request.invocation.as_ref());
    (event, tables)
}

/// Counts the run against each approval that it stands on, before it starts: a run that is cut short counts too.
pub(crate) fn spend(
    (session, peers): (&Session<'_>, &PeerGroup<'_>),
    query_request: &QueryRequest,
    planned: &QueryRules,
    tables: &[usize],
) -> Result {
    let approvers = Vec::from_iter(planned.over(tables).filter(|(_, owner_consent)| owner_consent.approval.is_some()));
    let Some(invocation) = query_request.invocation.as_ref().filter(|_| !approvers.is_empty()) else { return Ok(()) };
    let transaction = Transaction::begin(session, peers)?;
    let now = rules(session, &transaction.snapshot, query_request)?;
    let has_lapsed =
        |owner: &String, approval| now.owners.get(owner).is_none_or(|owner_consent| owner_consent.approval != approval);
    if let Some((owner, _)) = approvers.iter().find(|(owner, owner_consent)| has_lapsed(owner, owner_consent.approval))
    {
        return Err(Error::refused(format!("the approval of {owner} ended or was used up while this run was planned")));
    }
    let next = transaction.edited(|manifest| {
        let decisions = manifest.registry.proposals.get_mut(&invocation.proposal).map(|it| &mut it.decisions);
        let spent = decisions.into_iter().flatten().filter(|(owner, _)| approvers.iter().any(|it| it.0 == *owner));
        for (_, decision) in spent {
            decision.runs_used += 1;
        }
    });
    transaction.commit(&next)
}
