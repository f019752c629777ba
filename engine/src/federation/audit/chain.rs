//! The hash chain that ties each line of the audit log to all the lines before it.

use orq_error::{Error, Result};
use serde::{Deserialize, Serialize};

use super::record::Record;
use crate::federation::id::{Digest, Hex};

/// A line that is ready to be appended.
pub struct NewLine {
    pub hash: Digest,
    /// The text has the hash, a space, the JSON and the end of the line.
    pub text: String,
}

impl NewLine {
    pub fn after(previous: Digest, record: &Record) -> Result<NewLine> {
        let json = serde_json::to_string(record).map_err(Error::failed)?;
        let hash = chain_hash(previous, json_digest(json.as_bytes()));
        Ok(NewLine { hash, text: format!("{hash} {json}\n") })
    }
}

/// A number of lines from the start of a log, and the hash of the last of them.
pub type LogHead = (usize, Digest);

/// Verifies a chain, one line at a time.
#[derive(Clone, Copy)]
pub struct Chain {
    pub head: LogHead,
    /// The number of the first line whose hash is wrong, counted from 1.
    pub first_break: Option<usize>,
}

impl Chain {
    pub const EMPTY: Chain = Chain::after((0, Digest::ZERO));

    pub const fn after(head: LogHead) -> Chain {
        Chain { head, first_break: None }
    }

    /// Takes the next line's hash, and the digest of its JSON.
    pub fn add(&mut self, hash: Digest, content: Digest) {
        let (lines, previous) = self.head;
        self.head = (lines + 1, hash);
        if chain_hash(previous, content) != hash {
            self.first_break.get_or_insert(lines + 1);
        }
    }
}

/// A line as a reader is given it.
#[derive(Debug, Serialize, Deserialize)]
pub struct LogLine {
    pub hash: Digest,
    pub content: LineContent,
    /// It was written before the other parties read their logs for this audit.
    pub is_settled: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum LineContent {
    Json(String),
    /// The digest of JSON that is not for this reader.
    Withheld(Digest),
}

impl LineContent {
    pub(super) fn digest(&self) -> Digest {
        match self {
            LineContent::Json(json) => json_digest(json.as_bytes()),
            LineContent::Withheld(digest) => *digest,
        }
    }
}

pub fn json_digest(json: &[u8]) -> Digest {
    Hex(blake3::hash(json).into())
}

/// Returns the hash of the line after one whose hash is `previous`. That of the line before the first is zero.
fn chain_hash(previous: Digest, content: Digest) -> Digest {
    Hex(blake3::hash(&[previous.0, content.0].concat()).into())
}
