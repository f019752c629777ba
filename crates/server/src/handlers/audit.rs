//! Gives a member this party's audit log. Of the lines that it may not read, it gets only the digests.

use orq_engine::federation::audit::{LineContent, LogLine, Record, json_digest};
use orq_engine::federation::config::{Member, Role};
use orq_error::Result;

use crate::coordination::joint::JointRequest;
use crate::state::context::RequestContext;

pub(super) fn show_log(context: &RequestContext<'_>) -> Result {
    let log = &context.party.store.log;
    let joint = JointRequest::open(context)?;
    // No party reads its log before all have come here, so what is written by now is older than every copy.
    let settled_bytes = log.bytes()?;
    joint.peers.barrier()?;
    let mut lines = Vec::new();
    log.read(|line| {
        let content = content_for(context.caller, line.json);
        lines.push(LogLine { hash: line.hash, content, is_settled: line.end <= settled_bytes });
    })?;
    context.reply_in_chunks(&lines);
    Ok(())
}

fn content_for(reader: &Member, json: &[u8]) -> LineContent {
    if let Ok(text) = str::from_utf8(json)
        && let Ok(record) = serde_json::from_str::<Record>(text)
        && (reader.has(Role::Party) || record.readers.contains(&reader.name))
    {
        return LineContent::Json(text.into());
    }
    LineContent::Withheld(json_digest(json))
}
