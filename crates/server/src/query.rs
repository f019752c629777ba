//! An analyst's requests: a query, and the fetch of a detached one.

use orq_engine::query::{Admitted, Resources, ResultShare, Task};

use orq_engine::federation::facts::QueryRequest;
use orq_engine::federation::id::JobId;
use orq_engine::federation::link::{Lane, Lines, POLL};
use orq_engine::federation::wire::{Finished, JobInfo, JobState, QueryRecord, Reply, RunMode};
use orq_error::{Error, Result, lock};

use crate::audit;
use crate::host::ServerHost;
use crate::peers::PeerGroup;
use crate::run::Run;
use crate::session::Session;
use crate::standing::{self, Phase};

/// How many results of one analyst a party keeps.
const KEPT_RESULTS: usize = 100;

pub(crate) fn ask(session: &Session<'_>, query_request: QueryRequest, run_mode: RunMode) -> Result {
    let Session { federation, job, party, .. } = *session;
    let results = &party.store.results;
    let peers = PeerGroup::open(session.node, job)?;
    let kept = || results.list().iter().filter(|kept| kept.info.member == job.member).count();
    if run_mode == RunMode::Detached && kept() >= KEPT_RESULTS {
        return Err(Error::refused(format!(
            "the parties keep {KEPT_RESULTS} results of {}, which is the limit: `orq-sql cancel` deletes one",
            job.member
        )));
    }
    let runs = run_mode != RunMode::Explain;
    let budget = job.budget(party.memory_limit);
    let task = query_request.task(federation.scheme, &federation.schema, &budget, runs)?;
    if runs {
        job.list_as(orq_error::excerpt(&task.text()));
    }
    let mut host = ServerHost::new(session, &peers, &query_request, run_mode, &task)?;
    if !runs {
        // The analyst makes the plan from the basis that it has been sent.
        return orq_engine::query::judge(&task, &mut host).map(drop);
    }
    let admitted = orq_engine::query::admit(&task, &peers, &mut host)?;
    if run_mode == RunMode::Attached {
        let share = answer(&task, &admitted, &host)?;
        return deliver(session, &host.query_record(), share);
    }

    job.detach();
    session.reply(Reply::Detached);
    let info = job.info().ok_or_else(|| Error::failed("the job is not listed"))?;
    let ResultShare { report, bytes: share } = match answer(&task, &admitted, &host) {
        Ok(answer) => answer,
        Err(error) => {
            let cause = job.fail(error);
            _ = results.keep(JobInfo { state: JobState::Failed, ..info }, Err(cause.clone()), &[]);
            return Err(cause);
        }
    };
    results.keep(
        JobInfo { state: JobState::Done, ..info },
        Ok(Finished { query_record: host.query_record(), report }),
        &share,
    )?;
    // A withdrawal that came while the result was written has failed the job, and has not seen the result.
    if let Err(error) = job.check()
        && error.kind() == orq_error::ErrorKind::Refused
    {
        results.remove(job.id);
        return Err(error);
    }
    Ok(())
}

fn answer(task: &Task, admitted: &Admitted, host: &ServerHost<'_>) -> Result<ResultShare> {
    let ServerHost { session, peers, .. } = *host;
    let plan = admitted.plan();
    let run = Run::new(session, peers, &host.snapshot);
    let resources = Resources { store: &run, agents: &mut Lines::new(&host.agents, Lane::Replies), watcher: &run };
    let outcome = orq_engine::query::run(task, admitted, peers, host, resources);
    host.count_collision()?;
    let ResultShare { mut report, bytes } = outcome?;
    peers.close();
    if let Some(result) = plan.guessed_result() {
        audit::will_reveal_result(session, result);
    }
    session.job.check()?;
    audit::end(session, None)?;
    session.party.store.publish(run.into_built());

    let orq_engine::query::Metrics { bytes_sent, rounds, .. } = report.metrics;
    let memory = plan.explanation.memory();
    let permutations = plan.guessed_result().map(|result| result.program.loaded().count());
    tracing::info!(job = %session.job.id, bytes_sent, rounds, memory, permutations, "computed");
    let mut uncounted = lock(&session.party.uncounted);
    report.sharing_bytes += plan.reads.iter().filter_map(|read| uncounted.remove(&read.table)).sum::<u64>();
    Ok(ResultShare { report, bytes })
}

/// Waits for the job if it is still running.
pub(crate) fn fetch(session: &Session<'_>, id: JobId) -> Result {
    let caller = &session.caller.name;
    while let Some(running) = session.node.jobs.get(id).filter(|job| job.member == *caller && job.is_detached()) {
        session.job.check()?;
        session.job.set_progress(running.progress());
        std::thread::sleep(POLL);
    }
    let kept = session.party.store.results.list().into_iter().find(|it| it.info.id == id && it.info.member == *caller);
    let kept = kept.ok_or_else(|| {
        let me = session.node.home.name();
        Error::invalid(format!("{me} has no result {id} of {caller}: `orq-sql jobs` lists those that can be fetched"))
            .with_help("a result is deleted when it expires, and when an owner withdraws rows that it was made from; a party's \
                 log tells of one that it cannot read")
    })?;
    let Finished { query_record, report } = kept.finished()?;
    let bytes = kept.share()?;
    session.reply(Reply::Record(Box::new(query_record.clone())));
    deliver(session, &query_record, ResultShare { report, bytes })
}

/// The one way by which a result leaves a party.
fn deliver(session: &Session<'_>, query: &QueryRecord, share: ResultShare) -> Result {
    standing::check(session.federation, &session.party.store.tables().manifest, query, Phase::Computed)?;
    session.party.unread.add(&session.caller.name, share.bytes.len() as u64, session.channel.life.clone())?;
    session.reply_with(Reply::Answered(share.report), vec![share.bytes]);
    Ok(())
}
