//! The sending half of a link: messages that wait for credit or for their turn.

use std::collections::{HashMap, VecDeque};

use crate::credit::{CROWDED, LINK_WINDOW, STREAM_WINDOW, charge};
use crate::frame::{Fault, Frame, MAX_PAYLOAD, Message};
use crate::stream_id::StreamId;

/// A stream may queue this many messages before its sender blocks.
const QUEUED_MESSAGES: usize = 4;

/// Frames are gathered up to about this size for one write.
const BATCH: usize = 2 * MAX_PAYLOAD;

#[derive(Default)]
pub(crate) struct Outbox {
    queues: HashMap<StreamId, SendQueue>,
    /// A stream with queued messages is in exactly one of `ready` and `stalled`.
    ready: VecDeque<StreamId>,
    stalled: Vec<StreamId>,
    /// Encoded frames that need no credit and go first.
    control: Vec<u8>,
    outstanding: usize,
}

#[derive(Default)]
struct SendQueue {
    messages: VecDeque<Message>,
    /// This much of the first message has gone.
    offset: usize,
    outstanding: usize,
}

impl SendQueue {
    fn is_idle(&self) -> bool {
        self.messages.is_empty() && self.outstanding == 0
    }
}

impl Outbox {
    pub(crate) fn has_room(&self, stream: StreamId) -> bool {
        self.queues.get(&stream).is_none_or(|queue| queue.messages.len() < QUEUED_MESSAGES)
    }

    pub(crate) fn push(&mut self, stream: StreamId, clock: u64, message: Vec<u8>) {
        let queue = self.queues.entry(stream).or_default();
        if queue.messages.is_empty() {
            self.ready.push_back(stream);
        }
        queue.messages.push_back(Message { clock, bytes: message });
    }

    pub(crate) fn push_control(&mut self, frame: Frame<'_>) {
        frame.encode(&mut self.control);
    }

    /// Heartbeats do not pile up behind a wire that is blocked.
    pub(crate) fn push_heartbeat(&mut self) {
        if self.control.is_empty() {
            self.push_control(Frame::Heartbeat);
        }
    }

    /// Tells the peer what is still to come, so that it waits for that and for nothing else.
    pub(crate) fn say_goodbye(&mut self) {
        for (&stream, queue) in &self.queues {
            let messages = queue.messages.len() - usize::from(queue.offset > 0);
            if messages > 0 {
                Frame::Promise { stream, messages }.encode(&mut self.control);
            }
        }
        self.push_control(Frame::Goodbye);
    }

    /// Appends the next frames to `batch`, one from each stream in turn, and reports full queues that gain room.
    pub(crate) fn fill(&mut self, batch: &mut Vec<u8>, mut has_room_again: impl FnMut(StreamId)) {
        batch.append(&mut self.control);
        while batch.len() < BATCH
            && let Some(stream) = self.ready.pop_front()
        {
            let Some(queue) = self.queues.get_mut(&stream) else { continue };
            let Some(message) = queue.messages.front() else { continue };
            let length = message.bytes.len();
            let payload = &message.bytes[queue.offset..length.min(queue.offset + MAX_PAYLOAD)];
            let cost = charge(payload.len());
            let stream_allows =
                queue.outstanding == 0 || (self.outstanding < CROWDED && queue.outstanding + cost <= STREAM_WINDOW);
            if !stream_allows || self.outstanding + cost > LINK_WINDOW {
                self.stalled.push(stream);
                continue;
            }
            match queue.offset {
                0 => Frame::First { stream, clock: message.clock, length, payload }.encode(batch),
                _ => Frame::More { stream, payload }.encode(batch),
            }
            queue.offset += payload.len();
            queue.outstanding += cost;
            self.outstanding += cost;
            if queue.offset == length {
                if queue.messages.len() == QUEUED_MESSAGES {
                    has_room_again(stream);
                }
                queue.messages.pop_front();
                queue.offset = 0;
            }
            if !queue.messages.is_empty() {
                self.ready.push_back(stream);
            }
        }
    }

    pub(crate) fn credit(&mut self, stream: StreamId, amount: usize) -> Result<(), Fault> {
        let queue = self.queues.get_mut(&stream).filter(|queue| amount <= queue.outstanding);
        let queue = queue.ok_or("it returned credit that it did not owe")?;
        queue.outstanding -= amount;
        self.outstanding -= amount;
        if queue.is_idle() {
            self.queues.remove(&stream);
        }
        // Any credit may end the crowding that stalled other streams.
        self.ready.extend(self.stalled.drain(..));
        Ok(())
    }

    /// Drops the queued messages of some streams. Their charges stay until the peer returns them.
    pub(crate) fn discard(&mut self, unwanted: impl Fn(StreamId) -> bool) {
        self.queues.retain(|&stream, queue| {
            if unwanted(stream) {
                queue.messages.clear();
                queue.offset = 0;
            }
            !queue.is_idle()
        });
        self.ready.retain(|&stream| !unwanted(stream));
        self.stalled.retain(|&stream| !unwanted(stream));
    }

    #[cfg(test)]
    pub(crate) fn tracked_streams(&self) -> usize {
        self.queues.len() + self.ready.len() + self.stalled.len()
    }
}
