//! Messages that two parties send together, so that neither can change them: the paper's joint message passing.
//!
//! Deviations: each of the two carries half of the message and vouches for the other half, which balances the traffic.
//! The receiver checks at once. What one party carries and vouches for in a round goes in one message to each receiver.

use std::ops::Range;

use super::{PARTIES, Rep4};
use crate::error::{Error, Result};

/// A party vouches with a hash, or with the bytes themselves if they are no more.
const HASH_BYTES: usize = blake3::OUT_LEN;

#[derive(Clone, Copy)]
pub(super) struct Relay {
    pub from: [usize; 2],
    pub to: usize,
}

impl Relay {
    /// The other sender, if `party` is one.
    pub fn partner(self, party: usize) -> Option<usize> {
        self.from.contains(&party).then(|| self.from[0] + self.from[1] - party)
    }

    /// The party that neither sends nor receives.
    pub fn fourth(self) -> usize {
        (0..PARTIES).sum::<usize>() - self.from[0] - self.from[1] - self.to
    }
}

/// What one party has to do with one relay.
struct Duty {
    relay: usize,
    carried: Range<usize>,
    vouched: Range<usize>,
}

/// A round of relays, whose messages all have one length.
#[derive(Clone, Copy)]
pub(super) struct Round<'a> {
    pub relays: &'a [Relay],
    pub length: usize,
}

impl Round<'_> {
    fn duties(self, from: usize, to: usize) -> impl Iterator<Item = Duty> {
        let halves = [0..self.length / 2, self.length / 2..self.length];
        self.relays.iter().enumerate().filter(move |(_, it)| it.to == to).filter_map(move |(relay, it)| {
            let place = it.from.iter().position(|&party| party == from)?;
            Some(Duty { relay, carried: halves[place].clone(), vouched: halves[1 - place].clone() })
        })
    }

    fn voucher_bytes(self, from: usize, to: usize) -> usize {
        self.duties(from, to).map(|duty| duty.vouched.len()).sum::<usize>().min(HASH_BYTES)
    }

    /// The length of the message from one party to another.
    pub fn bytes(self, from: usize, to: usize) -> usize {
        self.duties(from, to).map(|duty| duty.carried.len()).sum::<usize>() + self.voucher_bytes(from, to)
    }

    fn voucher(self, from: usize, to: usize, messages: &[Vec<u8>]) -> Vec<u8> {
        let parts = Vec::from_iter(self.duties(from, to).map(|duty| &messages[duty.relay][duty.vouched]));
        if parts.iter().map(|part| part.len()).sum::<usize>() <= HASH_BYTES {
            return parts.concat();
        }
        let mut hasher = blake3::Hasher::new();
        for part in parts {
            hasher.update(part);
        }
        hasher.finalize().as_bytes().to_vec()
    }
}

/// Compares strings of one length in a time that does not tell where they differ.
pub(super) fn same(first: &[u8], second: &[u8]) -> bool {
    first.iter().zip(second).fold(0, |differences, (x, y)| differences | (x ^ y)) == 0
}

impl Rep4 {
    /// `messages` has one for each relay that this party sends. The result has one for each that it receives, verified.
    pub(super) fn relay(&mut self, relays: &[Relay], length: usize, messages: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>> {
        let me = self.me;
        let round = Round { relays, length };
        let others = (1..PARTIES).map(|step| (me + step) % PARTIES);
        for to in others.clone() {
            let mut message = Vec::with_capacity(round.bytes(me, to));
            for duty in round.duties(me, to) {
                message.extend_from_slice(&messages[duty.relay][duty.carried]);
            }
            message.extend(round.voucher(me, to, &messages));
            self.session.send(to, message).map_err(Error::blamed)?;
        }
        drop(messages);

        let mut received = Vec::from_iter(relays.iter().map(|relay| vec![0; if relay.to == me { length } else { 0 }]));
        let mut vouchers = Vec::new();
        for from in others {
            let message = self.session.receive(from, round.bytes(from, me)).map_err(Error::blamed)?;
            let mut rest = &message[..];
            for Duty { relay, carried, .. } in round.duties(from, me) {
                let part;
                (part, rest) = rest.split_at(carried.len());
                received[relay][carried].copy_from_slice(part);
            }
            vouchers.push((from, rest.to_vec()));
        }
        match vouchers.iter().find(|(from, voucher)| !same(voucher, &round.voucher(*from, me, &received))) {
            Some((from, _)) => {
                Err(Error::Cheating(format!("party {from} and another sent party {me} different values")))
            }
            None => Ok(received),
        }
    }
}
