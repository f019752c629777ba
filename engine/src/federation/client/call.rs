//! One request, and the parties' replies to it.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

use orq_error::{Error, Result};
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;

use super::base::{Client, Event};
use crate::federation::id::{Id, JobId};
use crate::federation::link::{Channel, Lane, POLL, dial};
use crate::federation::wire::{CHUNK, Envelope, Purpose, Reply, Request, decode};

/// After one party has failed, the others get this long to say what they saw.
const GRACE: Duration = Duration::from_secs(1);
/// No request has more replies than this, besides progress.
const MAX_REPLIES: usize = 4;
/// No long reply has more chunks than this.
const MAX_CHUNKS: usize = 1024;

/// Makes the argument of [`Call::gather`]: a function that takes the content out of one kind of reply.
macro_rules! reply_of {
    ($kind:pat => $content:expr) => {
        |reply| if let $kind = reply { Some($content) } else { None }
    };
}
pub(super) use reply_of;

/// The channel to each party that was dialled, or why there is none.
pub(super) type Dialled = Vec<Result<Channel>>;

pub(super) struct Call<'a> {
    client: &'a Client,
    pub job: JobId,
    inboxes: Vec<Inbox>,
    arrivals: Receiver<Arrival>,
}

/// What one party has replied.
struct Inbox {
    channel: Channel,
    /// An error is this end's own, about the link.
    replies: VecDeque<Result<Reply>>,
    has_ended: bool,
}

/// A reply on its way from the thread that listens to a party.
struct Arrival {
    inbox: usize,
    reply: Result<Reply>,
}

/// Why the job has failed, as one party or this member tells it.
struct FailureReport {
    error: Error,
    /// The teller saw the fault itself, and does not pass on another's word.
    is_first_hand: bool,
}

impl Inbox {
    /// Whether the next reply is a failure, or will never come.
    fn has_failed(&self) -> bool {
        match self.replies.front() {
            Some(reply) => matches!(reply, Err(_) | Ok(Reply::Failed(_))),
            None => self.has_ended,
        }
    }

    fn push(&mut self, reply: Result<Reply>) {
        let is_full = self.replies.len() >= MAX_REPLIES;
        self.has_ended = is_last(&reply) || is_full;
        if !is_full {
            self.replies.push_back(reply);
        }
    }

    fn failure_report(&self) -> Option<FailureReport> {
        match self.replies.back()? {
            Ok(Reply::Failed(error)) => {
                let is_first_hand = error.origin.is_none();
                Some(FailureReport { error: error.clone().told_by(self.channel.peer_name()), is_first_hand })
            }
            Err(error) => Some(FailureReport { error: error.clone(), is_first_hand: error.origin.is_none() }),
            Ok(_) => None,
        }
    }
}

