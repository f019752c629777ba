//! A request between its two lines in the audit log.

use orq_error::Error;
use orq_planner::Plan;

use super::record::{AuditEvent, Body, Ending, Entry, Record, VERSION};
use crate::federation::id::Id;

/// A refused request costs its sender nothing, so only this much of its text is kept.
const EXCERPT_BYTES: usize = 8 << 10;

/// An entry that has no ending yet.
pub struct OpenEntry {
    id: Id,
    readers: Vec<String>,
    /// These have been revealed however the request ends.
    disclosures: Vec<String>,
    /// This will have been revealed too if the request goes well.
    result: Option<String>,
}

impl OpenEntry {
    /// The `readers` are the members who may read both lines, besides the parties.
    pub fn new(id: Id, readers: Vec<String>) -> OpenEntry {
        OpenEntry { id, readers, disclosures: Vec::new(), result: None }
    }

    /// Returns the request's first line.
    pub fn first_record(&self, mut entry: Entry) -> Record {
        if let Some(refusal) = &mut entry.refusal {
            shorten(refusal);
            match &mut entry.event {
                AuditEvent::Query { sql, .. } | AuditEvent::Proposal { sql, .. } => shorten(sql),
                AuditEvent::Consent(signed) => shorten(&mut signed.text),
                AuditEvent::Upload { .. } | AuditEvent::Withdrawal { .. } | AuditEvent::Deletion { .. } => {}
                AuditEvent::Join { .. }
                | AuditEvent::Discard { .. }
                | AuditEvent::Schema { .. }
                | AuditEvent::Upgrade { .. }
                | AuditEvent::Rebuild { .. } => {}
            }
        }
        Record { version: VERSION, id: self.id, readers: self.readers.clone(), body: Body::Entry(entry) }
    }

    /// Notes a disclosure that is about to take place.
    pub fn disclose(&mut self, disclosure: String) {
        self.disclosures.push(disclosure);
    }

    pub fn will_reveal_result(&mut self, plan: &Plan, analyst: &str) {
        let columns = Vec::from_iter(plan.delivery.columns.iter().map(|column| column.name.as_str()));
        self.result = Some(format!("the result ({}) to {analyst}", columns.join(", ")));
    }

    /// Returns the request's second line.
    pub fn last_record(self, failure: Option<&Error>) -> Record {
        let mut ending = Ending { status: 0, error: None, revealed: self.disclosures };
        if let Some(failure) = failure {
            let mut error = failure.to_string();
            shorten(&mut error);
            ending.status = failure.exit_status();
            ending.error = Some(error);
        } else if let Some(result) = self.result {
            ending.revealed.push(result);
        }
        Record { version: VERSION, id: self.id, readers: self.readers, body: Body::Ending(ending) }
    }
}

fn shorten(text: &mut String) {
    if text.len() > EXCERPT_BYTES {
        text.truncate(text.floor_char_boundary(EXCERPT_BYTES));
        text.push_str("...");
    }
}
