//! The client's state. The other files of this folder each add one kind of request to it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use orq_error::{Error, Result};
use orq_planner::{Budget, Options};
use tokio::runtime::Runtime;

use crate::exec::default_memory_limit;
use crate::federation::facts::QueryRequest;
use crate::federation::home::Home;
use crate::federation::link;
use crate::federation::wire::JobState;
use crate::query::Task;

pub struct Client {
    pub(super) home: Arc<Home>,
    pub(super) runtime: Runtime,
    /// What the analyst chooses of plans. A `SET` changes it.
    pub options: Options,
    /// Answers keep their rows packed, for a caller that takes them a batch at a time.
    pub in_batches: bool,
    listener: Box<dyn Fn(Event) + Send + Sync>,
    /// While this is set, requests stop and none begins.
    pub stop: Arc<AtomicBool>,
}

/// Something to show while a request is under way.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Note(String),
    /// The parties have listed an agent's tables, and the leader has taken its call.
    StandingBy,
    /// The parties have come this far.
    Progress(JobState),
    /// This many of an upload's bytes have left, of that many.
    Sent {
        done: u64,
        total: u64,
    },
}

impl Client {
    pub fn new(home: Home) -> Result<Client> {
        let home = Arc::new(home);
        let runtime = link::runtime()?;
        let listener = Box::new(|_| {});
        Ok(Client { home, runtime, options: Options::default(), in_batches: false, listener, stop: Arc::default() })
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    pub fn on_event(&mut self, listener: impl Fn(Event) + Send + Sync + 'static) {
        self.listener = Box::new(listener);
    }

    /// Runs a task for each party, all at once, and returns their outcomes in the parties' order.
    pub(super) fn at_each_party<T: Send + 'static, Work: Future<Output = Result<T>> + Send + 'static>(
        &self,
        work: impl Fn(Arc<Home>, usize) -> Work,
    ) -> Vec<Result<T>> {
        let parties = 0..self.home.federation.scheme.parties();
        let tasks = Vec::from_iter(parties.map(|party| self.runtime.spawn(work(self.home.clone(), party))));
        link::wait_for(&self.runtime, async {
            let mut outcomes = Vec::new();
            for task in tasks {
                outcomes.push(task.await.unwrap_or_else(|why| Err(Error::failed(why))));
            }
            outcomes
        })
    }

    pub(super) fn emit(&self, event: Event) {
        (self.listener)(event);
    }

    pub(super) fn note(&self, text: impl Into<String>) {
        self.emit(Event::Note(text.into()));
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.stop.load(SeqCst)
    }

    pub(super) fn check_cancelled(&self) -> Result {
        if self.is_stopped() { Err(Error::failed("cancelled")) } else { Ok(()) }
    }

    /// Returns the bounds on this member's own planning.
    pub(super) fn budget(&self) -> Budget {
        Budget::new(default_memory_limit(), self.stop.clone())
    }

    /// Binds the query to this member's copy of the schema. Unless it `runs`, it is only explained.
    pub(super) fn task_of(&self, query_request: &QueryRequest, analyst: &str, runs: bool) -> Result<Task> {
        let federation = &self.home.federation;
        query_request.task(federation.scheme, &federation.schema, &self.budget(), analyst, runs)
    }
}
