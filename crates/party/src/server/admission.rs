//! The one place where a party decides whether a query may run.
//!
//! A party trusts nothing that the analyst or another party has worked out: it parses, binds, judges and plans for itself.

use orq_planner::{Plan, prepare};

use super::meeting::Meeting;
use super::session::Session;
use super::snapshot::Snapshot;
use super::{agents, audit, consent};
use crate::basis::{Basis, Question};
use crate::link::Channel;
use crate::wire::{Manner, RELEASE, Reply};
use crate::{Error, Result};

/// Proves that this party has admitted the plan, and that all parties have the same.
pub(super) struct Admitted {
    pub work: Work,
    pub snapshot: Snapshot,
    pub basis: Basis,
    /// The places in the schema of the tables that it reads.
    pub tables: Vec<usize>,
}

pub(super) enum Work {
    /// With the memory that it needs.
    Plan(Box<Plan>, u64),
    /// With the channel to each agent. The stages are planned as they run.
    Stages(Vec<Channel>),
}

/// `None` for a query that is only to be explained, which the analyst does from the basis.
pub(super) fn admit(
    session: &Session<'_>,
    meeting: &Meeting<'_>,
    question: &Question,
    manner: Manner,
) -> Result<Option<Admitted>> {
    let federation = session.federation;
    let in_sql = |error| Error::in_sql(&error, &question.sql);
    let (query, _, options) = question.parse()?;
    if manner != Manner::Explain {
        session.job.list_as(orq_catalog::excerpt(&query.text()));
    }
    let reads = prepare(&federation.schema, &query, &options).map_err(in_sql)?.reads;
    let tables: Vec<usize> = reads.iter().map(|read| read.table).collect();
    let snapshot = Snapshot::take(session, meeting, &tables)?;
    let under = |rules| Basis { rules: Some(rules), ..snapshot.basis(federation) };
    if manner == Manner::Explain {
        let mut basis = under(consent::rules(session, &snapshot, question)?);
        if let Ok(prepared) = crate::consent::prepare(&federation.schema, &query, &options, basis.rules.as_ref()) {
            agents::summon((session, meeting, &snapshot), (question, &prepared, false), &mut basis)?;
        }
        session.reply(Reply::Basis(basis));
        return Ok(None);
    }

    let (rules, prepared) = consent::judge((session, meeting, &snapshot), question, (&query, &options), &tables)?;
    let mut basis = under(rules.clone());
    let agents = agents::summon((session, meeting, &snapshot), (question, &prepared, true), &mut basis)?;
    session.reply(Reply::Basis(basis.clone()));
    let (work, digest) = if basis.presence.is_some() {
        (Work::Stages(agents), None)
    } else {
        let plan = basis.plan(federation.scheme, &options, |context| prepared.plan(context)).map_err(in_sql)?;
        let (memory, digest) = (basis.within_limit(plan.memory(), "this query")?, plan.digest());
        audit::will_reveal_result(session, &plan);
        (Work::Plan(Box::new(plan), memory), Some(digest))
    };
    let facts = (snapshot.digest(), question, manner, &session.caller.name, RELEASE, digest);
    meeting.agree("the query or its plan", &facts)?;
    let judged = Vec::from_iter(prepared.verdict.tables.iter().copied());
    consent::spend((session, meeting), question, &rules, &judged)?;
    Ok(Some(Admitted { work, snapshot, basis, tables }))
}
