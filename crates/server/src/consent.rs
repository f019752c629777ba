//! Owners' papers and analysts' proposals, and their hold on a query.

use orq_engine::federation::audit::Act;
use orq_engine::federation::basis::{KeyInDoubt, Question};
use orq_engine::federation::config::Role;
use orq_engine::federation::consent::{Deed, Docket, Proposal, ProposalId, Rules, Signed, Template, View};
use orq_engine::federation::wire::Reply;
use orq_engine::query::Task;
use orq_error::{Error, Result};
use orq_planner::Verdict;

use crate::audit;
use crate::change::Change;
use crate::meeting::Meeting;
use crate::session::Session;
use crate::snapshot::Snapshot;

/// Every proposal is in the manifest, which every request hashes.
const PROPOSALS_PER_ANALYST: usize = 100;

pub(crate) fn view(session: &Session<'_>) -> Result {
    let federation = session.federation;
    let caller = session.caller;
    let meeting = Meeting::open(session.node, session.job)?;
    let snapshot = Snapshot::take(session, &meeting, &[])?;
    let manifest = &snapshot.tables.manifest;
    let mut docket = manifest.docket.clone();
    let holders = manifest.holders(&federation.schema);
    let sees_all = caller.has(Role::Owner) || caller.has(Role::Party);
    docket.proposals.retain(|_, proposal| sees_all || proposal.analyst == caller.name);
    let members = federation.member_names();
    let mut basis = snapshot.basis(federation);
    for (table, definition) in federation.schema.tables.iter().enumerate() {
        for key in (0..definition.keys.len()).filter(|&key| !manifest.is_key_verified(&definition.name, key)) {
            // A review knows who asks, and supposes that no owner lets a collision show.
            basis.unverified_keys.push(KeyInDoubt {
                table,
                key,
                may_reveal_collision: false,
                analyst_may_upload: false,
            });
        }
    }
    let live_parts = manifest.live_parts(&federation.schema, 0..federation.schema.tables.len());
    session.reply_at_length(&View { docket, holders, live_parts, members, basis, time: snapshot.time });
    Ok(())
}

/// Changes the docket at all parties or none. `edit` gives the entry for the log, the tables whose owners may read
/// that, and its own outcome.
fn amend(session: &Session<'_>, edit: impl FnOnce(&mut Docket, &Snapshot) -> (Act, Vec<usize>, Result)) -> Result {
    let meeting = Meeting::open(session.node, session.job)?;
    let change = Change::begin(session, &meeting)?;
    let mut docket = change.snapshot.tables.manifest.docket.clone();
    let id = proposal_id(&change.snapshot);
    let (act, tables, outcome) = edit(&mut docket, &change.snapshot);
    audit::begin((session, &meeting, &change.snapshot), &tables, act, outcome.as_ref().err())?;
    outcome?;
    let next = change.edited(|manifest| manifest.docket = docket);
    change.commit(&next)?;
    session.node.consent_changed();
    audit::end(session, None)?;
    session.reply(Reply::Amended(id));
    Ok(())
}

fn proposal_id(snapshot: &Snapshot) -> ProposalId {
    ProposalId::of("proposal", &snapshot.id)
}

pub(crate) fn submit(session: &Session<'_>, signed: Signed) -> Result {
    amend(session, |docket, snapshot| {
        let paper = signed.check(session.caller, session.federation);
        let tables = match paper.as_ref().map(|paper| &paper.deed) {
            Ok(Deed::Ruling { proposal, .. }) => tables_of(session, docket, *proposal),
            _ => Vec::new(),
        };
        (Act::Paper(signed), tables, paper.and_then(|paper| docket.enact(paper, session.federation, snapshot.time)))
    })
}

fn tables_of(session: &Session<'_>, docket: &Docket, id: ProposalId) -> Vec<usize> {
    let budget = session.job.budget(session.party.memory_limit);
    docket.proposal(id).and_then(|it| it.template().tables(&session.federation.schema, &budget)).unwrap_or_default()
}

pub(crate) fn propose(session: &Session<'_>, template: Template) -> Result {
    let tables = template.tables(&session.federation.schema, &session.job.budget(session.party.memory_limit))?;
    let analyst = session.caller.name.clone();
    amend(session, |docket, snapshot| {
        let id = proposal_id(snapshot);
        let Template { sql, parameters } = template;
        let act = Act::Proposal { id, sql: sql.clone(), parameters: parameters.clone() };
        if docket.proposals.values().filter(|it| it.analyst == analyst).count() >= PROPOSALS_PER_ANALYST {
            let limit = format!("{analyst} has {PROPOSALS_PER_ANALYST} proposals, which is the limit");
            return (act, tables, Err(Error::refused(format!("{limit}: `orq-sql proposal delete` removes one"))));
        }
        let time = snapshot.time;
        let schema = session.federation.schema_digest();
        let decisions = Default::default();
        docket.proposals.insert(id, Proposal { id, analyst, time, sql, parameters, schema, decisions });
        (act, tables, Ok(()))
    })
}

