//! The receiving half of a link: messages that wait to be asked for, and the credit that is owed for them.

use std::collections::{HashMap, VecDeque};
use std::mem;
use std::ops::RangeInclusive;

use crate::credit::{CROWDED, LINK_WINDOW, STREAM_WINDOW, charge};
use crate::frame::{Fault, Frame, MAX_PAYLOAD, Message};
use crate::stream_id::StreamId;

/// Credit is returned in bulk, so that a small message costs no reply: at this amount, or for this many streams.
const OWED_BYTES: usize = STREAM_WINDOW / 4;
const OWED_STREAMS: usize = 256;

/// A departing peer may promise messages on at most this many streams.
const PROMISED_STREAMS: usize = 1 << 16;

#[derive(Default)]
pub(crate) struct Inbox {
    queues: HashMap<StreamId, ReceiveQueue>,
    owed: OwedCredit,
    /// The charges that the peer has not got back: for held messages, and owed.
    outstanding: usize,
    /// A departing peer will begin this many more messages on each stream.
    promised: HashMap<StreamId, usize>,
    /// The peer is to send on one stream only.
    one_stream: bool,
}

/// The outcome of asking for a stream's next message.
pub(crate) enum NextMessage {
    Message(Message),
    WrongLength(usize),
    NotYet,
}

#[derive(Default)]
struct ReceiveQueue {
    messages: VecDeque<IncomingMessage>,
    /// The sum of the messages' charges.
    held: usize,
    /// The lengths that a waiting receiver accepts.
    wanted: Option<RangeInclusive<usize>>,
}

/// A message of `length` bytes, which may not all have arrived.
struct IncomingMessage {
    clock: u64,
    length: usize,
    bytes: Vec<u8>,
    charge: usize,
}

#[derive(Default)]
struct OwedCredit {
    by_stream: HashMap<StreamId, usize>,
    total: usize,
}

impl Inbox {
    /// Takes the stream's next message, or notes that it is wanted so that it can outgrow the window.
    pub(crate) fn take(&mut self, stream: StreamId, lengths: &RangeInclusive<usize>) -> NextMessage {
        let queue = self.queues.entry(stream).or_default();
        queue.wanted = Some(lengths.clone());
        if !queue.release_if_wanted(stream, &mut self.owed) {
            return NextMessage::NotYet;
        }
        queue.wanted = None;
        let next = match queue.messages.pop_front_if(|message| lengths.contains(&message.length)) {
            Some(IncomingMessage { clock, bytes, .. }) => NextMessage::Message(Message { clock, bytes }),
            None => {
                queue.messages.front().map_or(NextMessage::NotYet, |message| NextMessage::WrongLength(message.length))
            }
        };
        if queue.messages.is_empty() {
            self.queues.remove(&stream);
        }
        next
    }

    pub(crate) fn limit_to_one_stream(&mut self) {
        self.one_stream = true;
    }

    /// Undoes a `take` that will wait no longer.
    pub(crate) fn give_up(&mut self, stream: StreamId) {
        if self.queues.get(&stream).is_some_and(|queue| queue.messages.is_empty()) {
            self.queues.remove(&stream);
        }
    }

    /// Stores a message's first frame. Returns whether the stream's receiver should wake.
    pub(crate) fn begin(&mut self, stream: StreamId, clock: u64, length: usize, payload: &[u8]) -> Result<bool, Fault> {
        if let Some(count) = self.promised.remove(&stream)
            && count > 1
        {
            self.promised.insert(stream, count - 1);
        }
        let queue = self.queues.entry(stream).or_default();
        if queue.is_mid_message() {
            return Err("it began a message inside another");
        }
        queue.messages.push_back(IncomingMessage { clock, length, bytes: Vec::new(), charge: 0 });
        // A wanted message gets its whole buffer before the first bytes are copied.
        queue.release_if_wanted(stream, &mut self.owed);
        self.store(stream, payload)
    }

    /// Stores a message's later frame. Returns whether the stream's receiver should wake.
    pub(crate) fn extend(&mut self, stream: StreamId, payload: &[u8]) -> Result<bool, Fault> {
        if self.queues.get(&stream).is_some_and(ReceiveQueue::is_mid_message) {
            self.store(stream, payload)
        } else {
            // The message's beginning was discarded when its job ended.
            self.ignore(stream, payload)
        }
    }

