//! Joint message passing, the paper's JMP: two parties send a message together, so that neither can change it.
//!
//! This is where cheating is detected. One sender transmits the bytes and the other a *voucher* for them, which is
//! their hash, or the bytes themselves if they are no longer than a hash.
//!
//! Deviations: each of the two carries half of the message and vouches for the other half, which balances the traffic.
//! The receiver checks at once. What one party carries and vouches for in a round goes in one message to each receiver.

use std::ops::Range;

use super::party::{PARTIES, Rep4};
use crate::error::{Error, Result};

const HASH_BYTES: usize = blake3::OUT_LEN;

/// The two senders and the receiver of one message.
#[derive(Clone, Copy)]
pub(super) struct JointSend {
    pub from: [usize; 2],
    pub to: usize,
}

/// Each pair of parties, with the party to which it sends when it shares a value.
pub(super) const PAIRS: [JointSend; 6] = [
    JointSend { from: [0, 1], to: 2 },
    JointSend { from: [2, 3], to: 0 },
    JointSend { from: [1, 2], to: 3 },
    JointSend { from: [3, 0], to: 1 },
    JointSend { from: [0, 2], to: 1 },
    JointSend { from: [1, 3], to: 2 },
];

/// Two pairs that know all components between them.
pub(super) const HALVES: &[JointSend] = PAIRS.split_at(2).0;
/// The pairs with one party from each half.
pub(super) const CROSSING: &[JointSend] = PAIRS.split_at(2).1;

/// In an opening, each party is sent the component that it lacks.
pub(super) const OPENINGS: [JointSend; PARTIES] = [
    JointSend { from: [1, 2], to: 0 },
    JointSend { from: [2, 3], to: 1 },
    JointSend { from: [3, 0], to: 2 },
    JointSend { from: [0, 1], to: 3 },
];

impl JointSend {
    /// Returns the other sender, if `party` is one.
    pub fn partner(self, party: usize) -> Option<usize> {
        self.from.contains(&party).then(|| self.from[0] + self.from[1] - party)
    }

    /// Returns the party that neither sends nor receives.
    pub fn fourth(self) -> usize {
        (0..PARTIES).sum::<usize>() - self.from[0] - self.from[1] - self.to
    }
}

/// The bytes of one message that one of its senders carries, and those for which it vouches.
struct SenderRole {
    /// The message's place in its round.
    index: usize,
    carried: Range<usize>,
    vouched: Range<usize>,
}

/// A round of joint messages, which all have one length.
#[derive(Clone, Copy)]
pub(super) struct JointRound<'a> {
    pub sends: &'a [JointSend],
    pub length: usize,
}

impl JointRound<'_> {
    /// Lists the roles of party `from` in the messages for party `to`.
    fn roles(self, from: usize, to: usize) -> impl Iterator<Item = SenderRole> {
        let halves = [0..self.length / 2, self.length / 2..self.length];
        self.sends.iter().enumerate().filter_map(move |(index, send)| {
            if send.to != to {
                return None;
            }
            let half = send.from.iter().position(|&party| party == from)?;
            Some(SenderRole { index, carried: halves[half].clone(), vouched: halves[1 - half].clone() })
        })
    }

    /// Returns the length of all that one party sends another.
    pub fn bytes(self, from: usize, to: usize) -> usize {
        let mut carried = 0;
        let mut vouched = 0;
        for role in self.roles(from, to) {
            carried += role.carried.len();
            vouched += role.vouched.len();
        }
        carried + vouched.min(HASH_BYTES)
    }

    fn voucher(self, from: usize, to: usize, messages: &[Vec<u8>]) -> Vec<u8> {
        let parts = Vec::from_iter(self.roles(from, to).map(|role| &messages[role.index][role.vouched]));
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
pub(super) fn constant_time_eq(first: &[u8], second: &[u8]) -> bool {
    first.iter().zip(second).fold(0, |differences, (x, y)| differences | (x ^ y)) == 0
}

impl Rep4 {
    /// Runs one round. `messages` and the result both have an entry for each of `sends`. In `messages`, those that this
    /// party sends are filled. In the result, those that it receives are filled, and they have been verified.
    pub(super) fn send_jointly(
        &mut self,
        sends: &[JointSend],
        length: usize,
        messages: Vec<Vec<u8>>,
    ) -> Result<Vec<Vec<u8>>> {
        let me = self.me;
        let round = JointRound { sends, length };
        let others = (1..PARTIES).map(|step| (me + step) % PARTIES);
        for to in others.clone() {
            let mut message = Vec::with_capacity(round.bytes(me, to));
            for role in round.roles(me, to) {
                message.extend_from_slice(&messages[role.index][role.carried]);
            }
            message.extend(round.voucher(me, to, &messages));
            self.session.send(to, message).map_err(Error::into_cheating)?;
        }
        drop(messages);

        let mut received = Vec::from_iter(sends.iter().map(|send| vec![0; if send.to == me { length } else { 0 }]));
        let mut vouchers = Vec::new();
        for from in others {
            let message = self.session.receive(from, round.bytes(from, me)).map_err(Error::into_cheating)?;
            let mut rest = &message[..];
            for role in round.roles(from, me) {
                let (carried, after) = rest.split_at(role.carried.len());
                received[role.index][role.carried].copy_from_slice(carried);
                rest = after;
            }
            vouchers.push((from, rest.to_vec()));
        }

        for (from, voucher) in vouchers {
            if !constant_time_eq(&voucher, &round.voucher(from, me, &received)) {
                return Err(Error::Cheating(format!("party {from} and another sent party {me} different values")));
            }
        }
        Ok(received)
    }
}
