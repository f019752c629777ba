//! Ordered messages to and from each peer, with the counts of bytes and rounds.

use std::fmt;
use std::ops::RangeInclusive;

use orq_error::NetError;

use crate::frame::{MAX_MESSAGE, framed_length};
use crate::jobs::JobEnding;
use crate::mesh::Mesh;
use crate::stream_id::StreamId;
use crate::tap::Tapped;

/// A sequence of messages with each peer, independent of all other streams.
pub struct Stream {
    mesh: Mesh,
    id: StreamId,
    job: JobEnding,
    bytes_sent: u64,
    clock: u64,
}

impl Mesh {
    /// Opens a stream, with no handshake. Messages that arrived before it was opened are waiting on it, and a lane
    /// that is opened again goes on where it stopped.
    pub fn stream(&self, id: StreamId) -> Stream {
        Stream::new(self.clone(), id, self.open_job(id.job))
    }
}

impl Stream {
    fn new(mesh: Mesh, id: StreamId, job: JobEnding) -> Stream {
        Stream { mesh, id, job, bytes_sent: 0, clock: 0 }
    }

    pub fn me(&self) -> usize {
        self.mesh.me()
    }

    pub fn id(&self) -> StreamId {
        self.id
    }

    /// Opens another lane of the same job and shard, which has sent nothing and starts at this stream's clock.
    pub fn sibling(&self, lane: u32) -> Stream {
        Stream { clock: self.clock, ..Stream::new(self.mesh.clone(), StreamId { lane, ..self.id }, self.job.clone()) }
    }

    /// Adds the sibling's bytes to this stream's, and takes the later clock.
    pub fn absorb(&mut self, sibling: Stream) {
        self.bytes_sent += sibling.bytes_sent;
        self.clock = self.clock.max(sibling.clock);
    }

    /// Moves the clock on, for rounds that have been taken on other links.
    pub fn catch_up(&mut self, clock: u64) {
        self.clock = self.clock.max(clock);
    }

    /// Queues a message. Blocks only if at least four earlier ones to that peer have not been received.
    pub fn send(&mut self, to: usize, mut message: Vec<u8>) -> Result<(), NetError> {
        let link = self.mesh.link(to)?;
        let length = message.len();
        if length as u64 > MAX_MESSAGE {
            return Err(NetError::TooLong { length });
        }
        if let Some(tap) = self.mesh.tap() {
            tap(Tapped { from: self.me(), to, stream: self.id, message: &mut message });
        }
        link.send(self.id, &self.job, self.clock + 1, message)?;
        self.bytes_sent += framed_length(length);
        Ok(())
    }

    /// Waits for the peer's next message. Any other length than `length` is the peer's fault.
    pub fn receive(&mut self, from: usize, length: usize) -> Result<Vec<u8>, NetError> {
        self.receive_within(from, length..=length)
    }

    /// Waits for the peer's next message. More than `limit` bytes are the peer's fault.
    pub fn receive_at_most(&mut self, from: usize, limit: usize) -> Result<Vec<u8>, NetError> {
        self.receive_within(from, 0..=limit)
    }

    fn receive_within(&mut self, from: usize, lengths: RangeInclusive<usize>) -> Result<Vec<u8>, NetError> {
        let message = self.mesh.link(from)?.receive(self.id, &self.job, lengths)?;
        self.clock = self.clock.max(message.clock);
        Ok(message.bytes)
    }

    /// Returns the sum of [`framed_length`] over the messages sent.
    pub fn bytes_sent(&self) -> u64 {
        self.bytes_sent
    }

    /// Returns the Lamport clock, which counts rounds as the longest chain of messages that ends here. A message
    /// carries its sender's clock plus one, and receiving takes the larger. Sending does not advance it.
    pub fn clock(&self) -> u64 {
        self.clock
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream").field("me", &self.me()).field("id", &self.id).finish_non_exhaustive()
    }
}
