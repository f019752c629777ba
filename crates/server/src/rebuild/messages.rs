//! What a party that is rebuilt and its helpers say to each other.
//!
//! A helper answers the request with `Ready`. All that it sends afterwards goes on the lane of a result's share: a
//! [`Report`], its log in batches of whole lines of which the last is empty, and then an answer to each [`Step`].

use std::collections::BTreeMap;

use orq_engine::federation::audit::{AuditEvent, Entry, OpenEntry, Record};
use orq_engine::federation::config::Federation;
use orq_engine::federation::id::{Id, JobId};
use serde::{Deserialize, Serialize};

use crate::store::{FileName, FileSummary};

#[derive(Serialize, Deserialize)]
pub(crate) struct Report {
    /// The fingerprint of the helper's `federation.toml`.
    pub fingerprint: String,
    /// The JSON of its committed manifest, and of a prepared one.
    pub manifests: Vec<String>,
    pub results: Vec<JobId>,
    pub log_bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Step {
    /// Answered by nothing but `()`, once the entry is in the log. No other step comes before it.
    Begin(Decision),
    /// Answered by the [`Listing`] of an upload's folder.
    List(Id),
    /// Answered by the bytes of these components of these files, in chunks.
    Send { folder: Id, components: Vec<(FileName, usize)> },
    /// Answered by `()`, once the ending is in the log.
    End,
}

/// A file has no summary if it is damaged, or if the protocol does not replicate shares.
pub(crate) type Listing = BTreeMap<FileName, Option<FileSummary>>;

/// The state that the party has chosen to take.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Decision {
    /// The party's clock, in seconds since 1970.
    pub time: u64,
    pub from_change: Option<u64>,
    pub to_change: u64,
    pub log_of: usize,
}

impl Decision {
    /// Returns the rebuild's first line, which is the same at all parties and which every member may read.
    pub(crate) fn audit_entry(self, federation: &Federation, job: JobId, party: &str) -> (Record, OpenEntry) {
        let Decision { time, from_change, to_change, log_of } = self;
        let mut open = OpenEntry::new(Id::of("rebuild", &(job, time)), Vec::from_iter(federation.member_names()));
        if federation.scheme.is_replicated() {
            open.disclose(format!("the shares that {party} held before, to {party}"));
        }
        let event = AuditEvent::Rebuild { from_change, to_change, log_of: federation.name(log_of).into() };
        (open.first_record(Entry { job, time, member: party.into(), event, refusal: None }), open)
    }
}
