//! One end of a link: blocking calls on one side, bytes on the other.
//!
//! No thread is dedicated to writing. Whoever has made a frame ready takes the writer if it is free, and writes until
//! the wire would block. A small message therefore wakes nobody on its way out. No lock is held while writing.

use std::io::{self, ErrorKind};
use std::mem;
use std::ops::RangeInclusive;
use std::pin::Pin;
use std::sync::{Mutex, MutexGuard, Weak};
use std::task::{Context, Poll, Waker, ready};
use std::thread::{self, Thread};
use std::time::Duration;

use orq_error::{NetError, lock};
use tokio::io::AsyncWrite;

use crate::frame::{Fault, Frame, Message};
use crate::inbox::{Inbox, NextMessage};
use crate::jobs::{JobEnding, JobOwner};
use crate::outbox::Outbox;
use crate::stream_id::StreamId;

/// After this many writes a caller leaves the rest, which may be other streams', to the connection's task.
const WRITES_IN_A_ROW: usize = 32;

/// A batch starts with this many unused bytes. Without them, the copies into and out of it move data by just a header's
/// length within its page, which AMD's Zen 3 does thirty times slower.
const BATCH_PADDING: usize = 1024;

pub(crate) struct Link {
    peer: usize,
    member: Weak<dyn JobOwner>,
    state: Mutex<LinkState>,
}

#[derive(Default)]
struct LinkState {
    inbox: Inbox,
    outbox: Outbox,
    /// The writer is absent while some thread is writing.
    writer: Option<Writer>,
    /// Somebody found the writer absent, perhaps because the wire has room again.
    write_again: bool,
    /// This wakes the connection's task. A wire that never blocks has none.
    task: Option<Waker>,
    threads: BlockedThreads,
    we_left: bool,
    peer_left: bool,
    failure: Option<NetError>,
}

impl Link {
    pub(crate) fn new(peer: usize, member: Weak<dyn JobOwner>) -> Link {
        Link { peer, member, state: Mutex::default() }
    }

    pub(crate) fn attach(&self, wire: impl AsyncWrite + Send + 'static) {
        lock(&self.state).writer =
            Some(Writer { wire: Box::pin(wire), batch: vec![0; BATCH_PADDING], written: BATCH_PADDING });
    }

    /// Queues a message, and blocks while the stream's queue is full.
    pub(crate) fn send(&self, stream: StreamId, job: &JobEnding, clock: u64, message: Vec<u8>) -> Result<(), NetError> {
        loop {
            let mut state = lock(&self.state);
            if let Some(error) = job.get().or(state.failure.as_ref()) {
                return Err(error.clone());
            }
            if state.peer_left {
                return Err(self.closed());
            }
            if state.outbox.has_room(stream) {
                state.outbox.push(stream, clock, message);
                self.write(state);
                return Ok(());
            }
            state.threads.wait_for(stream);
            drop(state);
            thread::park();
        }
    }

    /// Waits for the stream's next message. What arrived whole before the link failed is still delivered.
    pub(crate) fn receive(
        &self,
        stream: StreamId,
        job: &JobEnding,
        lengths: RangeInclusive<usize>,
    ) -> Result<Message, NetError> {
        loop {
            let mut state = lock(&self.state);
            if let Some(error) = job.get() {
                return Err(error.clone());
            }
            let outcome = match state.inbox.take(stream, &lengths) {
                NextMessage::Message(message) => Some(Ok(message)),
                NextMessage::WrongLength(length) => Some(Err(self.wrong_length(length, &lengths))),
                NextMessage::NotYet
                    if state.failure.is_some() || (state.peer_left && !state.inbox.expects_on(stream)) =>
                {
                    state.inbox.give_up(stream);
                    Some(Err(state.failure.clone().unwrap_or_else(|| self.closed())))
                }
                NextMessage::NotYet => {
                    state.threads.wait_for(stream);
                    None
                }
            };
            if state.inbox.credit_is_due() {
                self.write(state);
            } else {
                drop(state);
            }
            match outcome {
                Some(outcome) => return outcome,
                None => thread::park(),
            }
        }
    }

    /// Drops what was received for a job that has ended, and fails its blocked calls.
    pub(crate) fn end_job(&self, job: u64, unsent: Unsent<'_>) {
        let mut state = lock(&self.state);
        state.inbox.discard(|stream| stream.job == job);
        if let Unsent::Discard { announce } = unsent {
            state.outbox.discard(|stream| stream.job == job);
            if let Some(reason) = announce
                && state.failure.is_none()
            {
                state.outbox.push_control(Frame::Abort { job, reason });
            }
        }
        state.threads.wake(|stream| stream.job == job);
        self.write(state);
    }

