//! The requests that are being served, and how to stop one.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use orq_engine::federation::home::Home;
use orq_engine::federation::id::JobId;
use orq_engine::federation::units;
use orq_engine::federation::wire::{JobInfo, JobState, QueryRecord};
use orq_error::{Error, ErrorKind, Result, lock};
use orq_planner::Budget;
use tokio::sync::Notify;

type FailureHook = Box<dyn Fn(&Error) + Send>;

/// One request under way. It has the same id at all parties.
pub(crate) struct Job {
    pub id: JobId,
    pub member: String,
    /// This has the `federation.toml` with which the job began.
    pub home: Arc<Home>,
    started: u64,
    status: Mutex<JobStatus>,
    stopped: Notify,
    /// This is set when the job fails, which stops its planning.
    has_failed: Arc<AtomicBool>,
}

struct JobStatus {
    /// A request that is too slight to be listed has no description.
    description: Option<String>,
    progress: JobState,
    is_detached: bool,
    is_uncancellable: bool,
    failure: Option<Error>,
    /// For a query that has been allowed, this is what it was judged by.
    query: Option<Arc<QueryRecord>>,
    /// The members whose agents take part.
    agents: Vec<String>,
    /// Each hook wakes the calls that may be blocked on a link.
    failure_hooks: Vec<FailureHook>,
}

impl Job {
    fn new(id: JobId, member: &str, home: Arc<Home>) -> Job {
        let status = JobStatus {
            description: None,
            progress: JobState::Starting,
            is_detached: false,
            is_uncancellable: false,
            failure: None,
            query: None,
            agents: Vec::new(),
            failure_hooks: Vec::new(),
        };
        Job {
            id,
            member: member.into(),
            home,
            started: units::now(),
            status: Mutex::new(status),
            stopped: Notify::new(),
            has_failed: Arc::default(),
        }
    }

    /// Stops the job, and returns the cause. That is the first failure, unless a later one has detected cheating.
    pub(crate) fn fail(&self, error: Error) -> Error {
        let mut status = lock(&self.status);
        let cause = match status.failure.take() {
            Some(first) => root_cause(first, error),
            None => error,
        };
        status.failure = Some(cause.clone());
        for hook in status.failure_hooks.drain(..) {
            hook(&cause);
        }
        self.has_failed.store(true, SeqCst);
        self.stopped.notify_one();
        cause
    }

    /// Returns the job's failure, if it has one.
    pub(crate) fn check(&self) -> Result {
        match &lock(&self.status).failure {
            Some(failure) => Err(failure.clone()),
            None => Ok(()),
        }
    }

    /// Waits until the job fails.
    pub(crate) async fn failure(&self) -> Error {
        loop {
            match self.check() {
                Ok(()) => self.stopped.notified().await,
                Err(error) => return error,
            }
        }
    }

    /// Has `hook` called when the job fails, or now if it has failed already.
    pub(crate) fn on_failure(&self, hook: impl Fn(&Error) + Send + 'static) {
        let mut status = lock(&self.status);
        match &status.failure {
            Some(error) => hook(error),
            None => status.failure_hooks.push(Box::new(hook)),
        }
    }

    /// Drops the hooks, and so the links that they hold.
    pub(crate) fn clear_failure_hooks(&self) {
        lock(&self.status).failure_hooks.clear();
    }

    /// From now on the job does not end when its caller goes, but can be cancelled.
    pub(crate) fn detach(&self) {
        let mut status = lock(&self.status);
        status.is_detached = true;
        status.is_uncancellable = false;
    }

    pub(crate) fn is_detached(&self) -> bool {
        lock(&self.status).is_detached
    }

    /// From now on the job's caller cannot stop it at all.
    pub(crate) fn make_uncancellable(&self) {
        let mut status = lock(&self.status);
        status.is_detached = true;
        status.is_uncancellable = true;
    }

    pub(crate) fn is_uncancellable(&self) -> bool {
        lock(&self.status).is_uncancellable
    }

    /// Returns the bounds on this job's planning.
    pub(crate) fn budget(&self, memory_limit: u64) -> Budget {
        Budget::new(memory_limit, self.has_failed.clone())
    }

    pub(crate) fn set_query(&self, query: Arc<QueryRecord>) {
        lock(&self.status).query = Some(query);
    }

    pub(crate) fn query(&self) -> Option<Arc<QueryRecord>> {
        lock(&self.status).query.clone()
    }

    pub(crate) fn add_agent(&self, member: &str) {
        lock(&self.status).agents.push(member.into());
    }

    pub(crate) fn agents(&self) -> Vec<String> {
        lock(&self.status).agents.clone()
    }

