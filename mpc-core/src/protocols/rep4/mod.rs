//! `rep4`: four parties.
//!
//! **Security model:** malicious with abort, honest majority. Against any one party, whatever it does, inputs stay
//! secret and a result is either right or withheld. Neither fairness nor guaranteed output is offered.
//!
//! **Sharing:** replicated, with three components of four at each party. A value is `x0 + x1 + x2 + x3`. Party `i`
//! holds every component but `x[i]`, and every key but key `i`.
//!
//! After Dalskov, Escudero and Keller, "Fantastic Four: Honest-Majority Four-Party Secure Computation With Malicious
//! Security" (USENIX Security 2021). Two parties can compute each message, so they send it jointly and the receiver
//! checks the one against the other (`joint`).
//!
//! Deviations:
//! - Each message is verified before anything uses it. The paper checks one hash of many messages later, and a cheater
//!   can learn inputs from that hash (Brüggemann and Schneider, ePrint 2026/234). Here an honest party has computed all
//!   that it sends from right values, so the cheater sees the beginning of an honest run and nothing else.
//! - An opening does not wait to hear that the others' checks passed. Its senders have verified all that they were
//!   sent, so it shows the right value, which the cheater would have seen in an honest run too.
//! - The analyst is sent two masked sums of components, each by two parties, and not every component three times.
//! - There is no search for the cheater, and no robust mode.
//! - Cross terms are summed before they are shared, and the square of a component joins a pair's cross terms.
//! - Owners, who are not parties, share the inputs: see [`InputCheck`](crate::input_check::InputCheck).

mod convert;
mod cost;
mod joint;
mod keys;
mod party;
mod permute;
mod reshare;
#[cfg(test)]
mod tests;

use orq_cost::{Keep, Route};

pub(crate) use cost::{Rep4Costs, charge_start};
use joint::{HALVES, JointSend, OPENINGS, constant_time_eq};
use party::SLOTS;
pub(crate) use party::{Rep4, SHARING};
pub(crate) use permute::outsider;
use reshare::zero_components;

use crate::bundle::{Bundle, xor};
use crate::column::Sign;
use crate::error::{Error, Result};
use crate::opening::Opened;
use crate::permutation::Permutation;
use crate::prg::Prg;
use crate::protocol::{COIN_TOSS_BYTES, OpeningPermit, Protocol, open_coins};
use crate::resharing::{Resharing, draw_factors, known_factors, permute_whole};
use crate::secret_seed::SecretSeed;
use crate::session::Session;
use crate::share::{Bits, Convert, Layout, Numbers, Product, Share};
use crate::site_keys::SiteKeys;

impl Protocol for Rep4 {
    fn layout(&self) -> Layout {
        SHARING.layout(self.me)
    }

    fn multiply(&mut self, products: &[Product]) -> Result<Vec<Share>> {
        self.session.count_products(products);
        self.multiply_uncounted(products)
    }

    fn convert(&mut self, items: &[Convert]) -> Result<Vec<Numbers>> {
        self.convert_batch(items)
    }

    /// Each half shares the bits of the sum of the two components that it has in common.
    fn arithmetic_to_bits(&mut self, numbers: &[&Numbers]) -> Result<Vec<Vec<Vec<Bits>>>> {
        let mut planes = Vec::new();
        for share in numbers {
            planes.extend(share.sum_components(self.common_slots()).to_planes(0, 1, 0));
        }
        let mut own = Bundle::of_planes(&Vec::from_iter(&planes), 0..1);
        let shape = own.shape();
        let mut sums = [zero_components(&shape), zero_components(&shape)];
        self.share_known(HALVES, |_| std::mem::take(&mut own), &mut sums)?;

        let mut results = Vec::with_capacity(numbers.len());
        for share in numbers {
            let summand = vec![Bits::zero(SLOTS, share.rows()); share.width() as usize];
            results.push(vec![summand; HALVES.len()]);
        }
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
        permute_whole(self, by, route, keep, planes, numbers)
    }

    fn resharing(&mut self) -> Option<&mut dyn Resharing> {
        Some(self)
    }

    fn shuffle(&mut self, rows: usize) -> Permutation {
        Permutation::new(rows, draw_factors(self, rows, |prg| prg.permutation(rows)))
    }

    fn identity(&mut self, rows: usize) -> Permutation {
        Permutation::identity(rows, &known_factors(self, rows))
    }

    fn secret_seed(&mut self) -> SecretSeed {
        SecretSeed::drawn_from(&mut self.prgs)
    }

    fn coin_toss(&mut self) -> Result<[u8; COIN_TOSS_BYTES]> {
        let random = Bits::build(SLOTS, 8 * COIN_TOSS_BYTES, |slot, words| self.prgs[slot].fill(words));
        open_coins(self, &random)
    }

    /// Both parties of a half send the sum of their common components, under a mask that the other half takes off.
    fn result_share(&mut self, planes: &[&Bits]) -> Vec<u8> {
        let mut half = Bundle::of_planes(planes, self.common_slots());
        half.mask(Sign::Plus, &mut self.common);
        self.session.count_result_share(&half.planes);
        half.planes
    }

    /// A party gets here only if all that it was sent has been verified, so it opens the right value or nothing.
    fn reveal(&mut self, _: OpeningPermit, planes: &[&Bits], numbers: &[&Numbers]) -> Result<Opened> {
        let mut value = Bundle::of(planes, numbers, 0..SLOTS);
        let shape = value.shape();
        let mut messages = vec![Vec::new(); OPENINGS.len()];
        for (send, message) in OPENINGS.iter().zip(&mut messages) {
            if send.from.contains(&self.me) {
                let slot = self.slot(send.to);
                *message = Bundle::of(planes, numbers, slot..slot + 1).message();
            }
        }
        let missing = shape.read(&self.send_jointly(&OPENINGS, shape.length(), messages)?[self.me]);
        value.add(Sign::Plus, &missing);
        drop(missing);
        Ok(value.into_opened(planes))
    }

    fn fork(&mut self, count: usize) -> Vec<Box<dyn Protocol>> {
        let mut children: Vec<Box<dyn Protocol>> = Vec::with_capacity(count);
        for session in self.session.fork(count) {
            let prgs = self.prgs.each_mut().map(Prg::child);
            let common = self.common.child();
            children.push(Box::new(Rep4 { me: self.me, session, prgs, common }));
        }
        children
    }

    fn site_keys(&mut self) -> Result<SiteKeys> {
        Ok(SiteKeys::drawn_from(self.prgs.iter_mut().chain([&mut self.common])))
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

/// Reconstructs a result at the analyst. Each half has an honest party, so equal copies are right.
pub(crate) fn reconstruct(shares: &[Vec<u8>], length: usize) -> Result<Vec<u8>> {
    let mut sum = vec![0; length];
    for &JointSend { from: [first, second], .. } in HALVES {
        if !constant_time_eq(&shares[first], &shares[second]) {
            return Err(Error::Cheating(format!("parties {first} and {second} sent different shares of the result")));
        }
        xor(&mut sum, &shares[first]);
    }
    Ok(sum)
}
