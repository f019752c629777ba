//! The channels between agents and parties, as the stages of a query use them.

use crate::owner::Links;

use orq_error::Result;

use super::channel::{Channel, Lane};

pub struct Lines<'a> {
    channels: &'a [Channel],
    outward: Lane,
    inward: Lane,
}

impl<'a> Lines<'a> {
    pub fn new(channels: &'a [Channel], outward: Lane) -> Lines<'a> {
        let inward = if matches!(outward, Lane::Requests) { Lane::Replies } else { Lane::Requests };
        Lines { channels, outward, inward }
    }
}

impl Links for Lines<'_> {
    fn send(&mut self, peer: usize, message: Vec<u8>) -> Result {
        self.channels[peer].send_bytes(self.outward, message)
    }

    fn receive(&mut self, peer: usize, length: usize) -> Result<Vec<u8>> {
        self.channels[peer].receive_exactly(self.inward, length)
    }
}