    /// Says goodbye. The peer closes the connection once it has all that was sent before.
    pub(crate) fn leave(&self) {
        let mut state = lock(&self.state);
        state.we_left = true;
        state.inbox.discard(|_| true);
        state.outbox.say_goodbye();
        self.write(state);
    }

    pub(crate) fn beat(&self) {
        let mut state = lock(&self.state);
        state.outbox.push_heartbeat();
        self.write(state);
    }

    /// Lets the peer make us hold only what one stream may.
    pub(crate) fn limit_to_one_stream(&self) {
        lock(&self.state).inbox.limit_to_one_stream();
    }

    /// Fails if the peer has left or is lost.
    pub(crate) fn check(&self) -> Result<(), NetError> {
        let state = lock(&self.state);
        if let Some(error) = &state.failure {
            return Err(error.clone());
        }
        if state.peer_left {
            return Err(self.closed());
        }
        Ok(())
    }

    pub(crate) fn time_out(&self, after: Duration) {
        fail(lock(&self.state), NetError::Silent { peer: self.peer, seconds: after.as_secs() });
    }

    pub(crate) fn lose(&self, reason: impl ToString) {
        fail(lock(&self.state), NetError::Lost { peer: self.peer, reason: reason.to_string() });
    }

    /// Handles the whole frames at the start of `bytes`, and returns how many bytes they took.
    pub(crate) fn read(&self, bytes: &[u8]) -> usize {
        match self.read_frames(bytes) {
            Ok(rest) => {
                self.write(lock(&self.state));
                bytes.len() - rest.len()
            }
            Err(fault) => {
                fail(lock(&self.state), NetError::Protocol { peer: self.peer, fault: fault.into() });
                bytes.len()
            }
        }
    }

    fn read_frames<'a>(&self, mut bytes: &'a [u8]) -> Result<&'a [u8], Fault> {
        let member = self.member.upgrade();
        while let Some((frame, rest)) = Frame::decode(bytes)? {
            bytes = rest;
            if let Frame::Abort { job, reason } = frame
                && let Some(member) = &member
            {
                member.aborted_by(self.peer, job, reason);
                continue;
            }
            let mut state = lock(&self.state);
            let outcome = state.accept(frame, |job| member.as_ref().is_none_or(|member| member.has_ended(job)));
            release(state);
            outcome?;
        }
        Ok(bytes)
    }

    /// Lets the connection's task write what the callers could not. It is ready once the link is over.
    pub(crate) fn poll_write(&self, context: &mut Context<'_>) -> Poll<()> {
        let mut state = lock(&self.state);
        if state.failure.is_some() {
            return Poll::Ready(());
        }
        state.task = Some(context.waker().clone());
        self.write(state);
        Poll::Pending
    }

    /// Writes what is ready, unless another thread is writing and will see it. Never blocks.
    fn write<'a>(&'a self, mut state: MutexGuard<'a, LinkState>) {
        if state.peer_left && (state.we_left || !state.inbox.expects_any()) {
            return fail(state, self.closed());
        }
        let Some(mut writer) = state.writer.take() else {
            state.write_again = true;
            return release(state);
        };
        let mut blocked = false;
        let mut writes = 0;
        while state.failure.is_none() {
            if writer.is_idle() {
                state.fill(&mut writer.batch);
            }
            let write_again = mem::take(&mut state.write_again);
            let done = writer.is_idle() || (blocked && !write_again);
            let task = state.task.clone();
            if done || (writes >= WRITES_IN_A_ROW && task.is_some()) {
                state.writer = Some(writer);
                release(state);
                if !done && let Some(task) = task {
                    task.wake();
                }
                return;
            }
            release(state);
            // The caller may be inside a task of its own runtime. When that task's budget is spent, tokio would put the
            // write off until the task yields, which a caller that waits for a reply never does.
            let write = tokio::task::unconstrained(std::future::poll_fn(|context| writer.poll(context)));
            let progress = std::pin::pin!(write).poll(&mut Context::from_waker(task.as_ref().unwrap_or(Waker::noop())));
            if let Poll::Ready(Err(error)) = progress {
                return self.lose(error);
            }
            blocked = progress.is_pending();
            writes += 1;
            state = lock(&self.state);
        }
        // Dropping the writer may call into the peer's end, so the lock goes first.
        release(state);
    }

    fn closed(&self) -> NetError {
        NetError::Lost { peer: self.peer, reason: "it closed the link".into() }
    }

    fn wrong_length(&self, length: usize, lengths: &RangeInclusive<usize>) -> NetError {
        let bound = if lengths.start() == lengths.end() { "" } else { "at most " };
        let fault = format!("it sent {length} bytes where {bound}{} were expected", lengths.end());
        NetError::Protocol { peer: self.peer, fault }
    }

    #[cfg(test)]
    pub(crate) fn tracked_streams(&self) -> usize {
        let state = lock(&self.state);
        state.inbox.tracked_streams() + state.outbox.tracked_streams() + state.threads.waiting.len()
    }
}