    /// Has `orq-sql jobs` show the job, with this description.
    pub(crate) fn list_as(&self, description: String) {
        lock(&self.status).description = Some(description);
    }

    pub(crate) fn set_progress(&self, progress: JobState) {
        lock(&self.status).progress = progress;
    }

    pub(crate) fn progress(&self) -> JobState {
        lock(&self.status).progress
    }

    /// Describes the job, if it is listed.
    pub(crate) fn info(&self) -> Option<JobInfo> {
        let status = lock(&self.status);
        let what = status.description.clone()?;
        Some(JobInfo { id: self.id, member: self.member.clone(), what, started: self.started, state: status.progress })
    }
}

/// Of two failures the first has caused the later, unless only the later one has detected cheating.
pub(crate) fn root_cause(first: Error, later: Error) -> Error {
    if later.kind == ErrorKind::Cheating && first.kind != ErrorKind::Cheating { later } else { first }
}

/// Returns what the process's log may say of a failure. A message about bad or refused SQL may quote its literals.
pub(crate) fn loggable(error: &Error) -> Option<String> {
    matches!(error.kind, ErrorKind::Failed | ErrorKind::Cheating).then(|| error.to_string())
}

/// The jobs that are under way in this process.
#[derive(Default)]
pub(crate) struct Jobs(Mutex<JobTable>);

#[derive(Default)]
struct JobTable {
    running: BTreeMap<JobId, Arc<Job>>,
    /// Once the process is stopping, new jobs fail with this error.
    closed: Option<Error>,
}

/// A job that stays among the [`Jobs`] until this is dropped.
pub(crate) struct RunningJob<'a> {
    jobs: &'a Jobs,
    pub job: Arc<Job>,
}

impl Jobs {
    /// Registers a job, unless its member has `limit` under way already.
    pub(crate) fn begin(&self, id: JobId, member: &str, home: &Arc<Home>, limit: usize) -> Result<RunningJob<'_>> {
        let mut table = lock(&self.0);
        if let Some(reason) = &table.closed {
            return Err(reason.clone());
        }
        if table.running.contains_key(&id) {
            return Err(Error::failed(format!("job {id} is running already")));
        }
        if table.running.values().filter(|job| job.member == member).count() >= limit {
            return Err(Error::refused(format!("{member} has {limit} jobs under way, which is the limit")));
        }
        let job = Arc::new(Job::new(id, member, home.clone()));
        table.running.insert(id, job.clone());
        Ok(RunningJob { jobs: self, job })
    }

    pub(crate) fn get(&self, id: JobId) -> Option<Arc<Job>> {
        lock(&self.0).running.get(&id).cloned()
    }

    pub(crate) fn all(&self) -> Vec<Arc<Job>> {
        lock(&self.0).running.values().cloned().collect()
    }

    /// Describes the jobs that are listed.
    pub(crate) fn listed(&self) -> Vec<JobInfo> {
        self.all().iter().filter_map(|job| job.info()).collect()
    }

    pub(crate) fn is_empty(&self) -> bool {
        lock(&self.0).running.is_empty()
    }

    /// Fails all jobs, and those that would begin later.
    pub(crate) fn close(&self, reason: &Error) {
        lock(&self.0).closed = Some(reason.clone());
        for job in self.all() {
            job.fail(reason.clone());
        }
    }
}

impl Drop for RunningJob<'_> {
    fn drop(&mut self) {
        self.job.clear_failure_hooks();
        lock(&self.jobs.0).running.remove(&self.job.id);
    }
}

#[cfg(test)]
mod tests {
    use orq_engine::federation::Trial;
    use orq_mpc::Scheme;

    use super::*;

    #[test]
    fn a_member_at_its_limit_waits_for_one_of_its_jobs_to_end() {
        let folder = tempfile::tempdir().unwrap();
        let schema_sql = "CREATE TABLE t (x INTEGER)";
        let trial =
            Trial { scheme: Scheme::Two, schema_sql, text_bytes: 8, owners: &[], analysts: &[], base_port: 7400 };
        trial.create(folder.path()).unwrap();
        let home = Arc::new(Home::open(&folder.path().join("party0")).unwrap());
        let jobs = Jobs::default();
        let begin = |number: u8, member| jobs.begin(JobId::of("test", &number), member, &home, 2);
        let first = begin(1, "dealer").unwrap();
        let _second = begin(2, "dealer").unwrap();
        assert!(begin(3, "dealer").is_err() && begin(4, "study").is_ok());
        drop(first);
        assert!(begin(3, "dealer").is_ok());
    }
}
