//! Lists and cancels jobs. Each party answers these requests alone.

use orq_engine::federation::config::{Member, Role};
use orq_engine::federation::id::JobId;
use orq_engine::federation::link::POLL;
use orq_engine::federation::wire::Reply;
use orq_error::{Error, Result};

use crate::state::context::RequestContext;

/// A member manages its own jobs, and a party's operator all that run on its machine.
fn may_manage_jobs_of(caller: &Member, member: &str) -> bool {
    caller.name == member || caller.has(Role::Party)
}

pub(super) fn list(context: &RequestContext<'_>) -> Result {
    let mut jobs = context.process.jobs.listed();
    for stored in context.party.store.results.list() {
        jobs.retain(|job| job.id != stored.info.id);
        jobs.push(stored.info.clone());
    }
    jobs.retain(|job| may_manage_jobs_of(context.caller, &job.member));
    context.reply(Reply::Jobs(jobs));
    Ok(())
}

/// Replies once the job has ended and what it left has been deleted.
pub(super) fn cancel(context: &RequestContext<'_>, id: JobId) -> Result {
    let caller = context.caller;
    let jobs = &context.process.jobs;
    let results = &context.party.store.results;
    let running = jobs.get(id).filter(|job| job.info().is_some() && may_manage_jobs_of(caller, &job.member));
    if let Some(job) = &running {
        if job.is_uncancellable() && !caller.has(Role::Party) {
            return Err(Error::refused(format!("job {id} is checking keys, which only a party can stop")));
        }
        job.fail(Error::failed(format!("{} cancelled the job", caller.name)));
        while jobs.get(id).is_some() {
            context.job.check()?;
            std::thread::sleep(POLL / 5);
        }
    }
    let has_result = results.get(id).is_some_and(|stored| may_manage_jobs_of(caller, &stored.info.member));
    if has_result {
        results.remove(id);
    }
    context.reply(Reply::Cancelled(running.is_some() || has_result));
    Ok(())
}
