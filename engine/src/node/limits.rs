//! The memory and the disk that a node may use, and how it divides them.

use std::path::PathBuf;

use orq_error::{Error, ErrorCode, Result};
use orq_planner::{PlanMemory, spelled_bytes};

use crate::exec::check_disk;

/// A party keeps shares and permutations in this part of its memory, and the others on its disk.
const STORE_PART: u64 = 8;

#[derive(Clone)]
pub(crate) struct Limits {
    pub memory: u64,
    pub temp_dir: PathBuf,
    /// Tests set this to run every plan in blocks of so many rows, and to spill all that is stored.
    pub block_rows: Option<usize>,
    /// The analyst makes a result's values a batch at a time, so they do not all count.
    pub in_batches: bool,
}

/// The bytes that a member needs for its part in a query.
#[derive(Clone, Copy, Default)]
pub(crate) struct Needs {
    /// This memory is held throughout.
    pub held: u64,
    pub running: u64,
    /// The analyst reads the result once the plan has given its memory back.
    pub reading: u64,
    pub disk: u64,
}

impl Needs {
    pub fn plus(self, other: Needs) -> Needs {
        Needs {
            held: self.held.saturating_add(other.held),
            running: self.running.saturating_add(other.running),
            reading: self.reading.saturating_add(other.reading),
            disk: self.disk.saturating_add(other.disk),
        }
    }
}

impl Limits {
    pub fn store_bytes(&self) -> u64 {
        if self.block_rows.is_some() { 0 } else { self.memory / STORE_PART }
    }

    /// Gives what a plan may take, if the least of the parties' limits is so many bytes.
    pub fn for_plans(&self, least: u64) -> PlanMemory {
        PlanMemory { bytes: least - least / STORE_PART, block_rows: self.block_rows }
    }

    /// Refuses a query that needs more than the limit, or than the disk has free.
    pub fn check(&self, needs: Needs) -> Result {
        let memory = needs.held.saturating_add(needs.running.max(needs.reading));
        if memory <= self.memory {
            return check_disk(&self.temp_dir, needs.disk, "this query");
        }
        let needed = spelled_bytes(memory as f64);
        let limit = spelled_bytes(self.memory as f64);
        let refusal = Error::refused(format!("this query needs {needed} of memory, and the limit is {limit}"));
        Err(refusal.with_code(ErrorCode::Limit).with_help("`--memory-limit`, or `memory_limit` in a program, sets it"))
    }
}
