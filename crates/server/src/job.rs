//! The requests that are being served, and how to stop one.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use orq_engine::federation::id::JobId;
use orq_engine::federation::units;
use orq_engine::federation::wire::{JobInfo, JobState, QueryRecord};
use orq_error::{Error, ErrorKind, Result, lock};
use orq_planner::Budget;
use tokio::sync::Notify;

/// How many requests a member may have under way, detached ones included.
pub(crate) const JOBS_PER_MEMBER: usize = 64;

type Alarm = Box<dyn Fn(&Error) + Send>;

pub(crate) struct Job {
    pub id: JobId,
    pub member: String,
    started: u64,
    state: Mutex<State>,
    stopped: Notify,
    /// This is set when the job fails, which stops its planning.
    has_failed: Arc<AtomicBool>,
}

struct State {
    /// `None` for a request that is too slight to be listed.
    what: Option<String>,
    progress: JobState,
    detached: bool,
    shielded: bool,
    failure: Option<Error>,
    /// For a query that has been allowed, this is what it was judged by.
    query: Option<Arc<QueryRecord>>,
    /// Each wakes calls that may be blocked on a link.
    alarms: Vec<Alarm>,
}

impl Job {
    /// The first failure is the cause of the rest, unless one of those is a cheat.
    pub(crate) fn fail(&self, error: Error) -> Error {
        let mut state = lock(&self.state);
        let earlier =
            state.failure.take().filter(|first| first.kind == ErrorKind::Cheating || error.kind != ErrorKind::Cheating);
        let cause = state.failure.insert(earlier.unwrap_or(error)).clone();
        for alarm in state.alarms.drain(..) {
            alarm(&cause);
        }
        self.has_failed.store(true, SeqCst);
        self.stopped.notify_one();
        cause
    }

    pub(crate) fn check(&self) -> Result {
        lock(&self.state).failure.clone().map_or(Ok(()), Err)
    }

    pub(crate) async fn failure(&self) -> Error {
        loop {
            match self.check() {
                Ok(()) => self.stopped.notified().await,
                Err(error) => return error,
            }
        }
    }

    pub(crate) fn on_failure(&self, alarm: impl Fn(&Error) + Send + 'static) {
        let mut state = lock(&self.state);
        match &state.failure {
            Some(error) => alarm(error),
            None => state.alarms.push(Box::new(alarm)),
        }
    }

    /// Drops the alarms, and so the links that they hold.
    pub(crate) fn disarm(&self) {
        lock(&self.state).alarms.clear();
    }

    /// From now on the job does not end when its caller goes, but can be cancelled.
    pub(crate) fn detach(&self) {
        let mut state = lock(&self.state);
        state.detached = true;
        state.shielded = false;
    }

    pub(crate) fn is_detached(&self) -> bool {
        lock(&self.state).detached
    }

    /// From now on its caller cannot stop the job at all.
    pub(crate) fn make_uncancellable(&self) {
        let mut state = lock(&self.state);
        state.detached = true;
        state.shielded = true;
    }

    pub(crate) fn is_shielded(&self) -> bool {
        lock(&self.state).shielded
    }

    /// The bounds on this job's planning.
    pub(crate) fn budget(&self, memory_limit: u64) -> Budget {
        Budget::new(memory_limit, self.has_failed.clone())
    }

    pub(crate) fn set_query(&self, query: Arc<QueryRecord>) {
        lock(&self.state).query = Some(query);
    }

    pub(crate) fn query(&self) -> Option<Arc<QueryRecord>> {
        lock(&self.state).query.clone()
    }

    pub(crate) fn list_as(&self, what: String) {
        lock(&self.state).what = Some(what);
    }

    pub(crate) fn set_progress(&self, progress: JobState) {
        lock(&self.state).progress = progress;
    }

    pub(crate) fn progress(&self) -> JobState {
        lock(&self.state).progress
    }

    pub(crate) fn info(&self) -> Option<JobInfo> {
        let state = lock(&self.state);
        let Job { id, member, started, .. } = self;
        Some(JobInfo {
            id: *id,
            member: member.clone(),
            what: state.what.clone()?,
            started: *started,
            state: state.progress,
        })
    }
}

#[derive(Default)]
pub(crate) struct Jobs(Mutex<Table>);

#[derive(Default)]
struct Table {
    running: BTreeMap<JobId, Arc<Job>>,
    closed: Option<Error>,
}

/// Unlists the job when dropped.
pub(crate) struct Listed<'a> {
    jobs: &'a Jobs,
    pub job: Arc<Job>,
}

impl Jobs {
    /// Refuses the job if its member has `limit` under way already.
    pub(crate) fn begin(&self, id: JobId, member: &str, limit: usize) -> Result<Listed<'_>> {
        let mut table = lock(&self.0);
        table.closed.clone().map_or(Ok(()), Err)?;
        if table.running.contains_key(&id) {
            return Err(Error::failed(format!("job {id} is running already")));
        } else if table.running.values().filter(|job| job.member == member).count() >= limit {
            return Err(Error::refused(format!("{member} has {limit} jobs under way, which is the limit")));
        }
        let state = State {
            what: None,
            progress: JobState::Starting,
            detached: false,
            shielded: false,
            failure: None,
            query: None,
            alarms: vec![],
        };
        let job = Job {
            id,
            member: member.into(),
            started: units::now(),
            state: state.into(),
            stopped: Notify::new(),
            has_failed: Arc::default(),
        };
        Ok(Listed { jobs: self, job: table.running.entry(id).or_insert(Arc::new(job)).clone() })
    }

    pub(crate) fn get(&self, id: JobId) -> Option<Arc<Job>> {
        lock(&self.0).running.get(&id).cloned()
    }

    pub(crate) fn all(&self) -> Vec<Arc<Job>> {
        lock(&self.0).running.values().cloned().collect()
    }

    pub(crate) fn is_empty(&self) -> bool {
        lock(&self.0).running.is_empty()
    }

    /// Fails all jobs, and those that would begin later.
    pub(crate) fn close(&self, reason: &Error) {
        lock(&self.0).closed = Some(reason.clone());
        for job in self.all().iter() {
            _ = job.fail(reason.clone());
        }
    }
}

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        self.job.disarm();
        lock(&self.jobs.0).running.remove(&self.job.id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_at_its_limit_waits_for_one_of_its_jobs_to_end() {
        let jobs = Jobs::default();
        let begin = |number: u8, member| jobs.begin(JobId::of("test", &number), member, 2);
        let first = begin(1, "dealer").unwrap();
        let _second = begin(2, "dealer").unwrap();
        assert!(begin(3, "dealer").is_err() && begin(4, "study").is_ok());
        drop(first);
        assert!(begin(3, "dealer").is_ok());
    }
}
