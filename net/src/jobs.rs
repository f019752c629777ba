//! The jobs that a member has open, and those that have ended.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, OnceLock};

use orq_error::NetError;

/// This many ended jobs are remembered, so that their late frames are dropped and not held.
const REMEMBERED: usize = 1024;

/// A job's streams share this. It is empty while the job runs, and then holds the error that their calls return.
pub(crate) type JobEnding = Arc<OnceLock<NetError>>;

/// What a link needs of the member that owns it, whose jobs span all its links.
pub(crate) trait JobOwner: Send + Sync {
    fn has_ended(&self, job: u64) -> bool;

    /// Ends a job on all links, because a peer has aborted it.
    fn aborted_by(&self, peer: usize, job: u64, reason: &str);
}

#[derive(Default)]
pub(crate) struct Jobs {
    open: HashMap<u64, JobEnding>,
    ended: HashMap<u64, JobEnding>,
    oldest_first: VecDeque<u64>,
}

impl Jobs {
    pub(crate) fn open(&mut self, job: u64) -> JobEnding {
        match self.ended.get(&job) {
            Some(ending) => ending.clone(),
            None => self.open.entry(job).or_default().clone(),
        }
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
