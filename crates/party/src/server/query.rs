//! An analyst's requests: a query, and the fetch of a detached one.

use orq_runtime::{Stats, Stopwatch};

use super::admission::{Admitted, Work, admit};
use super::meeting::Meeting;
use super::run::run;
use super::session::Session;
use crate::basis::Question;
use crate::id::Hex;
use crate::link::POLL;
use crate::wire::{Effort, Finished, Manner, Recalled, Reply, Report};
use crate::{Error, JobId, JobInfo, JobState, Result, lock};

/// How many results of one analyst a party keeps.
const KEPT_RESULTS: usize = 100;

pub(super) fn ask(session: &Session<'_>, question: Question, manner: Manner) -> Result {
    let (job, results, stopwatch) = (session.job, &session.party.store.results, Stopwatch::start());
    let meeting = Meeting::open(session.node, job)?;
    let kept = || results.list().iter().filter(|kept| kept.info.member == job.member).count();
    if manner == Manner::Detached && kept() >= KEPT_RESULTS {
        return Err(Error::refused(format!(
            "the parties keep {KEPT_RESULTS} results of {}, which is the limit: `orq-sql cancel` deletes one",
            job.member
        )));
    }
    let Some(admitted) = admit(session, &meeting, &question, manner)? else { return Ok(()) };
    if manner == Manner::Attached {
        let (report, share) = answer(session, meeting, &question, &admitted, &stopwatch)?;
        return deliver(session, report, share);
    }

    job.detach();
    session.reply(Reply::Detached);
    let (federation, info) = (session.federation, job.info().ok_or_else(|| Error::failed("the job is not listed"))?);
    let (schema_sql, text_bytes) = (federation.schema_sql.clone(), federation.schema.text_bytes);
    let recalled = Recalled { question: question.clone(), schema_sql, text_bytes, basis: admitted.basis.clone() };
    let outcome = answer(session, meeting, &question, &admitted, &stopwatch).and_then(|(report, share)| {
        results.keep(JobInfo { state: JobState::Done, ..info.clone() }, Ok(Finished { recalled, report }), &share)
    });
    let outcome = outcome.map_err(|error| job.fail(error));
    outcome.inspect_err(|error| _ = results.keep(JobInfo { state: JobState::Failed, ..info }, Err(error.clone()), &[]))
}

fn answer(
    session: &Session<'_>,
    mut meeting: Meeting<'_>,
    question: &Question,
    admitted @ Admitted { work, snapshot, tables, .. }: &Admitted,
    stopwatch: &Stopwatch,
) -> Result<(Report, Vec<Vec<u8>>)> {
    let recording = meeting.record()?;
    let ((outcome, plan, staged), memory, permutations) = match work {
        Work::Plan(plan, memory) => {
            let outcome = run(session, &meeting, snapshot, (plan, *memory))?;
            ((outcome, Hex(plan.digest()), Default::default()), Some(*memory), Some(plan.program.loaded().count()))
        }
        Work::Stages(agents) => (super::stages::run((session, &meeting), question, admitted, agents)?, None, None),
    };
    meeting.close();
    let share = recording.join().map_err(|_| Error::failed("the share of the result was lost"))?;
    super::audit::end(session, None)?;
    session.party.store.publish(outcome.built);
    let mut times = Stats::default();
    stopwatch.add_to(&mut times);
    let effort @ Effort { bytes_sent, rounds, .. } = outcome.effort;
    tracing::info!(job = %session.job.id, bytes_sent, rounds, memory, permutations, "computed");
    let mut uncounted = lock(&session.party.uncounted);
    let report = Report {
        plan,
        messages: share.len(),
        effort,
        dealer: outcome.dealer,
        seconds: times.seconds,
        cpu_seconds: times.cpu_seconds,
        sharing_bytes: tables.iter().filter_map(|table| uncounted.remove(table)).sum::<u64>() + staged.received,
        batches: outcome.execution.batches,
        staged,
    };
    Ok((report, share))
}

/// Waits for the job if it is still running.
pub(super) fn fetch(session: &Session<'_>, id: JobId) -> Result {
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
    })?;
    let (Finished { recalled, report }, share) = kept.read()?;
    session.reply(Reply::Recalled(Box::new(recalled)));
    deliver(session, report, share)
}

fn deliver(session: &Session<'_>, report: Report, share: Vec<Vec<u8>>) -> Result {
    let bytes = share.iter().map(|message| message.len() as u64).sum();
    session.party.unread.add(&session.caller.name, bytes, session.channel.life.clone())?;
    session.reply_with(Reply::Answered(report), share);
    Ok(())
}
