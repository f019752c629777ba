//! Streams this party's audit log to a member. Of the lines that it may not read, it gets only the digests.

use orq_engine::federation::audit::{Chain, LineContent, LogHead, LogLine, Record, json_digest};
use orq_engine::federation::config::{Member, Role};
use orq_engine::federation::link::Lane;
use orq_engine::federation::wire::Reply;
use orq_error::{Error, Result};

use crate::coordination::joint::JointRequest;
use crate::state::context::RequestContext;
use crate::store::{Lines, LogPosition};

/// A batch is sent once it stands for so many bytes of the log.
const BATCH_BYTES: usize = 64 << 10;

/// Sends the lines after this party's head among those of `after`.
pub(super) fn show_log(context: &RequestContext<'_>, after: &[LogHead]) -> Result {
    let log = &context.party.store.log;
    let head =
        after.get(context.process.home.me).ok_or_else(|| Error::invalid("the audit does not say where to begin"))?;
    let joint = JointRequest::open(context)?;
    // No party reads its log before all have come here, so what is written by now is older than every copy.
    let settled = log.lines()?.end();
    joint.peers.barrier()?;
    let mut lines = log.lines()?;
    let follows = skip_to(context, &mut lines, *head)?;
    context.reply(Reply::Log { follows });
    if follows && let Err(error) = send_lines(context, lines, settled) {
        // The caller has had its last reply, and waits only for lines.
        context.channel.hang_up(&error);
        return Err(error);
    }
    Ok(())
}

/// Returns whether a whole chain leads up to `head`. So an edit to lines that the caller has audited is still found,
/// though they are not sent again.
fn skip_to(context: &RequestContext<'_>, lines: &mut Lines, head: LogHead) -> Result<bool> {
    let mut chain = Chain::EMPTY;
    for line in lines.take(head.0) {
        context.job.check()?;
        let line = line?;
        let (hash, json) = line.parts();
        chain.add(hash, json_digest(json));
    }
    Ok(chain.head == head && chain.first_break.is_none())
}

/// Sending waits for the caller to read, so a slow one takes little memory.
fn send_lines(context: &RequestContext<'_>, lines: Lines, settled: LogPosition) -> Result {
    let send = |batch: Vec<LogLine>| context.channel.send(Lane::ResultShare, &batch);
    let mut batch = Vec::new();
    let mut bytes = 0;
    for line in lines {
        let line = line?;
        let (hash, json) = line.parts();
        batch.push(LogLine { hash, content: content_for(context.caller, json), is_settled: line.end <= settled });
        bytes += line.text.len();
        if bytes >= BATCH_BYTES {
            context.job.check()?;
            send(std::mem::take(&mut batch))?;
            bytes = 0;
        }
    }
    if !batch.is_empty() {
        send(batch)?;
    }
    send(Vec::new())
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
