//! What the lines of the audit log say. They are stored as JSON, so fields and variants keep their stored names.

use std::collections::{BTreeMap, BTreeSet};

use orq_planner::Verdict;
use serde::{Deserialize, Serialize};

use crate::federation::consent::{Invocation, ProposalId, SignedStatement};
use crate::federation::id::{Id, JobId};
use crate::query::Task;

pub(crate) const VERSION: u32 = 1;

/// The JSON of a line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub(super) version: u32,
    /// The parties draw this jointly. It ties an ending to its entry.
    pub(super) id: Id,
    /// The members who may read it, besides the parties.
    pub readers: Vec<String>,
    #[serde(flatten)]
    pub(super) body: Body,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Body {
    Entry(Entry),
    Ending(Ending),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub job: JobId,
    /// The time of the request, in seconds since 1970.
    pub time: u64,
    pub member: String,
    #[serde(rename = "act")]
    pub event: AuditEvent,
    pub refusal: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AuditEvent {
    Query {
        /// The query, with the settings since the one before it. The first release logged the whole script.
        sql: String,
        /// The query's place in `sql`, counted from 1.
        statement: usize,
        proposal: Option<ProposalId>,
        values: BTreeMap<String, String>,
        /// For each owner, this names the signed statements that the query was judged by.
        under: BTreeMap<String, String>,
        /// The uses that the query makes of each column.
        uses: BTreeMap<String, Vec<String>>,
        thresholds: Vec<String>,
        /// Nothing ran, but owners' agents were asked for their row counts.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        only_explained: bool,
        /// A query that reads the time has taken it to be this, in seconds since 1970.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        now: Option<u64>,
    },
    Upload {
        table: String,
        rows: usize,
    },
    Withdrawal {
        table: String,
    },
    Proposal {
        id: ProposalId,
        sql: String,
        parameters: BTreeMap<String, String>,
        #[serde(default, rename = "for", skip_serializing_if = "BTreeSet::is_empty")]
        made_for: BTreeSet<String>,
    },
    /// An analyst deleted its proposal.
    Deletion {
        id: ProposalId,
    },
    #[serde(rename = "paper")]
    Consent(SignedStatement),
    /// An invited member bound the key whose certificate has this fingerprint.
    Join {
        certificate: String,
    },
    /// The parties deleted uploads for which `federation.toml` has no place.
    Discard {
        uploads: Vec<String>,
    },
    /// The parties took a new schema. This says what became of each table with rows that it has changed.
    Schema {
        tables: Vec<String>,
    },
    /// The parties fixed what `*` stands for in the policies that these owners signed under the first release.
    Upgrade {
        policies: Vec<String>,
    },
    /// The party that is the entry's member restored its store from the others.
    Rebuild {
        /// How many changes its manifest had before, unless that was lost.
        from_change: Option<u64>,
        to_change: u64,
        /// The party whose log it went on with. That is itself if its own lacked nothing.
        log_of: String,
    },
}

impl Entry {
    /// Whether a party that ends it knows that all others have it. A rebuild's helpers hear only from the rebuilt party.
    pub fn is_vouched_by_ending_of(&self, party: &str) -> bool {
        !matches!(self.event, AuditEvent::Rebuild { .. }) || self.member == party
    }
}

impl AuditEvent {
    /// Returns the event of a query. A query that was refused has an empty verdict.
    pub fn query(
        task: &Task,
        verdict: &Verdict,
        under: BTreeMap<String, String>,
        proposal: Option<ProposalId>,
        invocation: Option<&Invocation>,
    ) -> AuditEvent {
        AuditEvent::Query {
            sql: task.sql().to_owned(),
            statement: task.excerpt.statement + 1,
            proposal,
            values: invocation.map(|invocation| invocation.values.clone()).unwrap_or_default(),
            under,
            uses: verdict.uses_by_name(task.schema()),
            thresholds: verdict.notices.clone(),
            // A query that does not run is logged if it reads agents' tables, or was refused ahead of its run.
            only_explained: !task.mode.runs() && !verdict.tables.is_empty(),
            now: task.reads_clock().then_some(task.time),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ending {
    /// The exit status that the member was given.
    pub status: u8,
    pub error: Option<String>,
    /// What anyone learned beyond public facts.
    pub revealed: Vec<String>,
}
