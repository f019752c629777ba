//! What members say to each other, in postcard's encoding. Both ends run the same release, which the greeting checks.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::fmt;

use orq_catalog::{Partition, RowOrder, Schema};
use orq_error::Error;
use serde::{Deserialize, Serialize};

use super::audit::LogHead;
use super::config::{ConfigSummary, KeyBinding, Role};
use super::consent::{ConsentRegistry, Holders, ProposalId, SignedStatement, Template};
use super::facts::{PublicFacts, QueryRequest};
use super::id::{AttemptId, Id, JobId};
use super::online::LiveParts;
use crate::query::Report;
pub use crate::query::{decode, encode};

pub(super) const VERSION: u32 = 1;
pub const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// The longest message of this module: the longest script and schema, and some room.
pub const MAX_MESSAGE: usize = 2 * orq_catalog::MAX_SQL_BYTES + (1 << 20);
/// The longest message that a party sends to an analyst or an agent. It may hold the policies of all owners.
pub(super) const MAX_REPLY: usize = 1 << 30;
/// Shares of an upload travel in messages of this length.
pub const CHUNK: usize = 1 << 20;
/// How many permutations a party stores, and so how many a message lists.
pub const MAX_PERMUTATIONS: usize = 1024;
/// How many parts with a partition an owner may have in a table.
pub const MAX_PARTITIONS: usize = 10_000;

/// The first message each way. Its layout never changes, so that any two releases can name each other.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Greeting {
    pub version: u32,
    pub release: String,
    /// A [`Hello`] from the caller, and a `Result<(), Error>` from the answerer.
    pub body: Vec<u8>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Hello {
    #[serde(rename = "terms")]
    pub config: ConfigSummary,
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
    /// The caller wants the party's `federation.toml`, which follows the answer.
    File,
}

