//! An analyst's requests. The analyst makes the parties' plan too, so no party can tell it how to read a result.

use std::thread;
use std::time::Instant;

use orq_catalog::{Schema, Value};
use orq_net::StreamId;
use orq_planner::{Explanation, Options, Plan, Script, Statement, prepare};
use orq_runtime::{Answer, Stats, collect, measured};

use super::call::Call;
use super::{Client, Event};
use crate::basis::{Basis, Question};
use crate::config::parse_schema;
use crate::id::Hex;
use crate::link::Lane;
use crate::wire::{Manner, Recalled, Reply, Report, Request};
use crate::{Error, ErrorKind, JobId, Result, consent};

/// The one-way trips of a job's handshakes and agreements, as measured through a slow link.
const JOB_DELAYS: u32 = 16;

/// A share of a result is at most this many messages, each no longer than this many times its bits.
const SHARE_BOUND: usize = 16;

/// The origin of a fault that was found in a result, which the parties must not be able to tell.
const IN_RESULT: &str = "the result";

/// A statement that is not a setting.
pub(super) struct Task {
    pub question: Question,
    pub explains: bool,
    pub runs: bool,
}

impl Client {
    /// Hands over each answer as soon as it is ready. All statements are checked before the first runs.
    pub fn run_each<E: From<Error>>(
        &mut self,
        sql: &str,
        take: impl FnMut(Answer) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let (tasks, options) = self.tasks(sql)?;
        self.answer_each(&tasks, take)?;
        self.options = options;
        Ok(())
    }

    /// The parties have the whole script, and would see it end early. So after a fault in a result the other
    /// statements still run, and their answers are dropped.
    fn answer_each<E: From<Error>>(
        &self,
        tasks: &[Task],
        mut take: impl FnMut(Answer) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let mut fault = None;
        for task in tasks {
            match self.answer(task) {
                Ok(answer) if fault.is_none() => take(answer)?,
                Ok(_) => {}
                Err(error) if error.origin.as_deref() == Some(IN_RESULT) => fault = fault.or(Some(error)),
                Err(error) if error.kind == ErrorKind::Cheating => return Err(error.into()),
                Err(error) => return Err(fault.unwrap_or(error).into()),
            }
        }
        fault.map_or(Ok(()), |fault| Err(fault.into()))
    }

    /// What each query would cost if it ran now, on the stored permutations. Only an `EXPLAIN ANALYZE` runs.
    pub fn explain(&self, sql: &str) -> Result<Vec<Explanation>> {
        let explained = |task: Task| Task { explains: true, runs: task.explains && task.runs, ..task };
        let (tasks, mut explanations) = (Vec::from_iter(self.tasks(sql)?.0.into_iter().map(explained)), Vec::new());
        self.answer_each(&tasks, |answer| {
            explanations.extend(answer.explanation);
            Ok::<(), Error>(())
        })?;
        Ok(explanations)
    }

    /// Starts each query and does not wait for it. `started` is told each job, for [`fetch`](Client::fetch).
    pub fn detach<E: From<Error>>(
        &self,
        sql: &str,
        mut started: impl FnMut(JobId) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let (tasks, _) = self.tasks(sql)?;
        if tasks.iter().any(|task| !task.runs) {
            return Err(Error::invalid("an EXPLAIN runs nothing, so it cannot be detached").into());
        }
        for task in tasks {
            let (mut call, _) = self.ask(&task.question, Manner::Detached)?;
            call.gather(|reply| matches!(reply, Reply::Detached).then_some(()))?;
            started(call.job)?;
        }
        Ok(())
    }

    /// The answer of a detached query. It waits for one that is still running.
    pub fn fetch(&self, job: JobId) -> Result<Answer> {
        let mut call = Call::open(self, Request::Fetch(job))?;
        let all = call.gather(|reply| if let Reply::Recalled(it) = reply { Some(*it) } else { None })?;
        let Recalled { question, schema_sql, text_bytes, basis } = call.unanimous(all, "what was asked")?;
        let (_, explains, _) = question.parse()?;
        let schema = parse_schema(&schema_sql, text_bytes)?;
        if basis.presence.is_some() {
            return self.staged(Some(&mut call), (&schema, &question, &basis), explains, None);
        }
        let plan = self.plan(&schema, &question, &basis, explains)?;
        self.receive(&mut call, plan, explains, None)
    }

    /// The script's queries, and the options that its settings leave.
    fn tasks(&self, sql: &str) -> Result<(Vec<Task>, Options)> {
        let (mut tasks, mut options) = (Vec::new(), self.options.clone());
        let in_sql = |error| Error::in_sql(&error, sql);
        for (place, statement) in Script::parse(sql).map_err(in_sql)?.statements.iter().enumerate() {
            match statement {
                Statement::Set(setting) => setting.apply(&mut options),
                Statement::Query(query) | Statement::Explain { query, .. } => {
                    prepare(&self.home.federation.schema, query, &options).map_err(in_sql)?;
                    tasks.push(Task {
                        question: Question::new(sql, place, &options),
                        explains: matches!(statement, Statement::Explain { .. }),
                        runs: !matches!(statement, Statement::Explain { analyze: false, .. }),
                    });
                }
            }
        }
        Ok((tasks, options))
    }