    /// Drops a frame and owes its charge. Nobody needs to wake.
    pub(crate) fn ignore(&mut self, stream: StreamId, payload: &[u8]) -> Result<bool, Fault> {
        let cost = self.admit(payload)?;
        self.owed.add(stream, cost);
        Ok(false)
    }

    /// Charges a frame against the link's window, and returns the charge.
    fn admit(&mut self, payload: &[u8]) -> Result<usize, Fault> {
        let cost = charge(payload.len());
        self.outstanding += cost;
        let window = if self.one_stream { STREAM_WINDOW } else { LINK_WINDOW };
        if self.outstanding > window { Err("it sent more than the link's credit") } else { Ok(cost) }
    }

    fn store(&mut self, stream: StreamId, payload: &[u8]) -> Result<bool, Fault> {
        let cost = self.admit(payload)?;
        let queue = self.queues.entry(stream).or_default();
        if queue.held + cost > STREAM_WINDOW {
            return Err("it sent more than a stream's credit");
        }
        let message = queue.messages.back_mut().filter(|message| message.missing().min(MAX_PAYLOAD) == payload.len());
        let message = message.ok_or("a frame does not fit its message")?;
        message.bytes.extend_from_slice(payload);
        message.charge += cost;
        queue.held += cost;
        Ok(queue.release_if_wanted(stream, &mut self.owed))
    }

    pub(crate) fn promise(&mut self, stream: StreamId, messages: usize) -> Result<(), Fault> {
        if messages == 0 || self.promised.len() == PROMISED_STREAMS {
            return Err("it promised no messages, or too many");
        }
        self.promised.insert(stream, messages);
        Ok(())
    }

    /// Whether a peer that has said goodbye will still send on `stream`.
    pub(crate) fn expects_on(&self, stream: StreamId) -> bool {
        self.promised.contains_key(&stream) || self.queues.get(&stream).is_some_and(ReceiveQueue::is_mid_message)
    }

    /// Whether a peer that has said goodbye will still send at all.
    pub(crate) fn expects_any(&self) -> bool {
        !self.promised.is_empty() || self.queues.values().any(ReceiveQueue::is_mid_message)
    }

    /// Drops all that is held for some streams.
    pub(crate) fn discard(&mut self, unwanted: impl Fn(StreamId) -> bool) {
        for (stream, queue) in self.queues.extract_if(|&stream, _| unwanted(stream)) {
            self.owed.add(stream, queue.held);
        }
        self.promised.retain(|&stream, _| !unwanted(stream));
    }

    /// On a crowded link the sender waits for every credit, so none may be kept back.
    pub(crate) fn credit_is_due(&self) -> bool {
        self.owed.total >= OWED_BYTES
            || self.owed.by_stream.len() >= OWED_STREAMS
            || (self.owed.total > 0 && self.outstanding >= CROWDED)
    }

    /// Appends the credit that is owed to `batch`, if it is due.
    pub(crate) fn fill(&mut self, batch: &mut Vec<u8>) {
        if self.credit_is_due() {
            self.outstanding -= mem::take(&mut self.owed.total);
            for (stream, amount) in self.owed.by_stream.drain() {
                Frame::Credit { stream, amount }.encode(batch);
            }
        }
    }

    #[cfg(test)]
    pub(crate) fn tracked_streams(&self) -> usize {
        self.queues.len() + self.owed.by_stream.len() + self.promised.len()
    }
}

impl ReceiveQueue {
    fn is_mid_message(&self) -> bool {
        self.messages.back().is_some_and(|message| message.missing() > 0)
    }

    /// Frees the charge of the first message if it is wanted. Returns whether the receiver's wait is over.
    fn release_if_wanted(&mut self, stream: StreamId, owed: &mut OwedCredit) -> bool {
        let Some(wanted) = &self.wanted else { return false };
        let Some(message) = self.messages.front_mut() else { return false };
        if !wanted.contains(&message.length) {
            return true;
        }
        // This is only a saving: without it the buffer grows as bytes arrive.
        let _ = message.bytes.try_reserve_exact(message.missing());
        self.held -= message.charge;
        owed.add(stream, mem::take(&mut message.charge));
        message.missing() == 0
    }
}

impl IncomingMessage {
    fn missing(&self) -> usize {
        self.length - self.bytes.len()
    }
}

impl OwedCredit {
    fn add(&mut self, stream: StreamId, amount: usize) {
        if amount > 0 {
            *self.by_stream.entry(stream).or_default() += amount;
            self.total += amount;
        }
    }
}
