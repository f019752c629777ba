//! The audit log. Each party keeps its own, as lines of `HASH JSON`, where each hash covers all the lines so far.
//!
//! A request has two lines. Its [`Entry`] is on every party's disk before any party acts on it, and is the same at all.
//! Each party then adds how it ended. So whoever has an ending vouches that all the others have the entry. Of a
//! rebuild, only the rebuilt party does.

mod chain;
mod compare;
mod merge;
mod open_entry;
mod record;

pub use chain::{Chain, LineContent, LogHead, LogLine, NewLine, json_digest};
pub use compare::Audit;
pub(crate) use compare::{Checkpoint, compare};
pub use merge::{Audited, Merged, PartyLog, merge};
pub use open_entry::OpenEntry;
pub(crate) use record::VERSION;
pub use record::{AuditEvent, Ending, Entry, Record};
