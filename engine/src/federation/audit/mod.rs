//! The audit log. Each party keeps its own, as lines of `HASH JSON`, where each hash covers all the lines so far.
//!
//! A request has two lines. Its [`Entry`] is on every party's disk before any party acts on it, and is the same at all.
//! Each party then adds how it ended. So whoever has an ending vouches that all the others have the entry.

mod compare;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use compare::compare;
pub use compare::{Audit, Audited};

use super::consent::{ProposalId, SignedStatement};
use super::id::JobId;
use super::id::{Digest, Id};

pub const VERSION: u32 = 1;

/// The JSON of a line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub version: u32,
    /// Jointly drawn. It ties an ending to its entry.
    pub id: Id,
    /// The members who may read it, besides the parties.
    pub readers: Vec<String>,
    #[serde(flatten)]
    pub body: Body,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Body {
    Entry(Entry),
    Ending(Ending),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub job: JobId,
    /// In seconds since 1970.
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
        /// For each owner, the numbers of the papers that it was judged by.
        under: BTreeMap<String, String>,
        /// By column.
        uses: BTreeMap<String, Vec<String>>,
        thresholds: Vec<String>,
        /// Nothing ran, but owners' agents were asked for their row counts.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        only_explained: bool,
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
    },
    /// Of a proposal, by its analyst.
    Deletion {
        id: ProposalId,
    },
    #[serde(rename = "paper")]
    Consent(SignedStatement),
    /// The parties deleted uploads for which `federation.toml` has no place.
    Discard {
        uploads: Vec<String>,
    },
    /// The parties fixed what `*` stands for in the policies that these owners signed under the first release.
    Upgrade {
        policies: Vec<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ending {
    /// The exit status that the member was given.
    pub status: u8,
    pub error: Option<String>,
    /// What anyone learned beyond public facts.
    pub revealed: Vec<String>,
}

/// A line as a reader is given it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Line {
    pub hash: Digest,
    pub content: Content,
    /// It was written before the other parties read their logs for this audit.
    pub is_settled: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Content {
    Json(String),
    /// The digest of JSON that is not for this reader.
    Withheld(Digest),
}

impl Content {
    pub fn digest(&self) -> Digest {
        match self {
            Content::Json(json) => digest(json.as_bytes()),
            Content::Withheld(digest) => *digest,
        }
    }
}

pub fn digest(json: &[u8]) -> Digest {
    super::id::Hex(blake3::hash(json).into())
}

/// The hash of the line after one whose hash is `previous`. That of the line before the first is zero.
pub fn link(previous: Digest, content: Digest) -> Digest {
    digest(&[previous.0, content.0].concat())
}
