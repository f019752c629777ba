//! An analyst's requests: a query, and the fetch of a detached one.

mod agents;
mod consent;
mod host;
mod pruning;

use orq_engine::federation::facts::QueryRequest;
use orq_engine::federation::id::JobId;
use orq_engine::federation::link::{AgentLinks, POLL};
use orq_engine::federation::wire::{FinishedQuery, JobInfo, JobState, QueryRecord, Reply, RunMode};
use orq_engine::query::{self as lifecycle, Admitted, Metrics, Resources, ResultShare, Task};
use orq_error::{Error, ErrorKind, Result, excerpt, lock};

use self::host::ServerHost;
use crate::coordination::audit;
use crate::coordination::execution::ExecutionEnvironment;
use crate::coordination::joint::JointRequest;
use crate::state::context::RequestContext;
use crate::state::revalidation::{self, QueryPhase};

/// How many results of one analyst a party keeps.
const RESULTS_PER_ANALYST: usize = 100;

pub(super) fn serve(context: &RequestContext<'_>, query_request: QueryRequest, run_mode: RunMode) -> Result {
    let federation = context.federation;
    let joint = JointRequest::open(context)?;
    if run_mode == RunMode::Detached {
        check_room_for_result(context)?;
    }
    let runs = run_mode.runs();
    let budget = &context.planning_budget();
    let task = query_request.task(federation.scheme, &federation.schema, budget, &context.caller.name, runs)?;
    if runs {
        context.job.list_as(excerpt(&task.text()));
    }
    let mut host = ServerHost::new(&joint, &query_request, run_mode, &task)?;
    if !runs {
        // The analyst makes the plan from the public facts that it has been sent.
        lifecycle::judge(&task, &mut host)?;
        return Ok(());
    }
    let admitted = lifecycle::admit(&task, &joint.peers, &mut host)?;
    if run_mode == RunMode::Detached {
        return compute_detached(&task, &admitted, &host);
    }
    let share = compute(&task, &admitted, &host)?;
    deliver(context, &host.query_record(), share)
}

fn check_room_for_result(context: &RequestContext<'_>) -> Result {
    let analyst = &context.job.member;
    let results = context.party.store.results.list();
    if results.iter().filter(|stored| stored.info.member == *analyst).count() < RESULTS_PER_ANALYST {
        return Ok(());
    }
    Err(Error::refused(format!(
        "the parties keep {RESULTS_PER_ANALYST} results of {analyst}, which is the limit: `orq-sql cancel` deletes one"
    )))
}

/// Runs the plan under MPC, and ends the query's entry in the audit log.
fn compute(task: &Task, admitted: &Admitted, host: &ServerHost<'_>) -> Result<ResultShare> {
    let JointRequest { context, peers } = host.joint;
    let plan = admitted.plan();
    let environment = ExecutionEnvironment::new(host.joint, &host.snapshot);
    let agents = &mut AgentLinks::at_party(&host.agents);
    let resources = Resources { store: &environment, agents, watcher: &environment };
    let outcome = lifecycle::run(task, admitted, peers, host, resources);
    host.count_collision()?;
    let ResultShare { mut report, bytes } = outcome?;
    peers.close();
    if let Some(result) = plan.guessed_result() {
        audit::will_reveal_result(context, result);
    }
    context.job.check()?;
    audit::end(context, None)?;
    context.party.store.publish(environment.into_built());

    let Metrics { bytes_sent, rounds, .. } = report.metrics;
    let memory = plan.explanation.memory();
    let permutations = plan.guessed_result().map(|result| result.program.loaded().count());
    tracing::info!(job = %context.job.id, bytes_sent, rounds, memory, permutations, "computed");
    let mut unreported = lock(&context.party.unreported_upload_bytes);
    for read in &plan.reads {
        report.sharing_bytes += unreported.remove(&read.table).unwrap_or(0);
    }
    Ok(ResultShare { report, bytes })
}

/// Lets the analyst go, and stores the query's result or its failure for a later fetch.
fn compute_detached(task: &Task, admitted: &Admitted, host: &ServerHost<'_>) -> Result {
    let context = host.joint.context;
    let job = context.job;
    let results = &context.party.store.results;
    job.detach();
    context.reply(Reply::Detached);
    let info = job.info().ok_or_else(|| Error::failed("the job is not listed"))?;
    let share = match compute(task, admitted, host) {
        Ok(share) => share,
        Err(error) => {
            let cause = job.fail(error);
            _ = results.keep(JobInfo { state: JobState::Failed, ..info }, Err(cause.clone()), &[]);
            return Err(cause);
        }
    };
    let finished = FinishedQuery { query_record: host.query_record(), report: share.report };
    results.keep(JobInfo { state: JobState::Done, ..info }, Ok(finished), &share.bytes)?;
    // A withdrawal that came while the result was written has failed the job, and has not seen the result.
    if let Err(error) = job.check()
        && error.kind() == ErrorKind::Refused
    {
        results.remove(job.id);
        return Err(error);
    }
    Ok(())
}

/// Delivers the result of the caller's detached query. It waits for one that is still running.
pub(super) fn fetch(context: &RequestContext<'_>, id: JobId) -> Result {
    let caller = &context.caller.name;
    while let Some(running) = context.process.jobs.get(id).filter(|job| job.member == *caller && job.is_detached()) {
        context.job.check()?;
        context.job.set_progress(running.progress());
        std::thread::sleep(POLL);
    }
    let Some(stored) = context.party.store.results.get(id).filter(|stored| stored.info.member == *caller) else {
        let me = context.process.home.name();
        let message = format!("{me} has no result {id} of {caller}: `orq-sql jobs` lists those that can be fetched");
        return Err(Error::invalid(message).with_help(
            "a result is deleted when it expires, and when an owner withdraws rows that it was made from; a party's \
             log tells of one that it cannot read",
        ));
    };
    let FinishedQuery { query_record, report } = stored.finished()?;
    let bytes = stored.share()?;
    context.reply(Reply::Record(Box::new(query_record.clone())));
    deliver(context, &query_record, ResultShare { report, bytes })
}

/// Sends the analyst this party's share. This is the one way by which a result leaves a party.
fn deliver(context: &RequestContext<'_>, query: &QueryRecord, share: ResultShare) -> Result {
    revalidation::check_query(context, query, QueryPhase::Computed)?;
    context.party.undelivered.add(&context.caller.name, share.bytes.len() as u64, context.channel.life.clone())?;
    context.reply_with(Reply::Answered(share.report), vec![share.bytes]);
    Ok(())
}
