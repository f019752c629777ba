//! Serves one request on two threads. One runs the handler, and the other passes its replies on and watches the caller.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Instant;

use orq_engine::federation::id::JobId;
use orq_engine::federation::link::{Channel, Lane, POLL};
use orq_engine::federation::wire::{Envelope, JobState, Reply, Request};
use orq_error::{Error, Result};

use crate::coordination::audit;
use crate::handlers;
use crate::state::block_upload::BlockUpload;
use crate::state::context::{QueuedReply, RequestContext};
use crate::state::job::{Job, RunningJob, loggable};
use crate::state::limits::JOBS_PER_MEMBER;
use crate::state::process::Process;

/// Reads the request of the member at the place `caller`, of its deputy or of its token's holder, and serves it as a job.
pub(super) fn serve(
    process: &Process,
    caller: usize,
    deputy_for: Option<&BlockUpload>,
    is_invitee: bool,
    channel: Channel,
) {
    let _deputy = match deputy_for {
        Some(upload) => match upload.connect_deputy(&channel) {
            Ok(deputy) => Some(deputy),
            Err(_) => return,
        },
        None => None,
    };
    let federation = &process.home.federation;
    let caller = &federation.members[caller];
    let Ok(Envelope { nonce, request }) = channel.receive(Lane::Requests) else { return };
    let Some(party) = &process.party else { return };
    if is_invitee != matches!(request, Request::Join(_)) {
        _ = channel.send(Lane::Replies, &Reply::Failed(Error::refused("a token serves only to join, which needs one")));
        return;
    }
    // A caller may have held back its request since the handshake. The parties judge a token's time together.
    if !is_invitee && caller.certificate.has_expired() {
        let expired = Error::refused(format!("the certificate of {} expired on {}", caller.name, caller.expiry()));
        _ = channel.send(Lane::Replies, &Reply::Failed(expired));
        return;
    }
    let id = JobId::of("job", &(&caller.name, nonce));
    let name = request.name();
    let started = Instant::now();
    // A member at its limit can still list and cancel its jobs.
    let limit = if matches!(request, Request::Jobs | Request::Cancel(_)) { usize::MAX } else { JOBS_PER_MEMBER };
    let outcome = match begin_job(process, id, &caller.name, limit, deputy_for.is_some()) {
        Ok(running) => {
            let job = &*running.job;
            let aborting = channel.clone();
            job.on_failure(move |error| aborting.abort(Lane::Requests, error));
            let (replies, queued) = mpsc::channel();
            let channel = &channel;
            let audit_entry = Mutex::default();
            let context = RequestContext { process, party, federation, caller, job, channel, audit_entry, replies };
            thread::scope(|scope| {
                let work = move || run_handler(&context, request, deputy_for);
                let worker = thread::Builder::new().spawn_scoped(scope, work).map_err(Error::failed)?;
                forward_replies(job, channel, &queued);
                worker.join().unwrap_or(Ok(()))
            })
        }
        Err(refusal) => {
            _ = channel.send(Lane::Replies, &Reply::Failed(refusal.clone()));
            Err(refusal)
        }
    };
    party.totals.add(name, &outcome, started.elapsed());
    log_outcome(id, &caller.name, name, started, outcome);
    process.job_ended.notify_one();
}

/// Registers the job before it looks for a reload, so that either this or the reload sees the other.
fn begin_job<'a>(
    process: &'a Process,
    id: JobId,
    member: &str,
    limit: usize,
    is_deputy: bool,
) -> Result<RunningJob<'a>> {
    let running = process.jobs.begin(id, member, &process.home, limit)?;
    // A caller that held back its request could otherwise keep an earlier file in force.
    if !is_deputy && !process.is_latest() {
        return Err(Error::failed("federation.toml has changed as this request began: ask again"));
    }
    Ok(running)
}

/// Runs the request's handler. However that ends, the audit log has the ending before the caller hears of a failure.
fn run_handler(context: &RequestContext<'_>, request: Request, deputy_for: Option<&BlockUpload>) -> Result {
    let failure = match catch_unwind(AssertUnwindSafe(|| handlers::dispatch(context, request, deputy_for))) {
        Ok(Ok(())) => None,
        Ok(Err(error)) => Some(context.job.fail(error)),
        Err(_) => Some(context.job.fail(Error::failed("an internal fault stopped the job"))),
    };
    if let Err(error) = audit::end(context, failure.as_ref()) {
        tracing::warn!(job = %context.job.id, %error, "a job's end is not in the audit log");
    }
    let Some(error) = failure else { return Ok(()) };
    context.reply(Reply::Failed(error.clone()));
    Err(error)
}

/// Passes on the handler's replies and its progress until it is done, and stops it if the caller goes.
fn forward_replies(job: &Job, channel: &Channel, queued: &Receiver<QueuedReply>) {
    let mut reported = JobState::Starting;
    loop {
        match queued.recv_timeout(POLL) {
            Ok(next) => {
                let is_last = next.reply.is_last();
                _ = send_reply(channel, next);
                if is_last {
                    break;
                }
            }
            Err(RecvTimeoutError::Disconnected) => return,
            Err(RecvTimeoutError::Timeout) if channel.check().is_err() && !job.is_detached() => {
                job.fail(Error::failed(format!("{} hung up", job.member)));
            }
            Err(RecvTimeoutError::Timeout) => {
                let progress = job.progress();
                if progress != reported {
                    reported = progress;
                    _ = channel.send(Lane::Replies, &Reply::Progress(progress));
                }
            }
        }
    }
    // The handler may go on after its last reply, and the caller is told nothing of that.
    while queued.recv().is_ok() {}
}

fn send_reply(channel: &Channel, queued: QueuedReply) -> Result {
    channel.send(Lane::Replies, &queued.reply)?;
    for message in queued.payload {
        channel.send_bytes(Lane::ResultShare, message)?;
    }
    Ok(())
}

fn log_outcome(id: JobId, member: &str, request: &str, started: Instant, outcome: Result) {
    let seconds = started.elapsed().as_millis() as f64 / 1e3;
    match outcome {
        Ok(()) if matches!(request, "status" | "jobs") => tracing::debug!(job = %id, member, request, seconds, "done"),
        Ok(()) => tracing::info!(job = %id, member, request, seconds, "done"),
        Err(error) => {
            let status = error.exit_status();
            let error = loggable(&error);
            tracing::warn!(job = %id, member, request, seconds, status, error, "failed");
        }
    }
}
