//! Builds the permutations that `CREATE INDEX` asks for, once the request that found them missing has been answered.

use orq_planner::{Options, plan_index};

use orq_engine::federation::wire::Reply;
use orq_error::{ErrorKind, Result, lock};

use crate::peers::PeerGroup;
use crate::run::run;
use crate::session::Session;
use crate::snapshot::Snapshot;

/// Sends the last reply to a request, and goes on without its caller.
pub(crate) fn after_reply(session: &Session<'_>, peers: &PeerGroup<'_>, reply: Reply) -> Result {
    let party = session.party;
    let indexes = &session.federation.schema.indexes;
    session.job.detach();
    session.reply(reply);
    if indexes.is_empty() {
        return Ok(());
    }
    // One attempt for each state of the tables, since an index that does not fit would be tried for ever.
    let manifest = party.store.tables().manifest.digest();
    if !peers.leaders(|| lock(&party.indexed).replace(manifest) != Some(manifest))? {
        return Ok(());
    }
    let build_all = || -> Result {
        let _turn = peers.lock(&party.indexing)?;
        for index in 0..indexes.len() {
            build(session, peers, index)?;
        }
        Ok(())
    };
    build_all().inspect_err(|error| _ = lock(&party.indexed).take_if(|_| error.kind == ErrorKind::Failed))
}

fn build(session: &Session<'_>, peers: &PeerGroup<'_>, index: usize) -> Result {
    let federation = session.federation;
    let schema = &session.federation.schema;
    let snapshot = Snapshot::take(session, peers, &Vec::from_iter(0..schema.tables.len()))?;
    let facts = snapshot.facts(federation);
    let name = &schema.indexes[index].name;
    let plan = facts.plan(federation.scheme, &Options::default(), |context| plan_index(schema, index, context));
    let planned = plan.map_err(|error| error.in_source(""));
    let (memory, plan) = match planned.and_then(|plan| Ok((facts.within_limit(plan.memory(), "it")?, plan))) {
        Ok((_, plan)) if plan.program.batches.is_empty() => return Ok(()),
        Ok(planned) => planned,
        Err(error) => {
            tracing::warn!(index = name, %error, "an index is not built");
            return Ok(());
        }
    };
    session.job.list_as(format!("index {name}"));
    peers.agree("an index", &(snapshot.digest(), plan.digest()))?;
    let outcome = run(session, peers, &snapshot, (&plan, memory))?;
    tracing::info!(job = %session.job.id, index = name, permutations = outcome.built.len(), "indexed");
    session.party.store.publish(outcome.built);
    Ok(())
}
