//! An analyst's requests. The analyst makes the parties' plan too, so no party can tell it how to read a result.

use std::time::Instant;

use orq_error::{Error, Result};

use super::base::Client;
use super::call::{Call, reply_of};
use crate::exec::Answer;
use crate::federation::config::parse_schema;
use crate::federation::facts::{PublicFacts, QueryRequest};
use crate::federation::id::JobId;
use crate::federation::link::Lane;
use crate::federation::units;
use crate::federation::wire::{QueryRecord, Reply, Request, RunMode};
use crate::query::{BindContext, Delivered, Goal, Script, Task, Unread, hand_out, parse_script};

/// The one-way trips of a job's handshakes and agreements, as measured through a slow link.
const JOB_DELAYS: u32 = 16;

/// The parties are sent each query alone, so their logs hold a script once.
fn request_of(task: &Task) -> QueryRequest {
    QueryRequest::new(task.sql(), task.excerpt.statement, &task.options, task.time)
}

impl Client {
    /// Hands over each answer as soon as it is ready. All statements are checked before the first runs.
    pub(crate) fn run_script(&mut self, sql: &str, goal: Goal, take: &mut dyn FnMut(Answer) -> Result) -> Result {
        let script = self.checked_script(sql, goal)?;
        let end = hand_out(script.tasks.into_iter().map(|task| self.answer(&task, &request_of(&task))), take);
        if end.is_complete {
            self.options = script.options_after;
        }
        end.outcome
    }

    /// Starts each query and does not wait for it. `started` is told each job, for [`fetch`](Client::fetch).
    pub fn detach<E: From<Error>>(
        &self,
        sql: &str,
        mut started: impl FnMut(JobId) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let tasks = self.checked_script(sql, Goal::Answers)?.tasks;
        if tasks.iter().any(|task| !task.mode.runs()) {
            return Err(Error::invalid("an EXPLAIN runs nothing, so it cannot be detached").into());
        }
        for task in tasks {
            let job = self.start_detached(&request_of(&task)).map_err(|error| task.within_script(error))?;
            started(job)?;
        }
        Ok(())
    }

    /// Returns the answer of a detached query. It waits for one that is still running.
    pub fn fetch(&self, job: JobId) -> Result<Answer> {
        let mut call = Call::open(self, Request::Fetch(job))?;
        let all = call.gather(reply_of!(Reply::Record(record) => *record))?;
        let QueryRecord { query_request, schema_sql, text_bytes, facts } = call.unanimous(all, "what was asked")?;
        let schema = parse_schema(&schema_sql, text_bytes)?;
        let task = query_request.task(self.home.federation.scheme, &schema, &self.budget(), self.home.name(), true)?;
        let unread = self.receive(&mut call, &task, &facts)?;
        // The parties see the call end, and must not learn from that how long the result takes to read.
        drop(call);
        unread.read()
    }

    /// Binds the script, and finds the faults that do not depend on any policy.
    fn checked_script(&self, sql: &str, goal: Goal) -> Result<Script> {
        let federation = &self.home.federation;
        let context = BindContext {
            scheme: federation.scheme,
            schema: &federation.schema,
            functions: &Default::default(),
            budget: &self.budget(),
            analyst: self.home.name(),
            time: units::now(),
        };
        let mut script = parse_script(sql, goal, context, &self.options)?;
        if script.tasks.iter().any(Task::reads_clock) {
            script = parse_script(sql, goal, BindContext { time: self.agreed_time()?, ..context }, &self.options)?;
        }
        for task in &script.tasks {
            task.prepare(None)?;
        }
        Ok(script)
    }

    /// Returns the median of the parties' clocks, in seconds since 1970.
    pub(super) fn agreed_time(&self) -> Result<u64> {
        let mut times = Call::open(self, Request::Time)?.gather(reply_of!(Reply::Time(time) => time))?;
        times.sort_unstable();
        Ok(times[times.len() / 2])
    }

    /// Sends the query, and waits for the public facts that all parties plan it from.
    pub(super) fn ask(&self, query_request: &QueryRequest, run_mode: RunMode) -> Result<(Call<'_>, PublicFacts)> {
        let mut call = Call::open(self, Request::Query(query_request.clone(), run_mode))?;
        let all = call.gather(reply_of!(Reply::Facts(facts) => *facts))?;
        let facts = call.unanimous(all, "the tables")?;
        Ok((call, facts))
    }

    /// Has the parties run the query and keep its result.
    pub(super) fn start_detached(&self, query_request: &QueryRequest) -> Result<JobId> {
        let (mut call, _) = self.ask(query_request, RunMode::Detached)?;
        call.gather(reply_of!(Reply::Detached => ()))?;
        Ok(call.job)
    }

    /// Sends the parties the request that stands for the task, and takes in what they answer.
    pub(super) fn answer(&self, task: &Task, query_request: &QueryRequest) -> Result<Unread> {
        let started = Instant::now();
        let run_mode = if task.mode.runs() { RunMode::Attached } else { RunMode::Explain };
        let (mut call, facts) = self.ask(query_request, run_mode).map_err(|error| task.within_script(error))?;
        if task.mode.runs() {
            let mut unread = self.receive(&mut call, task, &facts)?;
            unread.stats.seconds = started.elapsed().as_secs_f64();
            return Ok(unread);
        }
        let plan = facts.plan_task(task)?;
        if let Err(refusal) = facts.memory_limit.check(plan.explanation.memory(), "this query") {
            self.note(refusal.to_string());
        }
        let mut unread = Unread::new(task, plan, None);
        unread.job_delays = JOB_DELAYS;
        Ok(unread)
    }

    /// Plans the query, and receives each party's share of its result.
    fn receive(&self, call: &mut Call<'_>, task: &Task, facts: &PublicFacts) -> Result<Unread> {
        // The analyst plans while the parties do. If both fail, the parties' reason counts, since it is in their log.
        let plan = facts.plan_task(task);
        let reports = call.gather(reply_of!(Reply::Answered(report) => report));
        let reports = reports.map_err(|error| task.within_script(error))?;
        let plan = plan?;
        for note in &plan.notes {
            self.note(note.clone());
        }
        let share_of = |party, length| call.channel(party).receive_at_most(Lane::ResultShare, length);
        let delivered = Delivered::receive(&plan, reports, share_of)?;
        let mut unread = Unread::new(task, plan, Some(delivered));
        unread.in_batches = self.in_batches;
        unread.job_delays = JOB_DELAYS;
        Ok(unread)
    }
}
