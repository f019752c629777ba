//! One request, and the parties' replies to it.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

use orq_error::{Error, Result};
use serde::de::DeserializeOwned;

use super::{Client, Event};
use crate::federation::id::{Id, JobId};
use crate::federation::link::{Channel, Lane, POLL, dial};
use crate::federation::wire::{CHUNK, Envelope, Purpose, Reply, Request, decode};

/// After one party has failed, how long the others get to say what they saw.
const GRACE: Duration = Duration::from_secs(1);
/// No request has more replies than this, besides progress.
const MAX_REPLIES: usize = 4;
/// Of a long reply.
const MAX_CHUNKS: usize = 1024;

pub(super) struct Call<'a> {
    client: &'a Client,
    pub job: JobId,
    lines: Vec<Line>,
    arrivals: Receiver<(usize, Result<Reply>)>,
}

struct Line {
    party: usize,
    channel: Channel,
    /// An error is this end's own, about the link.
    replies: VecDeque<Result<Reply>>,
    has_ended: bool,
}

impl<'a> Call<'a> {
    pub(super) fn open(client: &'a Client, request: Request) -> Result<Call<'a>> {
        Call::over(client, Call::dial(client), request)
    }

    /// Dials all parties at once.
    pub(super) fn dial(client: &Client) -> Vec<Result<(usize, Channel)>> {
        let start = |party| {
            let home = client.home.clone();
            let runtime = client.runtime.handle().clone();
            client.runtime.spawn(async move {
                let connection = dial(&home, party, Purpose::Request).await?;
                Ok((party, Channel::new(&home, (party, connection), &runtime, None)))
            })
        };
        let calls: Vec<_> = (0..client.home.federation.scheme.parties()).map(start).collect();
        // The caller's thread may be in a task of its own runtime, where `block_on` panics.
        let wait = || calls.into_iter().map(|call| client.runtime.block_on(call).map_err(Error::failed)?).collect();
        thread::scope(|scope| scope.spawn(wait).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    /// Sends nothing unless every one of `channels` is open.
    pub(super) fn over(
        client: &'a Client,
        channels: Vec<Result<(usize, Channel)>>,
        request: Request,
    ) -> Result<Call<'a>> {
        combine(channels.iter().filter_map(|it| it.as_ref().err().cloned()).collect()).map_or(Ok(()), Err)?;
        client.check_cancelled()?;
        let envelope = Envelope { nonce: Id::random(), request };
        let (sender, arrivals) = sync_channel(16);
        let job = JobId::of("job", &(client.home.name(), envelope.nonce));
        let mut call = Call { client, job, lines: Vec::new(), arrivals };
        for (line, (party, channel)) in channels.into_iter().flatten().enumerate() {
            channel.send(Lane::Requests, &envelope)?;
            call.lines.push(Line { party, channel: channel.clone(), replies: VecDeque::new(), has_ended: false });
            let sender = sender.clone();
            thread::Builder::new().spawn(move || listen(line, &channel, &sender)).map_err(Error::failed)?;
        }
        Ok(call)
    }

    pub(super) fn channel(&self, party: usize) -> &Channel {
        &self.lines[party].channel
    }

    fn name(&self, line: &Line) -> &'a str {
        self.client.home.federation.name(line.party)
    }

    /// The next reply of each party. `expected` picks out the kind that is due.
    pub(super) fn gather<T>(&mut self, expected: impl Fn(Reply) -> Option<T>) -> Result<Vec<T>> {
        loop {
            let is_failure = |line: &Line| match line.replies.front() {
                Some(reply) => matches!(reply, Err(_) | Ok(Reply::Failed(_))),
                None => line.has_ended,
            };
            if self.lines.iter().any(is_failure) {
                return Err(self.failure(Error::failed("a party ended the job early")));
            } else if self.lines.iter().all(|line| !line.replies.is_empty()) {
                break;
            }
            self.client.check_cancelled()?;
            self.wait();
        }
        let federation = &self.client.home.federation;
        let take = |line: &mut Line| {
            let reply = line.replies.pop_front().and_then(Result::ok).and_then(&expected);
            reply.ok_or_else(|| Error::failed(format!("{} sent a reply out of turn", federation.name(line.party))))
        };
        self.lines.iter_mut().map(take).collect()
    }

    /// Each party's content of a reply that may be longer than one message.
    pub(super) fn gather_long<T: DeserializeOwned>(&mut self) -> Result<Vec<T>> {
        let counts = self.gather(|reply| if let Reply::Long(count) = reply { Some(count) } else { None })?;
        let content = |(line, count): (&Line, usize)| {
            let chunks = (0..count.min(MAX_CHUNKS)).map(|_| line.channel.receive_at_most(Lane::ResultShare, CHUNK));
            let malformed = || Error::failed(format!("{} sent a malformed reply", self.name(line)));
            decode(&chunks.collect::<Result<Vec<_>>>()?.concat()).ok_or_else(malformed)
        };
        self.lines.iter().zip(counts).map(content).collect()
    }

    /// What all parties have said, if that is the same.
    pub(super) fn unanimous<T: PartialEq>(&self, mut said: Vec<T>, what: &str) -> Result<T> {
        if let Some(dissenter) = said.iter().position(|it| *it != said[0]) {
            let first = self.name(&self.lines[0]);
            let other = self.name(&self.lines[dissenter]);
            return Err(Error::failed(format!("{first} and {other} differ on {what}")));
        }
        Ok(said.swap_remove(0))
    }

    fn wait(&mut self) {
        match self.arrivals.recv_timeout(POLL) {
            Ok((0, Ok(Reply::Progress(state)))) => (self.client.listener)(Event::Progress(state)),
            Ok((_, Ok(Reply::Progress(_)))) | Err(_) => {}
            Ok((line, reply)) => {
                let line = &mut self.lines[line];
                line.has_ended = reply.as_ref().map_or(true, Reply::is_last) || line.replies.len() >= MAX_REPLIES;
                line.replies.extend((line.replies.len() < MAX_REPLIES).then_some(reply));
            }
        }
    }

    /// Why the job has failed, by the accounts of those who saw it themselves. `fallback` serves if there is none.
    pub(super) fn failure(&mut self, fallback: Error) -> Error {
        let deadline = Instant::now() + GRACE;
        while self.lines.iter().any(|line| !line.has_ended) && Instant::now() < deadline {
            self.wait();
        }
        let account = |line: &Line| match line.replies.back()? {
            Ok(Reply::Failed(error)) => Some((error.origin.is_none(), error.clone().told_by(self.name(line)))),
            Err(error) => Some((error.origin.is_none(), error.clone())),
            Ok(_) => None,
        };
        let mut accounts: Vec<(bool, Error)> = self.lines.iter().filter_map(account).collect();
        let best = accounts.iter().map(|(is_first_hand, error)| (error.kind.rank(), *is_first_hand)).max();
        accounts.retain(|(is_first_hand, error)| Some((error.kind.rank(), *is_first_hand)) == best);
        // What this member saw itself comes first.
        accounts.sort_by_key(|(_, error)| error.origin.is_some());
        combine(accounts.into_iter().map(|(_, error)| error).collect()).unwrap_or(fallback)
    }

    /// After a failure: the replies that came but were not gathered.
    pub(super) fn leftovers(&self) -> impl Iterator<Item = &Result<Reply>> {
        self.lines.iter().flat_map(|line| &line.replies)
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        // This frees the listening threads, and tells the parties to stop what is not detached.
        for line in self.lines.iter() {
            line.channel.abort(Lane::Replies, &Error::failed("hung up"));
        }
    }
}

fn listen(line: usize, channel: &Channel, arrivals: &SyncSender<(usize, Result<Reply>)>) {
    loop {
        let reply = channel.receive::<Reply>(Lane::Replies);
        let is_last = reply.as_ref().map_or(true, Reply::is_last);
        if arrivals.send((line, reply)).is_err() || is_last {
            return;
        }
    }
}

/// One error with a line for each distinct message.
fn combine(errors: Vec<Error>) -> Option<Error> {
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
