//! What members say to each other, in postcard's encoding. Both ends run the same release, which the greeting checks.

#[cfg(test)]
mod tests;

use std::fmt;

use crate::query::Report;
pub use crate::query::{decode, encode};
use serde::{Deserialize, Serialize};

use super::config::Role;
use super::config::Terms;
use super::consent::Template;
use super::consent::{ProposalId, SignedStatement};
use super::facts::{PublicFacts, QueryRequest};
use super::id::Id;
use super::id::JobId;
use orq_error::Error;

pub const VERSION: u32 = 1;
pub const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// The longest message of this module: the longest script and schema, and some room.
pub const MAX_MESSAGE: usize = 2 * orq_catalog::MAX_SQL_BYTES + (1 << 20);
/// The longest message that a party sends to an analyst or an agent. It may hold the policies of all owners.
pub(crate) const MAX_REPLY: usize = 1 << 30;
/// Shares of an upload travel in messages of this length.
pub const CHUNK: usize = 1 << 20;
/// How many permutations a party stores, and so how many a message lists.
pub const MAX_PERMUTATIONS: usize = 1024;

/// The first message each way. Its layout never changes, so that any two releases can name each other.
#[derive(Debug, Serialize, Deserialize)]
pub struct Greeting {
    pub version: u32,
    pub release: String,
    /// A [`Hello`] from the caller, and a `Result<(), Error>` from the answerer.
    pub body: Vec<u8>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Hello {
    pub terms: Terms,
    pub purpose: Purpose,
}

/// What a connection is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    /// One [`Request`] and its replies.
    Request,
    /// The link between two parties, or a party and the dealer, for one job.
    Job(JobId),
    /// The party without an address waits to be told of callers.
    Standby,
    /// The caller wants to be passed on to the party without an address.
    Relay,
    /// That party comes for the caller that it was told of.
    Callback(JobId),
    /// An agent waits to be told of queries.
    Agent,
    /// An agent comes for the query that it was told of.
    Attend(JobId),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Envelope {
    /// With the caller's name it makes the job's id.
    pub nonce: Id,
    pub request: Request,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    /// Answered by `PublicFacts`, and then as the manner says.
    Query(QueryRequest, RunMode),
    /// Answered by `Ready`. The shares follow, and are answered by `Changed`. For an upload in blocks, the id of one
    /// attempt at each block takes their place.
    Upload(Offer),
    /// The one request of a deputy. Answered by `Ready`. The shares follow, and are answered by `Kept`.
    Block {
        /// For whom the deputy believes that it works.
        owner: String,
        block: usize,
        attempt: Id,
    },
    /// Answered by `Changed`.
    Withdraw {
        table: String,
    },
    /// Answered by `Holdings`. With `verify`, every checksum is tested first.
    Status {
        verify: bool,
    },
    /// Answered by `Jobs`.
    Jobs,
    /// Answered by `Cancelled`.
    Cancel(JobId),
    /// Answered by `QueryRecord` and `Answered`, once the job has ended.
    Fetch(JobId),
    /// Answered at length, by a `View`.
    Registry,
    /// This and the next two are answered by `Amended`.
    Submit(SignedStatement),
    Propose(Template),
    DeleteProposal(ProposalId),
    /// Answered at length, by the lines of the log.
    Audit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RunMode {
    /// Nothing runs.
    Explain,
    /// `Answered` follows.
    Attached,
    /// `Detached` follows, and the parties keep the result.
    Detached,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Offer {
    pub table: String,
    pub mode: UploadMode,
    /// With dummies.
    pub rows: usize,
    pub padded: bool,
    /// The rows stay with the owner's agent.
    pub live: bool,
    pub spread: Option<Spread>,
}

/// How an upload comes in blocks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spread {
    pub blocks: usize,
    /// Of the deputies who send them, in PEM form.
    pub certificate: String,
}

/// The size of one of the `blocks` blocks of an upload. Stores depend on it, so it must not change.
pub fn block_rows(rows: usize, blocks: usize, block: usize) -> usize {
    rows / blocks + usize::from(block < rows % blocks)
}

/// What becomes of the rows that the owner has in the table already.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum UploadMode {
    /// There must be none.
    First,
    Replace,
    Append,
}

impl Request {
    /// The role that the caller needs, and what it would be doing.
    pub fn needs(&self) -> Option<(Role, &'static str)> {
        match self {
            Request::Query(..) => Some((Role::Analyst, "ask queries")),
            Request::Fetch(_) => Some((Role::Analyst, "fetch results")),
            Request::Upload(_) | Request::Block { .. } => Some((Role::Owner, "upload rows")),
            Request::Withdraw { .. } => Some((Role::Owner, "withdraw rows")),
            Request::Submit(_) => Some((Role::Owner, "set a policy or rule on a proposal")),
            Request::Propose(_) | Request::DeleteProposal(_) => Some((Role::Analyst, "make or delete proposals")),
            Request::Registry | Request::Audit => None,
            Request::Status { .. } | Request::Jobs | Request::Cancel(_) => None,
        }
    }

