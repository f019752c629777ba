//! Calls owners' agents to a query.
//!
//! An agent only dials out. It keeps a line open to the leader, which sends it a ticket for each query that needs it.
//! With that ticket it dials every party.

use std::collections::BTreeSet;
use std::sync::Arc;

use orq_engine::federation::facts::PublicFacts;
use orq_engine::federation::id::JobId;
use orq_engine::federation::link::{Channel, Lane};
use orq_engine::federation::online::{AgentBriefing, OnlineAgents};
use orq_engine::federation::wire::RunMode;
use orq_error::{Error, Result, lock};
use orq_planner::Prepared;

use crate::host::ServerHost;
use crate::session::Session;

/// If the query reads a live part, this calls the agents. It gives them with their rows, and the channel to each.
pub(crate) fn connect(host: &ServerHost<'_>, prepared: &Prepared) -> Result<Option<(OnlineAgents, Vec<Channel>)>> {
    let ServerHost { session, peers, .. } = *host;
    let live = host.live_parts(prepared);
    if live.is_empty() {
        return Ok(None);
    }
    let wanted: BTreeSet<&str> = live.iter().map(|(_, owner)| owner.as_str()).chain(prepared.trusted()).collect();
    let line = |name: &str| lock(&session.node.agents).get(name).filter(|line| line.check().is_ok()).cloned();
    let running: BTreeSet<String> =
        peers.leaders(|| wanted.iter().filter(|name| line(name).is_some()).map(|&name| name.into()).collect())?;
    let agents = Vec::from_iter(wanted.into_iter().filter(|name| running.contains(*name)).map(String::from));
    let mut online = OnlineAgents::new(session.federation, &session.caller.name, &live, agents)?;
    let tables = Vec::from_iter(prepared.verdict.tables.iter().copied());
    online.approved = host.facts.rules.as_ref().and_then(|rules| rules.approved_leaks(&tables));

    let ticket = JobId::of("agents", &host.snapshot.id);
    for line in online.agents.iter().filter(|_| peers.is_leader()).filter_map(|name| line(name)) {
        line.send(Lane::Replies, &ticket)?;
    }
    let channels = online.agents.iter().map(|name| await_agent(session, name, ticket)).collect::<Result<Vec<_>>>()?;
    let brief = AgentBriefing {
        query_request: host.query_request.clone(),
        runs: host.run_mode != RunMode::Explain,
        facts: PublicFacts { online: Some(online.clone()), ..host.facts.clone() },
    };
    for channel in channels.iter() {
        channel.send(Lane::Replies, &brief)?;
    }
    for (agent, channel) in channels.iter().enumerate() {
        for part in online.parts_of(agent) {
            part.count = channel.receive(Lane::Requests)?;
        }
    }
    peers.agree("the agents' rows", &online)?;
    let counts = Vec::from_iter(online.parts.iter().map(|part| part.count));
    for channel in channels.iter() {
        channel.send(Lane::Replies, &counts)?;
    }
    Ok(Some((online, channels)))
}

fn await_agent(session: &Session<'_>, name: &str, ticket: JobId) -> Result<Channel> {
    let node = session.node;
    let federation = session.federation;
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
