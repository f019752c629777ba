//! Writes a request into the audit log, and gives a member its part of the log.

use std::collections::BTreeSet;

use orq_engine::federation::audit::{AuditEvent, Content, Entry, Line, OpenEntry, Record, digest};
use orq_engine::federation::config::Role;
use orq_engine::federation::wire::{Reply, encode};
use orq_error::{Error, Result, lock};

use crate::peers::PeerGroup;
use crate::session::Session;
use crate::snapshot::Snapshot;

/// Returns once every party has logged the same entry, for the owners of `tables` to read. `refusal` is logged with it.
pub(crate) fn begin(
    (session, peers, snapshot): (&Session<'_>, &PeerGroup<'_>, &Snapshot),
    tables: &[usize],
    event: AuditEvent,
    refusal: Option<&Error>,
) -> Result {
    let member = session.caller.name.clone();
    let holders = snapshot.tables.manifest.holders(&session.federation.schema);
    let owners = holders.into_iter().filter(|(_, held)| tables.iter().any(|table| held.contains(table)));
    let readers = Vec::from_iter(BTreeSet::from_iter(owners.map(|(owner, _)| owner).chain([member.clone()])));
    let refusal = refusal.map(Error::to_string);
    let open = OpenEntry::new(snapshot.id, readers);
    let record = open.first_record(Entry { job: session.job.id, time: snapshot.time, member, event, refusal });
    session.party.store.log.append(&record)?;
    peers.agree("the request", &serde_json::to_string(&record).map_err(Error::failed)?)?;
    *lock(&session.entry) = Some(open);
    Ok(())
}

pub(crate) fn will_reveal_result(session: &Session<'_>, plan: &orq_planner::Plan) {
    if let Some(open) = &mut *lock(&session.entry) {
        open.will_reveal_result(plan, &session.caller.name);
    }
}

/// A leak that is about to take place.
pub(crate) fn disclose(session: &Session<'_>, leak: String) {
    if let Some(open) = &mut *lock(&session.entry) {
        open.disclose(leak);
    }
}

/// Ends the session's entry, if it has one that is open. A result must not leave before this has gone well.
pub(crate) fn end(session: &Session<'_>, failure: Option<&Error>) -> Result {
    let Some(open) = lock(&session.entry).take() else { return Ok(()) };
    session.party.store.log.append(&open.last_record(failure))
}

pub(crate) fn show(session: &Session<'_>) -> Result {
    let log = &session.party.store.log;
    let caller = session.caller;
    let mut lines = Vec::new();
    let peers = PeerGroup::open(session.node, session.job)?;
    let settled = log.bytes()?;
    peers.barrier()?;
    log.read(|hash, json, end| {
        let is_for_caller = |record: Record| caller.has(Role::Party) || record.readers.contains(&caller.name);
        let content = match str::from_utf8(json) {
            Ok(text) if serde_json::from_str(text).is_ok_and(is_for_caller) => Content::Json(text.into()),
            _ => Content::Withheld(digest(json)),
        };
        lines.push(Line { hash, content, is_settled: end <= settled });
    })?;
    session.reply_at_length(&lines);
    Ok(())
}

impl Session<'_> {
    /// For a reply that may be longer than one message.
    pub(crate) fn reply_at_length(&self, content: &impl serde::Serialize) {
        let chunks = Vec::from_iter(encode(content).chunks(orq_engine::federation::wire::CHUNK).map(<[u8]>::to_vec));
        self.reply_with(Reply::Long(chunks.len()), chunks);
    }
}
