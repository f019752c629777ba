//! Which jobs a member has open, and which have ended.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, OnceLock};

use orq_error::NetError;

/// How many ended jobs are remembered, so that their late frames are dropped and not held.
const REMEMBERED: usize = 1024;

/// Shared by a job's streams: empty while it runs, and then the error that their calls return.
pub(crate) type Ending = Arc<OnceLock<NetError>>;

#[derive(Default)]
pub(crate) struct Jobs {
    open: HashMap<u64, Ending>,
    ended: HashMap<u64, Ending>,
    oldest_first: VecDeque<u64>,
}

impl Jobs {
    pub(crate) fn open(&mut self, job: u64) -> Ending {
        self.ended.get(&job).unwrap_or_else(|| self.open.entry(job).or_default()).clone()
    }

    pub(crate) fn has_ended(&self, job: u64) -> bool {
        self.ended.contains_key(&job)
    }

    /// The first reason to end a job is the one that stays.
    pub(crate) fn end(&mut self, job: u64, error: NetError) {
        if self.has_ended(job) {
            return;
        }
        let ending = self.open.remove(&job).unwrap_or_default();
        ending.get_or_init(|| error);
        self.ended.insert(job, ending);
        self.oldest_first.push_back(job);
        if self.oldest_first.len() > REMEMBERED
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.ended.remove(&oldest);
        }
    }
}
