//! Replicated shares among four parties, secret and right against one that cheats. A cheat ends in an abort.
//!
//! After Dalskov, Escudero and Keller, "Fantastic Four: Honest-Majority Four-Party Secure Computation With Malicious
//! Security" (USENIX Security 2021). A value is `x0 + x1 + x2 + x3`. Party `i` holds every component but `x[i]`, and
//! every key but key `i`. So two parties can compute each message, and one vouches for the other (`relay`).
//!
//! Deviations:
//! - Each message is verified before anything uses it. The paper checks one hash of many messages later, and a cheater
//!   can learn inputs from that hash (Brüggemann and Schneider, ePrint 2026/234). Here a correct party has computed all
//!   that it sends from right values, so the cheater sees the beginning of a correct run and nothing else.
//! - An opening does not wait to hear that the others' checks passed. Its senders have verified all that they were
//!   sent, so it shows the right value, which the cheater would have seen in a correct run too.
//! - The analyst is sent two masked sums of components, each by two parties, and not every component three times.
//! - There is no search for the cheater, and no robust mode.
//! - Cross terms are summed before they are shared, and the square of a component joins a pair's cross terms.
//! - Owners, who are not parties, share the inputs: see [`InputCheck`](crate::input_check::InputCheck).

mod convert;
mod cost;
mod keys;
mod permute;
mod relay;
#[cfg(test)]
mod tests;

use std::ops::Range;

use orq_cost::{Keep, Route};

pub(crate) use cost::{Rep4Costs, charge_start};
use relay::Relay;

use crate::bundle::{Bundle, Sign, by_kind, xor};
use crate::error::{Error, Result};
use crate::permutation::Permutation;
use crate::prg::Prg;
use crate::protocol::{Convert, Opened, Product, Protocol, Reason, Share};
use crate::protocol::{TOSS_BYTES, toss_by_opening};
use crate::scheme::Scheme;
use crate::session::Session;
use crate::share::{Bits, Layout, Numbers};
use crate::share::{Terms, cross_terms};

const PARTIES: usize = 4;
const SLOTS: usize = 3;

/// Each pair of parties, with the party to which it sends when it shares a value.
const PAIRS: [Relay; 6] = [
    Relay { from: [0, 1], to: 2 },
    Relay { from: [2, 3], to: 0 },
    Relay { from: [1, 2], to: 3 },
    Relay { from: [3, 0], to: 1 },
    Relay { from: [0, 2], to: 1 },
    Relay { from: [1, 3], to: 2 },
];

/// Two pairs that know all components between them.
const HALVES: &[Relay] = PAIRS.split_at(2).0;
/// The pairs with one party from each half.
const CROSSING: &[Relay] = PAIRS.split_at(2).1;

/// Each party is sent the component that it lacks.
const OPENINGS: [Relay; PARTIES] = [
    Relay { from: [1, 2], to: 0 },
    Relay { from: [2, 3], to: 1 },
    Relay { from: [3, 0], to: 2 },
    Relay { from: [0, 1], to: 3 },
];

/// By the partner's slot, a pair's part of a product: the terms of the other two components, which both of them hold.
const TERMS: [Terms; SLOTS] = [Terms::Both([1, 2]), Terms::Cross([0, 2]), Terms::Both([0, 1])];

pub(crate) struct Rep4 {
    me: usize,
    session: Session,
    /// By slot. The three holders of a key draw from it in the same order.
    prgs: [Prg; SLOTS],
    /// Under a key of all four, which hides only from the analyst.
    common: Prg,
}

impl Rep4 {
    /// The slot of the component and of the key that another party lacks.
    fn slot(&self, other: usize) -> usize {
        debug_assert_ne!(other, self.me);
        (other + SLOTS - self.me) % PARTIES
    }

    /// The components that this party's half holds in common: those of the other half.
    fn common_slots(&self) -> Range<usize> {
        if self.me.is_multiple_of(2) { 1..3 } else { 0..2 }
    }

    /// The paper's INP, for several pairs in one round. Each shares a value that both its parties know, and that
    /// `known` gives by the partner's slot. The sharings are added to `sums`: all to one, or each to its own.
    fn share_known(
        &mut self,
        pairs: &[Relay],
        mut known: impl FnMut(usize) -> Bundle,
        sums: &mut [[Bundle; SLOTS]],
    ) -> Result<()> {
        let me = self.me;
        let outline = sums[0][0].outline();
        let mut messages = vec![Vec::new(); pairs.len()];
        for (index, pair) in pairs.iter().enumerate().filter(|(_, pair)| pair.to != me) {
            // The component that the receiver lacks is drawn, and it is sent the one that the fourth party lacks.
            let sum = &mut sums[index % sums.len()];
            let drawn = self.slot(pair.to);
            let Some(partner) = pair.partner(me) else {
                sum[drawn].mask(Sign::Plus, &mut self.prgs[drawn]);
                continue;
            };
            let mut rest = known(self.slot(partner));
            let mask = outline.random(&mut self.prgs[drawn]);
            rest.add(Sign::Minus, &mask);
            sum[drawn].add(Sign::Plus, &mask);
            sum[self.slot(pair.fourth())].add(Sign::Plus, &rest);
            messages[index] = rest.message();
        }
        let received = self.relay(pairs, outline.length(), messages)?;
        for (index, (pair, message)) in pairs.iter().zip(received).enumerate().filter(|(_, (pair, _))| pair.to == me) {
            sums[index % sums.len()][self.slot(pair.fourth())].add(Sign::Plus, &outline.read(&message));
        }
        Ok(())
    }

