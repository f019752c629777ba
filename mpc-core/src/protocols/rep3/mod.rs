//! Replicated shares among three parties, secret against one that follows the protocol.
//!
//! After Araki, Furukawa, Lindell, Nof and Ohara, "High-Throughput Semi-Honest Secure Three-Party Computation with an
//! Honest Majority" (CCS 2016), in the form of Mohassel and Rindal's ABY3 (CCS 2018). A value is `x0 + x1 + x2`, and
//! party `i` holds `x[i]` and `x[i + 1]`. Deviation: cross terms are summed before they are reshared, so that any sum
//! of products costs one element.

mod arithmetic_to_bits;
mod convert;
mod cost;
mod pair;
mod permute;
mod ripple;

use std::ops::{Deref, Range};

use orq_cost::{Keep, Route};
use orq_net::Stream;

pub(crate) use cost::{Rep3Costs, charge_start};

use crate::bundle::by_kind;
use crate::error::Result;
use crate::permutation::Permutation;
use crate::prg::{Prg, SEED_BYTES, fresh_seed, seed_from};
use crate::protocol::{Convert, Opened, Product, Protocol, Reason, Share};
use crate::protocol::{TOSS_BYTES, toss_by_opening};
use crate::scheme::Scheme;
use crate::session::Session;
use crate::share::word::{Word, with_word};
use crate::share::{Bits, Layout, Numbers, Values};
use crate::share::{Places, Terms, cross_terms};

/// The slot of the component and of the key that a party has in common with the previous party.
const PREVIOUS: usize = 0;
/// Likewise for the next party.
const NEXT: usize = 1;

fn next(party: usize) -> usize {
    (party + 1) % 3
}

fn previous(party: usize) -> usize {
    (party + 2) % 3
}

pub(crate) struct Rep3 {
    me: usize,
    session: Session,
    /// By slot. Both holders of a key draw from it in the same order.
    prgs: [Prg; 2],
}

impl Rep3 {
    pub fn start(stream: Stream) -> Result<Rep3> {
        let me = stream.me();
        let mut session = Session::new(stream);
        let mine = fresh_seed();
        session.send(previous(me), mine.to_vec())?;
        let theirs = seed_from(&zeroize::Zeroizing::new(session.receive(next(me), SEED_BYTES)?));
        Ok(Rep3 { me, session, prgs: [Prg::new(&mine, 0), Prg::new(&theirs, 0)] })
    }

    /// The slot that this party has in common with another.
    fn slot_with(&self, other: usize) -> usize {
        if other == next(self.me) { NEXT } else { PREVIOUS }
    }

    /// Sends to the previous party, and receives as much from the next.
    fn pass_around(&mut self, message: Vec<u8>) -> Result<Vec<u8>> {
        let length = message.len();
        self.session.send(previous(self.me), message)?;
        self.session.receive(next(self.me), length)
    }

    /// Adds this party's part of a fresh boolean sharing of zero.
    fn mask(&mut self, bytes: &mut [u8]) {
        for prg in self.prgs.iter_mut() {
            prg.xor_into(bytes);
        }
    }
}

impl Protocol for Rep3 {
    fn layout(&self) -> Layout {
        Scheme::Rep3.layout(self.me)
    }

    fn multiply(&mut self, products: &[Product]) -> Result<Vec<Share>> {
        for product in products.iter() {
            self.session.count_gate(product.gate());
        }
        let mut shares = cross_terms(products, 2, &[Terms::Both([PREVIOUS, NEXT])]);
        let (mut planes, mut numbers) = by_kind(&mut shares);

        // Planes are masked as one string, since a batch may have very many of a few rows.
        let mut message = Vec::with_capacity(packed_length(&planes, &numbers));
        for plane in planes.iter() {
            message.extend_from_slice(plane.bytes(PREVIOUS));
        }
        self.mask(&mut message);
        let mut masked = &message[..];
        for plane in planes.iter_mut() {
            plane.read(PREVIOUS, &mut masked);
        }
        for share in &mut numbers {
            with_word!(share.width(), W => {
                self.prgs[PREVIOUS].mix(share.component_mut(PREVIOUS), W::plus);
                self.prgs[NEXT].mix(share.component_mut(PREVIOUS), W::minus);
            });
            share.write(PREVIOUS, &mut message);
        }

        read_all(&mut planes, &mut numbers, NEXT, &self.pass_around(message)?);
        Ok(shares)
    }

