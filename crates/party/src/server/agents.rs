//! Calls owners' agents to a query.
//!
//! An agent only dials out. It keeps a line open to the leader, which sends it a ticket for each query that needs it.
//! With that ticket it dials every party.

use std::collections::BTreeSet;
use std::sync::Arc;

use orq_planner::Prepared;

use super::meeting::Meeting;
use super::session::Session;
use super::snapshot::Snapshot;
use crate::basis::{Basis, Question};
use crate::link::{Channel, Lane};
use crate::presence::{Brief, Count, Part, Presence};
use crate::{Error, JobId, Result, lock};

/// If the query reads a live part, puts the agents and their rows into the basis, and gives the channel to each.
pub(super) fn summon(
    (session, meeting, snapshot): (&Session<'_>, &Meeting<'_>, &Snapshot),
    (question, prepared, runs): (&Question, &Prepared<'_>, bool),
    basis: &mut Basis,
) -> Result<Vec<Channel>> {
    let (federation, mut live) = (session.federation, BTreeSet::new());
    for read in &prepared.reads {
        let uploads = snapshot.tables.manifest.uploads(&federation.schema.tables[read.table].name);
        live.extend(uploads.iter().filter(|upload| upload.live).map(|upload| (read.table, &*upload.owner)));
    }
    if live.is_empty() {
        return Ok(Vec::new());
    }
    let wanted: BTreeSet<&str> = live.iter().map(|(_, owner)| *owner).chain(prepared.trusted()).collect();
    let line = |name: &str| lock(&session.node.agents).get(name).filter(|line| line.check().is_ok()).cloned();
    let running: BTreeSet<String> =
        meeting.leaders(|| wanted.iter().filter(|name| line(name).is_some()).map(|&name| name.into()).collect())?;
    let agents = Vec::from_iter(wanted.into_iter().filter(|name| running.contains(*name)).map(String::from));
    let part = |&(table, owner): &(usize, &str)| {
        let name = &federation.schema.tables[table].name;
        let absent = || {
            Error::failed(format!("{owner} keeps its rows of {name} itself, and its `orq-sql owner` is not running"))
        };
        Ok(Part { table, agent: agents.iter().position(|it| it == owner).ok_or_else(absent)?, count: Count::default() })
    };
    let parts = live.iter().map(part).collect::<Result<_>>()?;
    let members = (0..federation.scheme.members()).map(|member| federation.name(member).into());
    let mut presence = Presence { agents, parts, onlookers: members.chain([session.caller.name.clone()]).collect() };

    let ticket = JobId::of("agents", &snapshot.id);
    for line in presence.agents.iter().filter(|_| meeting.is_leader()).filter_map(|name| line(name)) {
        line.send(Lane::Replies, &ticket)?;
    }
    let channels = presence.agents.iter().map(|name| await_agent(session, name, ticket)).collect::<Result<Vec<_>>>()?;
    let brief =
        Brief { question: question.clone(), runs, basis: Basis { presence: Some(presence.clone()), ..basis.clone() } };
    channels.iter().try_for_each(|channel| channel.send(Lane::Replies, &brief))?;
    for (agent, channel) in channels.iter().enumerate() {
        presence.parts_of(agent).try_for_each(|part| channel.receive(Lane::Requests).map(|it| part.count = it))?;
    }
    meeting.agree("the agents' rows", &presence)?;
    let counts = Vec::from_iter(presence.parts.iter().map(|part| part.count));
    channels.iter().try_for_each(|channel| channel.send(Lane::Replies, &counts))?;
    basis.presence = Some(presence);
    Ok(channels)
}

fn await_agent(session: &Session<'_>, name: &str, ticket: JobId) -> Result<Channel> {
    let (node, federation) = (session.node, session.federation);
    let member = federation.member(name).ok_or_else(|| Error::failed(format!("{name} is not a member")))?;
    let connection = node.runtime.block_on(async {
        tokio::select! {
            connection = node.rendezvous.take((member, ticket)) => Ok(connection),
            () = tokio::time::sleep(federation.timeout) => Err(federation.timed_out(format!("{name} has not joined the job"))),
            error = session.job.failure() => Err(error),
        }
    })?;
    let channel = Channel::new(&node.home, (member, connection), &node.runtime, Some(Arc::new(())));
    let aborting = channel.clone();
    // Why a job failed may be the analyst's or another owner's business.
    session.job.on_failure(move |_| aborting.hang_up(&Error::failed("the job has ended")));
    Ok(channel)
}
