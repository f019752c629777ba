//! The channels between agents and parties, as the stages of a query use them.

use orq_error::Result;

use super::channel::{Channel, Lane};
use crate::owner::Links;

pub struct AgentLinks<'a> {
    channels: &'a [Channel],
    outward: Lane,
    inward: Lane,
}

impl<'a> AgentLinks<'a> {
    /// A party has a channel to each agent, and is the end that answered.
    pub fn at_party(channels: &'a [Channel]) -> AgentLinks<'a> {
        AgentLinks { channels, outward: Lane::Replies, inward: Lane::Requests }
    }

    /// An agent has a channel to each party, and is the end that called.
    pub(crate) fn at_agent(channels: &'a [Channel]) -> AgentLinks<'a> {
        AgentLinks { channels, outward: Lane::Requests, inward: Lane::Replies }
    }
}

impl Links for AgentLinks<'_> {
    fn send(&mut self, peer: usize, message: Vec<u8>) -> Result {
        self.channels[peer].send_bytes(self.outward, message)
    }

    fn receive(&mut self, peer: usize, length: usize) -> Result<Vec<u8>> {
        self.channels[peer].receive_exactly(self.inward, length)
    }
}
