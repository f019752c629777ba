//! One request: a thread that does the work, and one that passes its replies on and watches the caller.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Instant;

use orq_engine::federation::audit::OpenEntry;
use orq_engine::federation::config::{Federation, Member};
use orq_engine::federation::id::JobId;
use orq_engine::federation::link::{Channel, Lane, POLL};
use orq_engine::federation::wire::{Envelope, JobState, Reply, Request};
use orq_error::{Error, ErrorKind, Result};

use crate::blocks::{self, Staging};
use crate::job::Job;
use crate::server::{Node, Party};
use crate::{audit, consent, inquiry, query, transaction, upload};

pub(crate) struct Session<'a> {
    pub node: &'a Node,
    pub party: &'a Party,
    pub federation: &'a Federation,
    pub caller: &'a Member,
    pub job: &'a Job,
    pub channel: &'a Channel,
    pub entry: Mutex<Option<OpenEntry>>,
    replies: Sender<(Reply, Vec<Vec<u8>>)>,
}

impl Session<'_> {
    /// Never blocks, so that a caller who does not read holds up nobody else.
    pub(crate) fn reply(&self, reply: Reply) {
        self.reply_with(reply, Vec::new());
    }

    pub(crate) fn reply_with(&self, reply: Reply, share: Vec<Vec<u8>>) {
        _ = self.replies.send((reply, share));
    }

    fn dispatch(&self, request: Request, deputy_for: Option<&Staging>) -> Result {
        if let Some((role, action)) = request.needs().filter(|(role, _)| !self.caller.has(*role)) {
            let name = &self.caller.name;
            let roles = self.caller.role_names();
            return Err(Error::refused(format!(
                "{name} may not {action}: that needs the role {role}, and it has {roles}"
            )));
        }
        if let Some(staging) = deputy_for {
            return match request {
                // Parties see the certificate. One that named it in an upload of its own would be sent another's rows.
                Request::Block { owner, block, attempt } if owner == self.caller.name => {
                    blocks::receive(self, staging, block, attempt)
                }
                _ => Err(Error::refused("a deputy may only send the blocks of its own owner's upload")),
            };
        }
        match request {
            Request::Query(query_request, run_mode) => query::ask(self, query_request, run_mode),
            Request::Fetch(job) => query::fetch(self, job),
            Request::Upload(offer) => upload::receive(self, &offer),
            Request::Block { .. } => Err(Error::refused("only a deputy may send a block")),
            Request::Withdraw { table } => transaction::withdraw(self, &table),
            Request::Status { verify } => inquiry::status(self, verify),
            Request::Registry => consent::view(self),
            Request::Submit(signed) => consent::submit(self, signed),
            Request::Propose(template) => consent::propose(self, template),
            Request::DeleteProposal(id) => consent::delete(self, id),
            Request::Audit => audit::show(self),
            Request::Jobs => inquiry::jobs(self),
            Request::Cancel(job) => inquiry::cancel(self, job),
        }
    }
}

pub(crate) fn serve(node: &Node, caller: usize, deputy_for: Option<&Staging>, channel: Channel) {
    let Ok(_visit) = deputy_for.map(|staging| staging.visit(&channel)).transpose() else { return };
    let caller = &node.home.federation.members[caller];
    let (Some(party), Ok(Envelope { nonce, request })) = (&node.party, channel.receive(Lane::Requests)) else { return };
    let id = JobId::of("job", &(&caller.name, nonce));
    let name = request.name();
    let started = Instant::now();
    // A member at its limit can still list and cancel its jobs.
    let limit =
        if matches!(request, Request::Jobs | Request::Cancel(_)) { usize::MAX } else { crate::job::JOBS_PER_MEMBER };
    let outcome = node.jobs.begin(id, &caller.name, limit).map(|listed| {
        let job = &*listed.job;
        let federation = &node.home.federation;
        let channel = &channel;
        let upstream = channel.clone();
        job.on_failure(move |error| upstream.abort(Lane::Requests, error));
        let (replies, outgoing) = mpsc::channel();
        let session = Session { node, party, federation, caller, job, channel, entry: Mutex::default(), replies };
        let work = move || {
            let outcome = catch_unwind(AssertUnwindSafe(|| session.dispatch(request, deputy_for)));
            let outcome = outcome.unwrap_or_else(|_| Err(Error::failed("an internal fault stopped the job")));
            let outcome = outcome.map_err(|error| job.fail(error));
            if let Err(error) = audit::end(&session, outcome.as_ref().err()) {
                tracing::warn!(job = %id, %error, "a job's end is not in the audit log");
            }
            outcome.inspect_err(|error| session.reply(Reply::Failed(error.clone())))
        };
        thread::scope(|scope| {
            let worker = thread::Builder::new().spawn_scoped(scope, work).map_err(Error::failed)?;
            attend(job, channel, &outgoing);
            worker.join().unwrap_or(Ok(()))
        })
    });
    let member = &caller.name;
    let seconds = started.elapsed().as_millis() as f64 / 1e3;
    match outcome.inspect_err(|error| _ = channel.send(Lane::Replies, &Reply::Failed(error.clone()))).flatten() {
        Ok(()) if matches!(name, "status" | "jobs") => {
            tracing::debug!(job = %id, member, request = name, seconds, "done")
        }
        Ok(()) => tracing::info!(job = %id, member, request = name, seconds, "done"),
        Err(error) => {
            let status = error.exit_status();
            let error = loggable(&error);
            tracing::warn!(job = %id, member, request = name, seconds, status, error, "failed");
        }
    }
    node.ended.notify_one();
}

/// Until the worker is done: passes on its replies and its progress, and stops it if the caller goes.
fn attend(job: &Job, channel: &Channel, outgoing: &Receiver<(Reply, Vec<Vec<u8>>)>) {
    let mut told = JobState::Starting;
    let mut is_over = false;
    loop {
        match outgoing.recv_timeout(POLL) {
            Ok(_) | Err(RecvTimeoutError::Timeout) if is_over => {}
            Ok((reply, share)) => {
                is_over = reply.is_last();
                let sent = channel.send(Lane::Replies, &reply);
                _ = sent.and_then(|()| share.into_iter().try_for_each(|it| channel.send_bytes(Lane::ResultShare, it)));
            }
            Err(RecvTimeoutError::Disconnected) => return,
            Err(RecvTimeoutError::Timeout) if channel.check().is_err() && !job.is_detached() => {
                job.fail(Error::failed(format!("{} hung up", job.member)));
            }
            Err(RecvTimeoutError::Timeout) => {
                if std::mem::replace(&mut told, job.progress()) != told {
                    _ = channel.send(Lane::Replies, &Reply::Progress(told));
                }
            }
        }
    }
}

/// A message about bad or refused SQL may quote its literals, so it stays out of the log.
pub(crate) fn loggable(error: &Error) -> Option<String> {
    matches!(error.kind, ErrorKind::Failed | ErrorKind::Cheating).then(|| error.to_string())
}