    /// Replaces what `pairs` know, which is in the partners' slots, by shares of its sum.
    fn reshare(&mut self, pairs: &[Relay], planes: &mut [&mut Bits], numbers: &mut [&mut Numbers]) -> Result<()> {
        let outline = Bundle::outline_of(planes, numbers);
        let mut sums = [[(); SLOTS].map(|()| outline.zero())];
        self.share_known(pairs, |slot| Bundle::of(planes, numbers, slot..slot + 1), &mut sums)?;
        for (slot, sum) in sums[0].iter().enumerate() {
            sum.store(planes, numbers, slot);
        }
        Ok(())
    }

    /// Counts no gate, so that conversions can use it.
    fn products(&mut self, products: &[Product]) -> Result<Vec<Share>> {
        let mut shares = cross_terms(products, SLOTS, &TERMS);
        let (mut planes, mut numbers) = by_kind(&mut shares);
        self.reshare(&PAIRS, &mut planes, &mut numbers)?;
        Ok(shares)
    }
}

impl Protocol for Rep4 {
    fn layout(&self) -> Layout {
        Scheme::Rep4.layout(self.me)
    }

    fn multiply(&mut self, products: &[Product]) -> Result<Vec<Share>> {
        for product in products.iter() {
            self.session.count_gate(product.gate());
        }
        self.products(products)
    }

    fn convert(&mut self, items: &[Convert]) -> Result<Vec<Numbers>> {
        self.convert_batch(items)
    }

    /// Each half shares the bits of the sum of the two components that it has in common.
    fn arithmetic_to_bits(&mut self, numbers: &[&Numbers]) -> Result<Vec<Vec<Vec<Bits>>>> {
        let own = Vec::from_iter(numbers.iter().flat_map(|it| it.folded(self.common_slots()).to_planes(0, 1, 0)));
        let mut own = Bundle::of(&Vec::from_iter(&own), &[] as &[&Numbers], 0..1);
        let outline = own.outline();
        let mut sums = [(); 2].map(|()| [(); SLOTS].map(|()| outline.zero()));
        self.share_known(HALVES, |_| std::mem::take(&mut own), &mut sums)?;

        let zeros = |it: &&Numbers| vec![vec![Bits::zero(SLOTS, it.rows()); it.width() as usize]; HALVES.len()];
        let mut results = Vec::from_iter(numbers.iter().map(zeros));
        for (half, sum) in sums.iter().enumerate() {
            let mut planes = Vec::from_iter(results.iter_mut().flat_map(|summands| &mut summands[half]));
            for (slot, component) in sum.iter().enumerate() {
                component.store(&mut planes, &mut [], slot);
            }
        }
        Ok(results)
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
        let random = Bits::build(SLOTS, 8 * TOSS_BYTES, |slot, words| self.prgs[slot].fill(words));
        toss_by_opening(self, &random)
    }

    /// Both parties of a half send the sum of their common components, under a mask that the other half takes off.
    fn result_share(&mut self, planes: &[&Bits]) -> Vec<u8> {
        let mut half = Bundle::of(planes, &[] as &[&Numbers], self.common_slots());
        half.mask(Sign::Plus, &mut self.common);
        self.session.hand_over(half.planes)
    }

    /// A party gets here only if all that it was sent has been verified, so it opens the right value or nothing.
    fn open(&mut self, reason: Reason, planes: &[&Bits], numbers: &[&Numbers]) -> Result<Opened> {
        let mut value = Bundle::of(planes, numbers, 0..SLOTS);
        let message = |relay: &Relay| {
            let slot = relay.partner(self.me).map(|_| self.slot(relay.to));
            slot.map_or(Vec::new(), |slot| Bundle::of(planes, numbers, slot..slot + 1).message())
        };
        let outline = value.outline();
        let messages = OPENINGS.iter().map(message).collect();
        value.add(Sign::Plus, &outline.read(&self.relay(&OPENINGS, outline.length(), messages)?[self.me]));
        Ok(self.session.report(reason, value.into_opened(planes)))
    }

    fn fork(&mut self, count: usize) -> Vec<Box<dyn Protocol>> {
        let child = |session| {
            let prgs = self.prgs.each_mut().map(Prg::child);
            let common = self.common.child();
            Box::new(Rep4 { me: self.me, session, prgs, common }) as Box<dyn Protocol>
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

/// The analyst's side of a delivery. A correct party is in each half, so equal copies are right.
pub(crate) fn reconstruct(shares: &[Vec<u8>], length: usize) -> Result<Vec<u8>> {
    let mut sum = vec![0; length];
    for &Relay { from: [first, second], .. } in HALVES {
        if !relay::same(&shares[first], &shares[second]) {
            return Err(Error::Cheating(format!("parties {first} and {second} sent different shares of the result")));
        }
        xor(&mut sum, &shares[first]);
    }
    Ok(sum)
}
