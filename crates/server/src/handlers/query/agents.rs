//! Calls owners' agents to a query.
//!
//! An agent only dials out. It keeps a channel open to the leader, which sends it a ticket for each query that needs
//! it. With that ticket it dials every party.

use std::collections::BTreeSet;
use std::sync::Arc;

use orq_engine::federation::facts::AgentBriefing;
use orq_engine::federation::id::JobId;
use orq_engine::federation::link::{Channel, Lane};
use orq_engine::federation::online::{LiveParts, OnlineAgents};
use orq_error::{Error, Result};
use orq_planner::Prepared;

use crate::coordination::joint::JointRequest;
use crate::coordination::snapshot::Snapshot;
use crate::state::context::RequestContext;

/// Picks the agents of a query: the owners of its `live` parts, and the trusted members whose agents are running.
pub(super) fn choose(joint: &JointRequest<'_>, prepared: &Prepared, live: &LiveParts) -> Result<OnlineAgents> {
    let JointRequest { context, peers } = joint;
    let wanted: BTreeSet<&str> = live.iter().map(|part| part.owner.as_str()).chain(prepared.trusted()).collect();
    let running: BTreeSet<String> = peers.leader_decides(|| {
        let running = wanted.iter().filter(|name| context.process.running_agent(name).is_some());
        running.map(|&name| name.to_owned()).collect()
    })?;
    let agents = wanted.into_iter().filter(|name| running.contains(*name)).map(String::from).collect();
    OnlineAgents::new(context.federation, &context.caller.name, live, agents)
}

/// Has these agents dial every party, and returns this party's channel to each.
pub(super) fn connect(joint: &JointRequest<'_>, snapshot: &Snapshot, agents: &[String]) -> Result<Vec<Channel>> {
    let ticket = JobId::of("agents", &snapshot.id);
    if joint.peers.is_leader() {
        for name in agents {
            if let Some(standby) = joint.context.process.running_agent(name) {
                standby.send(Lane::Replies, &ticket)?;
            }
        }
    }
    agents.iter().map(|name| await_agent(joint.context, name, ticket)).collect()
}

/// Tells the agents of the query, fills in `online` with the row counts that they give, and tells each those of all.
pub(super) fn count_rows(
    joint: &JointRequest<'_>,
    channels: &[Channel],
    briefing: &AgentBriefing,
    online: &mut OnlineAgents,
) -> Result {
    for channel in channels {
        channel.send(Lane::Replies, briefing)?;
    }
    for (agent, channel) in channels.iter().enumerate() {
        for part in online.parts_of(agent) {
            part.count = channel.receive(Lane::Requests)?;
        }
    }
    joint.peers.agree("the agents' rows", &*online)?;
    let counts = Vec::from_iter(online.parts.iter().map(|part| part.count));
    for channel in channels {
        channel.send(Lane::Replies, &counts)?;
    }
    Ok(())
}

fn await_agent(context: &RequestContext<'_>, name: &str, ticket: JobId) -> Result<Channel> {
    let RequestContext { process, federation, job, .. } = *context;
    let member = federation.member(name).ok_or_else(|| Error::failed(format!("{name} is not a member")))?;
    job.add_agent(name);
    let absent = || federation.timed_out(format!("{name} has not joined the job"));
    let connection = process.runtime.block_on(async {
        tokio::select! {
            connection = process.agent_rendezvous.take(name.into(), process.agent_call(ticket)) => Ok(connection),
            () = tokio::time::sleep(federation.timeout) => Err(absent()),
            error = job.failure() => Err(error),
        }
    })?;
    let channel = Channel::new(&process.home, member, connection, &process.runtime, Some(Arc::new(())));
    let aborting = channel.clone();
    // Why a job failed may be the analyst's or another owner's business.
    job.on_failure(move |_| aborting.hang_up(&Error::failed("the job has ended")));
    Ok(channel)
}