impl<'a> Call<'a> {
    /// Sends the request to all parties.
    pub(super) fn open(client: &'a Client, request: Request) -> Result<Call<'a>> {
        Call::over(client, Call::dial(client), request)
    }

    /// Dials all parties at once.
    pub(super) fn dial(client: &Client) -> Dialled {
        client.at_each_party(|home, party| async move {
            let connection = dial(&home, party, Purpose::Request).await?;
            Ok(Channel::new(&home, party, connection, &Handle::current(), None))
        })
    }

    /// Sends the request over these channels. It sends nothing unless every one is open.
    pub(super) fn over(client: &'a Client, dialled: Dialled, request: Request) -> Result<Call<'a>> {
        let errors = dialled.iter().filter_map(|channel| channel.as_ref().err().cloned());
        if let Some(error) = combine(errors.collect()) {
            return Err(error);
        }
        client.check_cancelled()?;
        let envelope = Envelope { nonce: Id::random(), request };
        let (sender, arrivals) = sync_channel(16);
        let job = JobId::of("job", &(client.home.name(), envelope.nonce));
        let mut call = Call { client, job, inboxes: Vec::new(), arrivals };
        for (inbox, channel) in dialled.into_iter().flatten().enumerate() {
            channel.send(Lane::Requests, &envelope)?;
            call.inboxes.push(Inbox { channel: channel.clone(), replies: VecDeque::new(), has_ended: false });
            let sender = sender.clone();
            thread::Builder::new().spawn(move || listen(inbox, &channel, &sender)).map_err(Error::failed)?;
        }
        Ok(call)
    }

    pub(super) fn channel(&self, party: usize) -> &Channel {
        &self.inboxes[party].channel
    }

    /// Waits for the next reply of each party. `expected` picks out the kind that is due.
    pub(super) fn gather<T>(&mut self, expected: impl Fn(Reply) -> Option<T>) -> Result<Vec<T>> {
        loop {
            if self.inboxes.iter().any(Inbox::has_failed) {
                return Err(self.failure(Error::failed("a party ended the job early")));
            }
            if self.inboxes.iter().all(|inbox| !inbox.replies.is_empty()) {
                break;
            }
            self.client.check_cancelled()?;
            self.wait();
        }
        let mut contents = Vec::new();
        for inbox in &mut self.inboxes {
            let Some(content) = inbox.replies.pop_front().and_then(Result::ok).and_then(&expected) else {
                return Err(Error::failed(format!("{} sent a reply out of turn", inbox.channel.peer_name())));
            };
            contents.push(content);
        }
        Ok(contents)
    }

    /// Returns each party's content of a reply that may be longer than one message.
    pub(super) fn gather_long<T: DeserializeOwned>(&mut self) -> Result<Vec<T>> {
        let chunk_counts = self.gather(reply_of!(Reply::Long(chunks) => chunks))?;
        let mut contents = Vec::new();
        for (Inbox { channel, .. }, chunks) in self.inboxes.iter().zip(chunk_counts) {
            let mut bytes = Vec::new();
            for _ in 0..chunks.min(MAX_CHUNKS) {
                bytes.extend(channel.receive_at_most(Lane::ResultShare, CHUNK)?);
            }
            let malformed = || Error::failed(format!("{} sent a malformed reply", channel.peer_name()));
            contents.push(decode(&bytes).ok_or_else(malformed)?);
        }
        Ok(contents)
    }

    /// Returns what all parties have said, if that is the same.
    pub(super) fn unanimous<T: PartialEq>(&self, mut said: Vec<T>, what: &str) -> Result<T> {
        if let Some(dissenter) = said.iter().position(|content| *content != said[0]) {
            let first = self.channel(0).peer_name();
            let other = self.channel(dissenter).peer_name();
            return Err(Error::failed(format!("{first} and {other} differ on {what}")));
        }
        Ok(said.swap_remove(0))
    }

    /// Takes in one reply, if one comes soon. Only the first party's progress is shown.
    fn wait(&mut self) {
        let Ok(Arrival { inbox, reply }) = self.arrivals.recv_timeout(POLL) else { return };
        match reply {
            Ok(Reply::Progress(state)) if inbox == 0 => self.client.emit(Event::Progress(state)),
            Ok(Reply::Progress(_)) => {}
            reply => self.inboxes[inbox].push(reply),
        }
    }

    /// Says why the job has failed, by the reports of those who saw it themselves. `fallback` serves if there is none.
    pub(super) fn failure(&mut self, fallback: Error) -> Error {
        let deadline = Instant::now() + GRACE;
        while self.inboxes.iter().any(|inbox| !inbox.has_ended) && Instant::now() < deadline {
            self.wait();
        }
        let mut reports = Vec::from_iter(self.inboxes.iter().filter_map(Inbox::failure_report));
        let weight = |report: &FailureReport| (report.error.kind.rank(), report.is_first_hand);
        let greatest = reports.iter().map(weight).max();
        reports.retain(|report| Some(weight(report)) == greatest);
        // What this member saw itself comes first.
        reports.sort_by_key(|report| report.error.origin.is_some());
        combine(reports.into_iter().map(|report| report.error).collect()).unwrap_or(fallback)
    }

    /// Returns the replies that came but were not gathered, after a failure.
    pub(super) fn leftovers(&self) -> impl Iterator<Item = &Reply> {
        self.inboxes.iter().flat_map(|inbox| inbox.replies.iter().flatten())
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        // This frees the listening threads, and tells the parties to stop what is not detached.
        for inbox in &self.inboxes {
            inbox.channel.abort(Lane::Replies, &Error::failed("hung up"));
        }
    }
}

fn is_last(reply: &Result<Reply>) -> bool {
    reply.as_ref().map_or(true, Reply::is_last)
}

fn listen(inbox: usize, channel: &Channel, arrivals: &SyncSender<Arrival>) {
    loop {
        let reply = channel.receive::<Reply>(Lane::Replies);
        let has_ended = is_last(&reply);
        if arrivals.send(Arrival { inbox, reply }).is_err() || has_ended {
            return;
        }
    }
}

/// Makes one error with a line for each distinct message.
pub(super) fn combine(errors: Vec<Error>) -> Option<Error> {
    let kind = errors.iter().map(Error::kind).max_by_key(|kind| kind.rank())?;
    let mut distinct: Vec<Error> = Vec::new();
    for error in errors {
        if distinct.iter().all(|earlier| earlier.message != error.message) {
            distinct.push(error);
        }
    }
    if distinct.len() == 1 {
        return distinct.pop().map(|error| error.with_kind(kind));
    }
    let lines: Vec<String> = distinct.iter().map(Error::to_string).collect();
    Some(Error::new(kind, lines.join("\n  ")))
}
