//! The audit log. Each party keeps its own, as lines of `HASH JSON`, where each hash covers all the lines so far.
//!
//! A request has two lines. Its [`Entry`] is on every party's disk before any party acts on it, and is the same at all.
//! Each party then adds how it ended. So whoever has an ending vouches that all the others have the entry.

mod chain;
mod compare;
mod open_entry;
mod record;

pub use chain::{Content, Line, NewLine, digest};
pub use compare::{Audit, Audited, compare};
pub use open_entry::OpenEntry;
pub use record::{AuditEvent, Body, Ending, Entry, Record, VERSION};
