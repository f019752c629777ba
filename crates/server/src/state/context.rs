//! What a party's handler knows of the request that it serves, and how it replies.

use std::sync::Mutex;
use std::sync::mpsc::Sender;

use orq_catalog::Table;
use orq_engine::federation::audit::OpenEntry;
use orq_engine::federation::config::{Federation, Member};
use orq_engine::federation::link::Channel;
use orq_engine::federation::wire::{CHUNK, Reply, encode};
use orq_error::Result;
use orq_mpc::SharedInput;
use orq_planner::Budget;
use serde::Serialize;

use super::job::Job;
use super::process::{PartyState, Process};
use crate::store::ShareFile;

pub(crate) struct RequestContext<'a> {
    pub process: &'a Process,
    pub party: &'a PartyState,
    pub federation: &'a Federation,
    /// The member whom TLS has authenticated, or for whom an authenticated deputy works.
    pub caller: &'a Member,
    pub job: &'a Job,
    pub channel: &'a Channel,
    /// The request's entry in the audit log, while that has no ending.
    pub audit_entry: Mutex<Option<OpenEntry>>,
    /// Another thread passes these on to the caller.
    pub replies: Sender<QueuedReply>,
}

/// A reply that waits to be sent.
pub(crate) struct QueuedReply {
    pub reply: Reply,
    /// These messages follow the reply, on the lane of a result's share.
    pub payload: Vec<Vec<u8>>,
}

impl<'a> RequestContext<'a> {
    /// Returns the definition of the table at this place in the schema.
    pub(crate) fn table(&self, place: usize) -> &'a Table {
        &self.federation.schema.tables[place]
    }

    /// Opens a file of this party's shares.
    pub(crate) fn open(&self, shares: &ShareFile) -> Result<SharedInput> {
        shares.open(self.federation.scheme, self.process.home.me)
    }

    /// Returns the bounds on this request's planning.
    pub(crate) fn planning_budget(&self) -> Budget {
        self.job.budget(self.party.memory_limit)
    }

    /// Queues a reply. This never blocks, so a caller who does not read holds up nobody else.
    pub(crate) fn reply(&self, reply: Reply) {
        self.reply_with(reply, Vec::new());
    }

    pub(crate) fn reply_with(&self, reply: Reply, payload: Vec<Vec<u8>>) {
        _ = self.replies.send(QueuedReply { reply, payload });
    }

    /// Queues a reply that may be longer than one message.
    pub(crate) fn reply_in_chunks(&self, content: &impl Serialize) {
        let chunks = Vec::from_iter(encode(content).chunks(CHUNK).map(<[u8]>::to_vec));
        self.reply_with(Reply::Long(chunks.len()), chunks);
    }
}