    fn ripple(&mut self, places: &Places, bits: Range<usize>, answer: Bits) -> Result<Bits> {
        self.ripple_through(places, bits, &answer)
    }

    fn forks_freely(&self) -> bool {
        true
    }

    fn convert(&mut self, items: &[Convert]) -> Result<Vec<Numbers>> {
        self.convert_batch(items)
    }

    fn arithmetic_to_bits(&mut self, numbers: &[&Numbers]) -> Result<Vec<Vec<Vec<Bits>>>> {
        self.decompose_batch(numbers)
    }

    fn permute(
        &mut self,
        by: &Permutation,
        route: Route,
        keep: Keep,
        planes: &[&Bits],
        numbers: &[&Numbers],
    ) -> Result<(Vec<Bits>, Vec<Numbers>)> {
        self.travel(by, route, keep, planes, numbers)
    }

    fn shuffle(&mut self, rows: usize) -> Permutation {
        let factors = self.factor_slots(rows).map(|slot| slot.map(|slot| self.prgs[slot].order(rows)));
        Permutation::new(rows, factors.into())
    }

    fn identity(&self, rows: usize) -> Permutation {
        Permutation::identity(rows, &self.factor_slots(rows).map(|slot| slot.is_some()))
    }

    fn coin_toss(&mut self) -> Result<[u8; 32]> {
        let random = Bits::build(2, 8 * TOSS_BYTES, |slot, words| self.prgs[slot].fill(words));
        toss_by_opening(self, &random)
    }

    fn result_share(&mut self, planes: &[&Bits]) -> Vec<u8> {
        let mut message = Vec::from_iter(planes.iter().map(|plane| plane.bytes(PREVIOUS))).concat();
        self.mask(&mut message);
        self.session.hand_over(message)
    }

    /// The component that a party receives follows from the value and its own two, so it needs no mask.
    fn open(&mut self, reason: Reason, planes: &[&Bits], numbers: &[&Numbers]) -> Result<Opened> {
        let mut message = Vec::with_capacity(packed_length(planes, numbers));
        for plane in planes.iter() {
            message.extend_from_slice(plane.bytes(NEXT));
        }
        for numbers in numbers.iter() {
            numbers.write(NEXT, &mut message);
        }
        let message = self.pass_around(message)?;

        let mut message = &message[..];
        let mut opened = Opened { planes: Vec::new(), numbers: Vec::new() };
        for plane in planes {
            let mut value = Bits::zero(1, plane.rows());
            value.read(0, &mut message);
            value.xor_assign(&plane.folded());
            opened.planes.push((plane.rows(), value.into_words()));
        }
        for share in numbers {
            let mut missing = Numbers::zero(1, share.rows(), share.width());
            missing.read(0, &mut message);
            opened.numbers.push(Values(missing.add(&share.folded(0..2))));
        }
        Ok(self.session.report(reason, opened))
    }

    fn fork(&mut self, count: usize) -> Vec<Box<dyn Protocol>> {
        let child = |session| {
            let prgs = self.prgs.each_mut().map(Prg::child);
            Box::new(Rep3 { me: self.me, session, prgs }) as Box<dyn Protocol>
        };
        self.session.fork(count).into_iter().map(child).collect()
    }

    fn session(&self) -> &Session {
        &self.session
    }

    fn session_mut(&mut self) -> &mut Session {
        &mut self.session
    }

    fn into_session(self: Box<Self>) -> Session {
        self.session
    }
}

/// The length of a message with one component of each share.
fn packed_length(planes: &[impl Deref<Target = Bits>], numbers: &[impl Deref<Target = Numbers>]) -> usize {
    let planes = planes.iter().map(|plane| plane.rows().div_ceil(8));
    planes.chain(numbers.iter().map(|numbers| numbers.packed_bytes())).sum()
}

/// Fills one slot of each share from such a message.
fn read_all(planes: &mut [&mut Bits], numbers: &mut [&mut Numbers], slot: usize, mut message: &[u8]) {
    for plane in planes.iter_mut() {
        plane.read(slot, &mut message);
    }
    for numbers in numbers.iter_mut() {
        numbers.read(slot, &mut message);
    }
}