/// What becomes of an ended job's messages that have not left yet.
#[derive(Clone, Copy)]
pub(crate) enum Unsent<'a> {
    Deliver,
    /// `announce` is the reason for the peer, if the abort began here.
    Discard {
        announce: Option<&'a str>,
    },
}

impl LinkState {
    /// Handles one frame from the peer.
    fn accept(&mut self, frame: Frame<'_>, has_ended: impl Fn(u64) -> bool) -> Result<(), Fault> {
        let unwanted = |stream: StreamId| self.we_left || has_ended(stream.job);
        let (stream, ready) = match frame {
            _ if self.failure.is_some() => return Ok(()),
            Frame::First { stream, payload, .. } if unwanted(stream) => (stream, self.inbox.ignore(stream, payload)?),
            Frame::First { stream, clock, length, payload } => {
                (stream, self.inbox.begin(stream, clock, length, payload)?)
            }
            Frame::More { stream, payload } => (stream, self.inbox.extend(stream, payload)?),
            Frame::Credit { stream, amount } => return self.outbox.credit(stream, amount),
            Frame::Promise { stream, .. } if unwanted(stream) => return Ok(()),
            Frame::Promise { stream, messages } => return self.inbox.promise(stream, messages),
            // The member handles aborts for as long as it exists.
            Frame::Abort { job, .. } => {
                self.outbox.discard(|stream| stream.job == job);
                return Ok(());
            }
            Frame::Heartbeat => return Ok(()),
            Frame::Goodbye => {
                self.peer_left = true;
                self.outbox.discard(|_| true);
                self.threads.wake(|_| true);
                return Ok(());
            }
        };
        if ready {
            self.threads.wake(|waited_for| waited_for == stream);
        }
        Ok(())
    }

    fn fill(&mut self, batch: &mut Vec<u8>) {
        self.inbox.fill(batch);
        self.outbox.fill(batch, |stream| self.threads.wake(|waited_for| waited_for == stream));
    }
}

/// Ends the link, unless it has ended, and closes its wire.
fn fail(mut state: MutexGuard<'_, LinkState>, error: NetError) {
    state.failure.get_or_insert(error);
    state.outbox = Outbox::default();
    state.threads.wake(|_| true);
    let writer = state.writer.take();
    let task = state.task.take();
    release(state);
    drop(writer);
    if let Some(task) = task {
        task.wake();
    }
}

/// Unlocks and only then wakes threads, so that they do not run into the lock.
fn release(mut state: MutexGuard<'_, LinkState>) {
    let woken = mem::take(&mut state.threads.woken);
    drop(state);
    for thread in woken {
        thread.unpark();
    }
}

/// The threads that are blocked in a send or a receive.
#[derive(Default)]
struct BlockedThreads {
    waiting: Vec<(StreamId, Thread)>,
    /// These threads are unparked by `release`.
    woken: Vec<Thread>,
}

impl BlockedThreads {
    fn wait_for(&mut self, stream: StreamId) {
        let current = thread::current();
        self.waiting.retain(|(_, thread)| thread.id() != current.id());
        self.waiting.push((stream, current));
    }

    fn wake(&mut self, concerned: impl Fn(StreamId) -> bool) {
        self.woken.extend(self.waiting.extract_if(.., |(stream, _)| concerned(*stream)).map(|(_, thread)| thread));
    }
}

/// The wire, and the batch of frames that is being written to it.
struct Writer {
    wire: Pin<Box<dyn AsyncWrite + Send>>,
    batch: Vec<u8>,
    written: usize,
}

impl Writer {
    fn is_idle(&self) -> bool {
        self.batch.len() == BATCH_PADDING
    }

    /// Writes and flushes the batch, and then empties it.
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        while self.written < self.batch.len() {
            match ready!(self.wire.as_mut().poll_write(context, &self.batch[self.written..]))? {
                0 => return Poll::Ready(Err(ErrorKind::WriteZero.into())),
                count => self.written += count,
            }
        }
        ready!(self.wire.as_mut().poll_flush(context))?;
        self.batch.truncate(BATCH_PADDING);
        self.written = BATCH_PADDING;
        Poll::Ready(Ok(()))
    }
}
