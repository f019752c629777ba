//! Runs a query in stages, with the agents that have been called to it.

use orq_owner::{Collision, Party};
use orq_planner::{Disclosure, Placement};
use orq_runtime::Watcher;

use super::admission::Admitted;
use super::audit;
use super::change::Change;
use super::meeting::Meeting;
use super::run::{Outcome, Run};
use super::session::Session;
use crate::basis::Question;
use crate::id::{Digest, Hex};
use crate::link::{Channel, Lane, Lines};
use crate::wire::Staged;
use crate::{Error, JobState, Result, consent};

/// With the digest of the last stage's plan.
pub(super) fn run(
    (session, meeting): (&Session<'_>, &Meeting<'_>),
    question: &Question,
    admitted: &Admitted,
    agents: &[Channel],
) -> Result<(Outcome, Digest, Staged)> {
    let (federation, basis) = (session.federation, &admitted.basis);
    let (query, _, options) = question.parse()?;
    let prepared = consent::prepare(&federation.schema, &query, &options, basis.rules.as_ref());
    let prepared = prepared.map_err(|error| Error::in_sql(&error, &question.sql))?;
    basis.place(federation.scheme, (&prepared, &options, &question.sql), |placement| {
        let memory = basis.within_limit(placement.explanation.memory(), "this query")?;
        meeting.agree("the stages of the query", &placement.explanation.json())?;
        for &table in &placement.key_checks {
            check_collisions(session, admitted, table)?;
        }
        session.job.set_progress(JobState::Queued { bytes: memory });
        let _memory = meeting.enter(&session.party.memory, memory, basis.memory_limit.0)?;
        compute((session, meeting), admitted, placement, agents)
    })
}

fn compute(
    (session, meeting): (&Session<'_>, &Meeting<'_>),
    admitted: &Admitted,
    placement: &Placement<'_>,
    agents: &[Channel],
) -> Result<(Outcome, Digest, Staged)> {
    let (scheme, run) = (session.federation.scheme, Run::new(session, meeting, &admitted.snapshot));
    run.progress(0.0, placement.explanation.seconds());
    let (mut links, mut peers, mut revealed) = (Lines::new(agents, Lane::Replies), meeting.control(), Vec::new());
    let mut record = |it: &Disclosure| {
        audit::disclose(session, it.to_string());
        revealed.push((it.what.name().to_owned(), it.to.clone()));
    };
    let (outcome, mut effort, dealer) = meeting.compute(|protocol| {
        let (followers, memory_limit) = (agents.len(), admitted.basis.memory_limit.0);
        let (watcher, record) = (&run, &mut record);
        let mut party =
            Party { scheme, placement, links: &mut links, followers, peers: &mut peers, memory_limit, watcher, record };
        let outcome = party.run(protocol, &run, scheme.members());
        links.failure.take().map(|error| session.job.fail(error));
        // Whoever could hang up in time would learn of a collision from the clock, and not have it counted.
        outcome.inspect(|outcome| outcome.as_ref().err().into_iter().for_each(|_| session.job.shield()))
    })?;
    let outcome = outcome.or_else(|collision| Err(count_collision((session, meeting), admitted, collision)?))?;
    effort.bytes_sent += links.sent + peers.bytes_sent();
    effort.rounds += links.turns;
    let plan = outcome.last.result().ok_or_else(|| Error::failed("no stage gives a result"))?;
    audit::will_reveal_result(session, plan);
    let staged = Staged { opened: outcome.opened, revealed, received: links.received };
    Ok((Outcome { execution: outcome.execution, effort, dealer, built: run.into_built() }, Hex(plan.digest()), staged))
}

/// The owners who could use the check of this table's keys to probe another's rows.
fn probers<'a>(session: &Session<'_>, admitted: &'a Admitted, table: usize) -> Vec<&'a String> {
    let uploads = admitted.snapshot.tables.manifest.uploads(&session.federation.schema.tables[table].name);
    let live = uploads.iter().filter(|it| it.live && uploads.iter().any(|other| other.owner != it.owner));
    live.map(|upload| &upload.owner).collect()
}

fn check_collisions(session: &Session<'_>, admitted: &Admitted, table: usize) -> Result {
    let (counts, limit) =
        (&admitted.snapshot.tables.manifest.key_collisions, session.federation.max_key_collisions.max(1));
    let spent = probers(session, admitted, table).into_iter().find(|owner| counts.get(*owner) >= Some(&limit));
    spent.map_or(Ok(()), |owner| {
        Err(Error::refused(format!(
            "the rows of {owner} have had a key in common with others' {limit} times, and each time tells something of \
             those: the members must raise max_key_collisions in federation.toml to allow more"
        )))
    })
}

/// Gives the error for the analyst, once all parties have counted the collision.
fn count_collision(
    (session, meeting): (&Session<'_>, &Meeting<'_>),
    admitted: &Admitted,
    collision: Collision,
) -> Result<Error> {
    let (owners, change) = (probers(session, admitted, collision.table), Change::begin(session, meeting)?);
    let next =
        change.edited(|it| owners.iter().for_each(|&owner| *it.key_collisions.entry(owner.clone()).or_default() += 1));
    change.commit(&next)?;
    let table = &session.federation.schema.tables[collision.table].name;
    tracing::warn!(job = %session.job.id, table, ?owners, "a key collided");
    // An abort must not overtake another party's commit.
    meeting.barrier().map(|()| collision.error)
}
