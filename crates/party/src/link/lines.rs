//! The channels between agents and parties, as the stages of a query use them.

use orq_net::framed_length;
use orq_owner::Links;

use super::{Channel, Lane};
use crate::Error;

pub(crate) struct Lines<'a> {
    channels: &'a [Channel],
    outward: Lane,
    inward: Lane,
    pub sent: u64,
    pub received: u64,
    /// How often it has sent after receiving.
    pub turns: u64,
    has_heard: bool,
    /// Why a channel failed, with the kind and the origin that the stages' own errors lack.
    pub failure: Option<Error>,
}

impl<'a> Lines<'a> {
    pub(crate) fn new(channels: &'a [Channel], outward: Lane) -> Lines<'a> {
        let inward = if matches!(outward, Lane::Requests) { Lane::Replies } else { Lane::Requests };
        Lines { channels, outward, inward, sent: 0, received: 0, turns: 0, has_heard: false, failure: None }
    }

    fn noting<T>(&mut self, outcome: crate::Result<T>) -> orq_runtime::Result<T> {
        outcome.map_err(|error| self.failure.insert(error).clone())
    }
}

impl Links for Lines<'_> {
    fn send(&mut self, peer: usize, message: Vec<u8>) -> orq_runtime::Result<()> {
        self.turns += u64::from(std::mem::take(&mut self.has_heard));
        self.sent += framed_length(message.len());
        self.noting(self.channels[peer].send_bytes(self.outward, message))
    }

    fn receive(&mut self, peer: usize, length: usize) -> orq_runtime::Result<Vec<u8>> {
        self.has_heard = true;
        self.received += framed_length(length);
        self.noting(self.channels[peer].receive_exactly(self.inward, length))
    }
}
