//! One of the three parties: its neighbours, its keys, and the messages that all operations use.

use std::ops::Deref;

use orq_net::Stream;
use zeroize::Zeroizing;

use crate::error::Result;
use crate::prg::{Prg, SEED_BYTES, fresh_seed, seed_from};
use crate::session::Session;
use crate::share::{Bits, Numbers, Sharing};
use crate::site_keys::SiteKeys;

/// Party `i` holds components `i` and `i + 1`.
pub(crate) const SHARING: Sharing = Sharing { parties: 3, offset: 0, slots: 2 };

/// The slot of the component and of the key that a party has in common with the previous party.
pub(super) const PREVIOUS: usize = 0;
/// The slot of the component and of the key that a party has in common with the next party.
pub(super) const NEXT: usize = 1;

pub(super) fn next(party: usize) -> usize {
    (party + 1) % 3
}

pub(super) fn previous(party: usize) -> usize {
    (party + 2) % 3
}

/// Chooses the party that deals for one item of a batch of conversions. The role is the heavier one, so it rotates.
pub(super) fn dealer_of(index: usize, rows: usize) -> usize {
    (index + rows) % 3
}

pub(crate) struct Rep3 {
    pub(super) me: usize,
    pub(super) session: Session,
    /// Each slot has a PRG. Both holders of its key draw from it in the same order.
    pub(super) prgs: [Prg; 2],
}

impl Rep3 {
    /// Agrees on keys in one round: each party draws one and sends it to the previous party.
    pub fn start(stream: Stream) -> Result<Rep3> {
        let me = stream.me();
        let mut session = Session::new(stream);
        let mine = fresh_seed();
        session.send(previous(me), mine.to_vec())?;
        let theirs = seed_from(&Zeroizing::new(session.receive(next(me), SEED_BYTES)?));
        Ok(Rep3 { me, session, prgs: [Prg::new(&mine, 0), Prg::new(&theirs, 0)] })
    }

    pub fn start_site(me: usize, session: Session, keys: &SiteKeys) -> Result<Rep3> {
        Ok(Rep3 { me, session, prgs: keys.prgs()? })
    }

    /// Returns the slot that this party has in common with another.
    pub(super) fn slot_with(&self, other: usize) -> usize {
        if other == next(self.me) { NEXT } else { PREVIOUS }
    }

    /// Sends to the previous party, and receives as much from the next.
    pub(super) fn pass_around(&mut self, message: Vec<u8>) -> Result<Vec<u8>> {
        let length = message.len();
        self.session.send(previous(self.me), message)?;
        self.session.receive(next(self.me), length)
    }

    /// Adds this party's component of a fresh boolean sharing of zero.
    pub(super) fn add_zero_sharing(&mut self, bytes: &mut [u8]) {
        for prg in &mut self.prgs {
            prg.xor_into(bytes);
        }
    }
}

/// Returns the length of a message with one component of each share.
pub(super) fn packed_length(planes: &[impl Deref<Target = Bits>], numbers: &[impl Deref<Target = Numbers>]) -> usize {
    let planes = planes.iter().map(|plane| plane.rows().div_ceil(8));
    planes.chain(numbers.iter().map(|share| share.packed_bytes())).sum()
}

/// Fills one slot of each share from such a message.
pub(super) fn read_all(planes: &mut [&mut Bits], numbers: &mut [&mut Numbers], slot: usize, mut message: &[u8]) {
    for plane in planes {
        plane.read(slot, &mut message);
    }
    for share in numbers {
        share.read(slot, &mut message);
    }
}