    pub(super) fn ask(&self, question: &Question, manner: Manner) -> Result<(Call<'_>, Basis)> {
        let mut call = Call::open(self, Request::Query(question.clone(), manner))?;
        let all = call.gather(|reply| if let Reply::Basis(basis) = reply { Some(basis) } else { None })?;
        call.unanimous(all, "the tables").map(|basis| (call, basis))
    }

    pub(super) fn answer(&self, task: &Task) -> Result<Answer> {
        let (started, schema) = (Instant::now(), &self.home.federation.schema);
        let (mut call, basis) = self.ask(&task.question, if task.runs { Manner::Attached } else { Manner::Explain })?;
        if basis.presence.is_some() {
            let call = task.runs.then_some(&mut call);
            return self.staged(call, (schema, &task.question, &basis), task.explains, Some(started));
        }
        let (plan, input_rows) = self.plan(schema, &task.question, &basis, task.explains)?;
        if task.runs {
            return self.receive(&mut call, (plan, input_rows), task.explains, Some(started));
        }
        if let Err(refusal) = basis.within_limit(plan.memory(), "this query") {
            (self.listener)(Event::Note(refusal.to_string()));
        }
        Ok(Answer::of_explanation(plan.explanation, Stats::default()))
    }

    /// With the rows that it reads.
    fn plan(&self, schema: &Schema, question: &Question, basis: &Basis, advises: bool) -> Result<(Plan, u64)> {
        if basis.tables.len() != schema.tables.len() {
            return Err(Error::failed("the parties' tables are not those of the schema"));
        }
        let ((query, _, options), in_sql) = (question.parse()?, |error| Error::in_sql(&error, &question.sql));
        let prepared = consent::prepare(schema, &query, &options, basis.rules.as_ref()).map_err(in_sql)?;
        let notices = prepared.verdict.notices.iter().filter(|_| !advises);
        notices.for_each(|notice| (self.listener)(Event::Note(notice.clone())));
        basis.plan(self.home.federation.scheme, &options, |context| {
            let mut plan = prepared.plan(context).map_err(in_sql)?;
            if advises {
                prepared.advise(&mut plan, context);
                plan.explanation.count_job(JOB_DELAYS);
            }
            Ok((plan, prepared.reads.iter().map(|read| u64::from(basis.tables[read.table].rows)).sum()))
        })
    }

    fn receive(
        &self,
        call: &mut Call<'_>,
        (plan, input_rows): (Plan, u64),
        explains: bool,
        started: Option<Instant>,
    ) -> Result<Answer> {
        let reports = call.gather(|reply| if let Reply::Answered(report) = reply { Some(report) } else { None })?;
        self.answer_from(call, &reports, (&plan, input_rows), explains, started)
    }

    pub(super) fn answer_from(
        &self,
        call: &Call<'_>,
        reports: &[Report],
        (plan, input_rows): (&Plan, u64),
        explains: bool,
        started: Option<Instant>,
    ) -> Result<Answer> {
        if call.unanimous(reports.iter().map(|report| report.plan).collect(), "the plan")? != Hex(plan.digest()) {
            return Err(Error::failed("the parties ran another plan than this build of orq-sql makes for the query"));
        }
        let rows = self.open(call, plan, reports)?;
        let mut stats = Stats::default();
        let efforts = reports.iter().map(|report| report.effort).chain(reports[0].dealer);
        stats.count_job(&Vec::from_iter(efforts.map(Into::into)));
        stats.input_rows = input_rows;
        stats.seconds = started.map_or(reports[0].seconds, |started| started.elapsed().as_secs_f64());
        stats.cpu_seconds = reports.iter().map(|report| report.cpu_seconds).sum();
        stats.sharing_bytes = reports.iter().fold(0, |sum, report| report.sharing_bytes.saturating_add(sum));
        if !explains {
            return Ok(Answer::of_query(plan, rows, stats));
        }
        let mut explanation = plan.explanation.clone();
        explanation.set_measured(measured(&stats, &Vec::from_iter(reports.iter().map(|it| &it.batches[..]))));
        Ok(Answer::of_explanation(explanation, stats))
    }

    /// Receives the shares, and plays them to the protocol's collector as if the parties were sending them.
    fn open(&self, call: &Call<'_>, plan: &Plan, reports: &[Report]) -> Result<Vec<Vec<Value>>> {
        let scheme = self.home.federation.scheme;
        let bytes: usize = plan.delivery.secret_planes().map(|(_, rows)| rows.div_ceil(8)).sum();
        let share = |(party, report): (usize, &Report)| {
            let receive = |_| call.channel(party).receive_at_most(Lane::ResultShare, SHARE_BOUND * (bytes + 1024));
            (0..report.messages.min(SHARE_BOUND)).map(receive).collect::<Result<Vec<_>>>()
        };
        let shares = reports.iter().enumerate().map(share).collect::<Result<Vec<_>>>()?;
        let (analyst, lane) = (scheme.members(), StreamId { job: 0, shard: 0, lane: 0 });
        let meshes = orq_net::memory(analyst + 1);
        thread::scope(|scope| {
            let mut stream = meshes[analyst].stream(lane);
            for (mesh, share) in meshes.into_iter().zip(shares) {
                scope.spawn(move || share.into_iter().try_for_each(|message| mesh.stream(lane).send(analyst, message)));
            }
            let rows = collect(scheme, &plan.delivery, &mut stream);
            rows.map_err(|error| if error.kind == ErrorKind::Cheating { error } else { error.told_by(IN_RESULT) })
        })
    }
}
