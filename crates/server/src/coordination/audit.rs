//! Writes a request into the audit log: its entry before any party acts on it, and its ending afterwards.

use std::collections::BTreeSet;

use orq_engine::federation::audit::{AuditEvent, Entry, OpenEntry, Record};
use orq_error::{Error, Result, lock};
use orq_planner::Plan;

use super::joint::JointRequest;
use super::snapshot::Snapshot;
use crate::state::context::RequestContext;

/// Returns once every party has logged the same entry, for the caller and the owners of `tables` to read.
pub(crate) fn begin(
    joint: &JointRequest<'_>,
    snapshot: &Snapshot,
    tables: &[usize],
    event: AuditEvent,
    refusal: Option<&Error>,
) -> Result {
    let context = joint.context;
    let member = context.caller.name.clone();
    let mut readers = BTreeSet::from([member.clone()]);
    for (owner, held) in snapshot.manifest().holders(&context.federation.schema) {
        if tables.iter().any(|table| held.contains(table)) {
            readers.insert(owner);
        }
    }
    let open = OpenEntry::new(snapshot.id, Vec::from_iter(readers));
    let refusal = refusal.map(Error::to_string);
    let record = open.first_record(Entry { job: context.job.id, time: snapshot.time, member, event, refusal });
    append_everywhere(joint, "the request", &record)?;
    *lock(&context.audit_entry) = Some(open);
    Ok(())
}

/// Appends the record to this party's log, and fails unless all others have appended the same.
pub(super) fn append_everywhere(joint: &JointRequest<'_>, what: &str, record: &Record) -> Result {
    joint.context.party.store.log.append(record)?;
    let json = serde_json::to_string(record).map_err(Error::failed)?;
    joint.peers.agree(what, &json)
}

/// Notes that the caller will learn the plan's result if the request goes well.
pub(crate) fn will_reveal_result(context: &RequestContext<'_>, plan: &Plan) {
    if let Some(open) = &mut *lock(&context.audit_entry) {
        open.will_reveal_result(plan, &context.caller.name);
    }
}

/// Notes a disclosure that is about to take place.
pub(crate) fn disclose(context: &RequestContext<'_>, disclosure: String) {
    if let Some(open) = &mut *lock(&context.audit_entry) {
        open.disclose(disclosure);
    }
}

/// Ends the request's entry, if it has one that is open. A result must not leave before this has gone well.
pub(crate) fn end(context: &RequestContext<'_>, failure: Option<&Error>) -> Result {
    let Some(open) = lock(&context.audit_entry).take() else { return Ok(()) };
    context.party.store.log.append(&open.last_record(failure))
}