    /// For logs.
    pub fn name(&self) -> &'static str {
        match self {
            Request::Query(_, RunMode::Explain) => "explain",
            Request::Query(..) => "query",
            Request::Upload(_) => "upload",
            Request::Block { .. } => "block",
            Request::Withdraw { .. } => "withdraw",
            Request::Status { .. } => "status",
            Request::Jobs => "jobs",
            Request::Cancel(_) => "cancel",
            Request::Fetch(_) => "fetch",
            Request::Registry => "docket",
            Request::Submit(_) => "submit",
            Request::Propose(_) => "propose",
            Request::DeleteProposal(_) => "delete",
            Request::Audit => "audit",
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    /// May come at any time before the last reply.
    Progress(JobState),
    Facts(PublicFacts),
    Detached,
    Record(Box<QueryRecord>),
    /// The share of the result follows, on a lane of its own.
    Answered(Report),
    Ready,
    Kept,
    /// The owner now has this many rows in the table, and had that many.
    Changed {
        rows: usize,
        before: usize,
    },
    Holdings(Holdings),
    Jobs(Vec<JobInfo>),
    /// Whether this party had the job.
    Cancelled(bool),
    /// With the id that a new proposal has.
    Amended(ProposalId),
    /// The content follows in this many messages, on the lane of a result's share.
    Long(usize),
    Failed(Error),
}

impl Reply {
    pub fn is_last(&self) -> bool {
        !matches!(self, Reply::Progress(_) | Reply::Facts(_) | Reply::Record(_) | Reply::Ready)
    }
}

/// All that a detached query was planned from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueryRecord {
    #[serde(rename = "question")]
    pub query_request: QueryRequest,
    pub schema_sql: String,
    pub text_bytes: u32,
    #[serde(rename = "basis")]
    pub facts: PublicFacts,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Finished {
    #[serde(rename = "recalled")]
    pub query_record: QueryRecord,
    pub report: Report,
}

/// What one party holds. Its text is that party's own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Holdings {
    /// Of its `federation.toml`.
    pub fingerprint: String,
    pub uploads: Vec<UploadInfo>,
    pub permutations: usize,
    pub permutation_bytes: u64,
    pub memory_limit: u64,
    pub jobs: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UploadInfo {
    pub table: String,
    pub owner: String,
    /// With dummies.
    pub rows: usize,
    pub padded: bool,
    /// The rows are with the owner's agent, and are not counted here.
    pub live: bool,
    /// In seconds since 1970.
    pub time: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobInfo {
    pub id: JobId,
    pub member: String,
    /// The start of its SQL, or such as "upload to claims".
    pub what: String,
    /// In seconds since 1970.
    pub started: u64,
    pub state: JobState,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum JobState {
    /// Linking, planning or receiving.
    Starting,
    /// Waiting until this many bytes of memory are free.
    Queued {
        bytes: u64,
    },
    /// The predicted seconds of what is done and of all, and the real seconds that the former took.
    Running {
        done: f64,
        total: f64,
        elapsed: f64,
    },
    /// Its result can be fetched.
    Done,
    Failed,
}

impl JobState {
    pub fn name(self) -> &'static str {
        match self {
            JobState::Starting => "starting",
            JobState::Queued { .. } => "queued",
            JobState::Running { .. } => "running",
            JobState::Done => "done",
            JobState::Failed => "failed",
        }
    }

    /// At the pace so far.
    pub fn seconds_left(self) -> Option<f64> {
        let JobState::Running { done, total, elapsed } = self else { return None };
        Some((total - done) * if done > 0.0 { elapsed / done } else { 1.0 })
    }
}

impl fmt::Display for JobState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            JobState::Queued { bytes } => {
                write!(f, "queued for {} of memory", orq_planner::spelled_bytes(bytes as f64))
            }
            JobState::Running { done, total, .. } => {
                let percent = 100.0 * done / total.max(1e-9);
                let left = self.seconds_left().unwrap_or(0.0);
                write!(f, "running, {percent:.0}%, about {:.0} s left", left.ceil())
            }
            other => f.write_str(other.name()),
        }
    }
}