pub(crate) fn delete(session: &Session<'_>, id: ProposalId) -> Result {
    amend(session, |docket, _| {
        let tables = tables_of(session, docket, id);
        let outcome = own_proposal(session, docket, id).map(drop);
        (Act::Deletion { id }, tables, outcome.map(|()| _ = docket.proposals.remove(&id)))
    })
}

fn own_proposal<'a>(session: &Session<'_>, docket: &'a Docket, id: ProposalId) -> Result<&'a Proposal> {
    match docket.proposal(id)? {
        proposal if proposal.analyst == session.caller.name => Ok(proposal),
        other => Err(Error::refused(format!("proposal {id} is that of {}", other.analyst))),
    }
}

/// The rules for this question. An approval counts only if the question is the proposal, to the letter.
pub(crate) fn rules(session: &Session<'_>, snapshot: &Snapshot, question: &Question) -> Result<Rules> {
    let federation = session.federation;
    let manifest = &snapshot.tables.manifest;
    let proposal = question.invocation.as_ref().map(|invocation| {
        let id = invocation.proposal;
        let proposal = own_proposal(session, &manifest.docket, invocation.proposal)?;
        if proposal.schema != federation.schema_digest() {
            Err(Error::refused(format!("the schema has changed since proposal {id} was made: propose it again")))
        } else if Question::of_proposal(proposal, invocation.values.clone(), &question.options()?)? != *question {
            Err(Error::refused(format!("this is not the query of proposal {id}")))
        } else {
            Ok(proposal)
        }
    });
    let standing = (&manifest.docket, &manifest.holders(&federation.schema), federation.is_trial);
    Ok(Rules::of(standing, &session.caller.name, proposal.transpose()?, snapshot.time))
}

/// The entry that logs a query, and the tables whose owners may read it. A refused query has an empty verdict.
pub(crate) fn query_entry(
    task: &Task,
    question: &Question,
    rules: Option<&Rules>,
    verdict: Verdict,
) -> (Act, Vec<usize>) {
    let tables = Vec::from_iter(task.tables().iter().chain(&verdict.tables).copied());
    let under =
        rules.iter().flat_map(|rules| rules.over(&tables).map(|(owner, say)| (owner.clone(), rules.ground(say))));
    let act = Act::Query {
        sql: question.sql.clone(),
        statement: question.statement + 1,
        proposal: question.invocation.as_ref().map(|it| it.proposal),
        values: question.invocation.as_ref().map(|it| it.values.clone()).unwrap_or_default(),
        under: under.collect(),
        uses: verdict.uses_by_name(task.schema()),
        thresholds: verdict.notices,
        only_explained: !task.mode.runs(),
    };
    (act, tables)
}

/// Counts the run against each approval that it stands on, before it starts: a run that is cut short counts too.
pub(crate) fn spend(
    (session, meeting): (&Session<'_>, &Meeting<'_>),
    question: &Question,
    planned: &Rules,
    tables: &[usize],
) -> Result {
    let approvers = Vec::from_iter(planned.over(tables).filter(|(_, say)| say.approval.is_some()));
    let Some(invocation) = question.invocation.as_ref().filter(|_| !approvers.is_empty()) else { return Ok(()) };
    let change = Change::begin(session, meeting)?;
    let now = rules(session, &change.snapshot, question)?;
    let has_lapsed = |owner: &String, approval| now.owners.get(owner).is_none_or(|say| say.approval != approval);
    if let Some((owner, _)) = approvers.iter().find(|(owner, say)| has_lapsed(owner, say.approval)) {
        return Err(Error::refused(format!("the approval of {owner} ended or was used up while this run was planned")));
    }
    let next = change.edited(|manifest| {
        let decisions = manifest.docket.proposals.get_mut(&invocation.proposal).map(|it| &mut it.decisions);
        let spent = decisions.into_iter().flatten().filter(|(owner, _)| approvers.iter().any(|it| it.0 == *owner));
        for (_, decision) in spent {
            decision.runs_used += 1;
        }
    });
    change.commit(&next)
}