impl Purpose {
    /// Whether both ends are parties, or one is the dealer.
    pub fn is_between_servers(self) -> bool {
        match self {
            Purpose::Job(_) | Purpose::Standby | Purpose::Callback(_) => true,
            Purpose::Request | Purpose::File | Purpose::Relay | Purpose::Agent | Purpose::Attend(_) => false,
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Envelope {
    /// With the caller's name it makes the job's id.
    pub nonce: Id,
    pub request: Request,
}

/// What a member asks of every party. Each variant names the [`Reply`]s that answer it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    /// Answered by `Facts`, and then as the mode says.
    Query(QueryRequest, RunMode),
    /// Answered by `Ready`. The shares follow, and are answered by `Changed`. For an upload in blocks, the id of one
    /// attempt at each block takes their place. Each partition has a `Ready` and shares of its own.
    Upload(UploadOffer),
    /// The one request of a deputy. Answered by `Ready`. The shares follow, and are answered by `Kept`.
    Block {
        /// The owner for whom the deputy believes that it works.
        owner: String,
        block: usize,
        attempt: AttemptId,
    },
    /// Answered by `Changed`.
    Withdraw {
        table: String,
        /// `None` stands for all of the owner's rows.
        partitions: Option<BTreeSet<Partition>>,
    },
    /// Answered by `Holdings`. With `verify`, every checksum is tested first.
    Status {
        verify: bool,
    },
    /// The one request of a token's holder. Answered by `Joined`.
    Join(KeyBinding),
    /// Answered by `Time`.
    Time,
    /// Answered by `Jobs`.
    Jobs,
    /// Answered by `Cancelled`.
    Cancel(JobId),
    /// Answered by `Record` and `Answered`, once the job has ended.
    Fetch(JobId),
    /// Answered by `Long`, with a [`RegistryView`].
    Registry,
    /// This and the next two are answered by `Amended`.
    Submit(SignedStatement),
    /// With names, the proposal is for those analysts.
    Propose(Template, BTreeSet<String>),
    DeleteProposal(ProposalId),
    /// Answered by `Log`. Each party is to send the lines after its own of these heads.
    Audit {
        after: Vec<LogHead>,
    },
    /// Another party asks for what it needs to restore its store. Answered by `Ready`, and then by the server's own
    /// messages.
    Rebuild,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RunMode {
    /// Nothing runs.
    Explain,
    /// Nothing runs yet, but the analyst is about to ask. So a refusal is logged.
    Check,
    /// `Answered` follows.
    Attached,
    /// `Detached` follows, and the parties keep the result.
    Detached,
}

impl RunMode {
    pub fn runs(self) -> bool {
        matches!(self, RunMode::Attached | RunMode::Detached)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UploadOffer {
    pub table: String,
    pub mode: UploadMode,
    /// The count includes dummies.
    pub rows: usize,
    pub padded: bool,
    /// The rows stay with the owner's agent.
    pub live: bool,
    #[serde(rename = "spread")]
    pub in_blocks: Option<BlockOffer>,
    /// If the rows come in partitions, these have all of them.
    pub partitions: Vec<PartitionOffer>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PartitionOffer {
    pub partition: Partition,
    /// The count includes dummies.
    pub rows: usize,
}

/// How an upload comes in blocks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BlockOffer {
    pub blocks: usize,
    /// The certificate of the deputies who send them, in PEM form.
    pub certificate: String,
}

/// Returns the size of one of the `blocks` blocks of an upload. Stores depend on it, so it must not change.
pub fn block_rows(rows: usize, blocks: usize, block: usize) -> usize {
    rows / blocks + usize::from(block < rows % blocks)
}

/// Lists the orders that follow the columns of each of the `blocks` blocks of an upload.
pub fn upload_orders(schema: &Schema, table: usize, rows: usize, blocks: usize) -> Vec<RowOrder> {
    let mut orders = schema.orders(table, rows / blocks);
    orders.retain(|order| order.fits(&schema.tables[table], rows.div_ceil(blocks)));
    orders
}

/// What becomes of the rows that the owner has in the table already.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum UploadMode {
    /// There must be none.
    First,
    Replace,
    Append,
    /// They go from the partitions that the upload has rows in, and stay in the others.
    ReplacePartitions,
}

impl Request {
    /// Returns the role that the caller needs, and what it would be doing.
    pub fn required_role(&self) -> Option<(Role, &'static str)> {
        match self {
            Request::Query(..) => Some((Role::Analyst, "ask queries")),
            Request::Fetch(_) => Some((Role::Analyst, "fetch results")),
            Request::Upload(_) | Request::Block { .. } => Some((Role::Owner, "upload rows")),
            Request::Withdraw { .. } => Some((Role::Owner, "withdraw rows")),
            Request::Submit(_) => Some((Role::Owner, "set a policy or rule on a proposal")),
            Request::Propose(..) | Request::DeleteProposal(_) => Some((Role::Analyst, "make or delete proposals")),
            Request::Rebuild => Some((Role::Party, "rebuild a store")),
            Request::Registry | Request::Audit { .. } | Request::Time | Request::Join(_) => None,
            Request::Status { .. } | Request::Jobs | Request::Cancel(_) => None,
        }
    }

    /// Names the request in logs.
    pub fn name(&self) -> &'static str {
        match self {
            Request::Query(_, RunMode::Explain | RunMode::Check) => "explain",
            Request::Query(..) => "query",
            Request::Upload(_) => "upload",
            Request::Block { .. } => "block",
            Request::Withdraw { .. } => "withdraw",
            Request::Status { .. } => "status",
            Request::Join(_) => "join",
            Request::Time => "time",
            Request::Jobs => "jobs",
            Request::Cancel(_) => "cancel",
            Request::Fetch(_) => "fetch",
            Request::Registry => "docket",
            Request::Submit(_) => "submit",
            Request::Propose(..) => "propose",
            Request::DeleteProposal(_) => "delete",
            Request::Audit { .. } => "audit",
            Request::Rebuild => "rebuild",
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    /// This may come at any time before the last reply.
    Progress(JobState),
    Facts(Box<PublicFacts>),
    Detached,
    Record(Box<QueryRecord>),
    /// The share of the result follows, on a lane of its own.
    Answered(Report),
    Ready,
    Kept,
    Joined,
    Changed(RowChange),
    Holdings(Holdings),
    /// This party's clock, in seconds since 1970.
    Time(u64),
    Jobs(Vec<JobInfo>),
    /// Whether this party had the job.
    Cancelled(bool),
    /// The registry has changed. If a proposal was added, this is its id.
    Amended(ProposalId),
    /// The content follows in this many messages, on the lane of a result's share.
    Long(usize),
    /// If the log leads up to the head that was named, its later lines follow in batches, on that same lane.
    Log {
        follows: bool,
    },
    Failed(Error),
}

impl Reply {
    pub fn is_last(&self) -> bool {
        !matches!(self, Reply::Progress(_) | Reply::Facts(_) | Reply::Record(_) | Reply::Ready)
    }
}

/// How a committed upload or withdrawal has changed an owner's rows in a table. The counts include dummies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowChange {
    pub rows: usize,
    pub before: usize,
}

/// The consent registry as a member is shown it, with what it takes to price a proposal.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct RegistryView {
    pub registry: ConsentRegistry,
    pub holders: Holders,
    pub live_parts: LiveParts,
    /// The parties list these, and an owner's copy of `federation.toml` may lack some.
    pub members: BTreeSet<String>,
    pub facts: PublicFacts,
    pub time: u64,
}

/// All that a query was planned from. Stored results hold it as JSON, so its fields keep their stored names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueryRecord {
    #[serde(rename = "question")]
    pub query_request: QueryRequest,
    pub schema_sql: String,
    pub text_bytes: u32,
    #[serde(rename = "basis")]
    pub facts: PublicFacts,
}

/// What a party stores of a detached query, beside its share of the result.
#[derive(Debug, Serialize, Deserialize)]
pub struct FinishedQuery {
    #[serde(rename = "recalled")]
    pub query_record: QueryRecord,
    pub report: Report,
}

/// What one party holds. Its text is that party's own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Holdings {
    /// The fingerprint of its `federation.toml`.
    pub fingerprint: String,
    pub uploads: Vec<UploadInfo>,
    pub permutations: usize,
    pub permutation_bytes: u64,
    /// A party with workers has this limit at each of them.
    pub memory_limit: u64,
    pub workers: usize,
    pub jobs: usize,
    /// If it cannot write to its store, this says why.
    pub write_fault: Option<String>,
    /// Each of these says who must upload a table again, since it has been narrowed.
    pub misfits: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UploadInfo {
    pub table: String,
    pub owner: String,
    /// The count includes dummies.
    pub rows: usize,
    pub padded: bool,
    /// The rows are with the owner's agent, and are not counted here.
    pub live: bool,
    /// The time of the upload, in seconds since 1970.
    pub time: u64,
    /// A member that may not see an upload's partitions is shown them as one, with none.
    pub partition: Option<Partition>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobInfo {
    pub id: JobId,
    pub member: String,
    /// The start of its SQL, or such as "upload to claims".
    pub what: String,
    /// When it started, in seconds since 1970.
    pub started: u64,
    pub state: JobState,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum JobState {
    /// It is connecting, planning or receiving.
    Starting,
    /// It waits until this many bytes of memory are free.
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

    /// Predicts the time left, at the pace so far.
    pub fn seconds_left(self) -> Option<f64> {
        let JobState::Running { done, total, elapsed } = self else { return None };
        let pace = if done > 0.0 { elapsed / done } else { 1.0 };
        Some((total - done) * pace)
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
