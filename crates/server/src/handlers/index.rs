//! Builds the permutations that `CREATE INDEX` asks for, once the request that found them missing has been answered.

use std::collections::BTreeSet;

use orq_engine::federation::config::Federation;
use orq_engine::federation::id::Digest;
use orq_engine::federation::wire::Reply;
use orq_error::{ErrorKind, Result, lock};
use orq_planner::{Plan, plan_index};

use crate::coordination::agreement::take_snapshot;
use crate::coordination::execution::run_internal_plan;
use crate::coordination::joint::JointRequest;
use crate::coordination::snapshot::Snapshot;

/// Sends the last reply to a request, and goes on to build the indexes without its caller.
pub(super) fn reply_and_build(joint: &JointRequest<'_>, reply: Reply) -> Result {
    let JointRequest { context, peers } = joint;
    let party = context.party;
    context.job.detach();
    context.reply(reply);
    if context.federation.schema.indexes.is_empty() {
        return Ok(());
    }
    // Each state of the tables gets one attempt, since an index that does not fit would be tried for ever.
    let manifest = Digest::of("indexed", &(party.store.manifest().digest(), context.federation.schema_digest()));
    let is_first_attempt = peers.leader_decides(|| {
        let last_indexed = lock(&party.indexed_manifest).replace(manifest);
        last_indexed != Some(manifest)
    })?;
    if !is_first_attempt {
        return Ok(());
    }
    let outcome = build_all(joint);
    // A fault such as a broken link may pass, so that attempt does not count.
    if outcome.as_ref().is_err_and(|error| error.kind == ErrorKind::Failed) {
        *lock(&party.indexed_manifest) = None;
    }
    outcome
}

fn build_all(joint: &JointRequest<'_>) -> Result {
    let _index_lock = joint.peers.lock(&joint.context.party.index_lock)?;
    for index in 0..joint.context.federation.schema.indexes.len() {
        build(joint, index)?;
    }
    Ok(())
}

fn build(joint: &JointRequest<'_>, index: usize) -> Result {
    let JointRequest { context, peers } = joint;
    let federation = context.federation;
    let name = &federation.schema.indexes[index].name;
    let all_tables = Vec::from_iter(0..federation.schema.tables.len());
    let snapshot = take_snapshot(joint, &all_tables)?;
    let plan = match plan_within_limit(federation, &snapshot, index) {
        Ok(plan) => plan,
        Err(error) => {
            tracing::warn!(index = name, %error, "an index is not built");
            return Ok(());
        }
    };
    if plan.program.batches.is_empty() {
        return Ok(());
    }
    context.job.list_as(format!("index {name}"));
    peers.agree("an index", &(snapshot.digest(), plan.digest()))?;
    let outcome = run_internal_plan(joint, &snapshot, &plan)?;
    tracing::info!(job = %context.job.id, index = name, permutations = outcome.built.len(), "indexed");
    context.party.store.publish(outcome.built);
    Ok(())
}

fn plan_within_limit(federation: &Federation, snapshot: &Snapshot, index: usize) -> Result<Plan> {
    let schema = &federation.schema;
    let facts = snapshot.facts(federation);
    let plan = facts.plan_internal(federation.scheme, schema, |planning| {
        plan_index(schema, index, planning).map_err(|error| error.in_source(""))
    })?;
    facts.memory_limit.check(plan.memory(), "it")?;
    for table in BTreeSet::from_iter(plan.program.inputs().map(|input| input.table as usize)) {
        snapshot.manifest().check_readable(&schema.tables[table])?;
    }
    Ok(plan)
}
