//! `rep3`: three parties.
//!
//! **Security model:** semi-honest, honest majority. Inputs stay secret against any one party. Nothing detects a party
//! that deviates.
//!
//! **Sharing:** replicated, two out of three. A value is `x0 + x1 + x2`, and party `i` holds `x[i]` and `x[i + 1]`.
//!
//! After Araki, Furukawa, Lindell, Nof and Ohara, "High-Throughput Semi-Honest Secure Three-Party Computation with an
//! Honest Majority" (CCS 2016), in the form of Mohassel and Rindal's ABY3 (CCS 2018). Deviation: cross terms are summed
//! before they are reshared, so that any sum of products costs one element.

mod arithmetic_to_bits;
mod convert;
mod cost;
mod digits;
mod party;
mod permute;
mod reshare;
mod ripple;

use std::ops::Range;

use orq_cost::{Keep, Route};

pub(crate) use cost::{Rep3Costs, charge_start};
use party::{NEXT, PREVIOUS, packed_length, read_all};
pub(crate) use party::{Rep3, SHARING};
pub(crate) use permute::outsider;

use crate::bundle::Bundle;
use crate::error::Result;
use crate::opening::Opened;
use crate::permutation::Permutation;
use crate::prg::Prg;
use crate::protocol::{COIN_TOSS_BYTES, OpeningPermit, Protocol, open_coins};
use crate::resharing::{Resharing, draw_factors, known_factors, permute_whole};
use crate::secret_seed::SecretSeed;
use crate::session::Session;
use crate::share::operands::by_kind;
use crate::share::word::{Word, with_word};
use crate::share::{
    Bits, ComparisonPlanes, Convert, DigitPairs, Layout, Numbers, Product, Share, Terms, Values, local_products,
};
use crate::site_keys::SiteKeys;

impl Protocol for Rep3 {
    fn layout(&self) -> Layout {
        SHARING.layout(self.me)
    }

    /// Each party sums three of the nine terms, masks the sum with a sharing of zero, and sends it to the previous one.
    fn multiply(&mut self, products: &[Product]) -> Result<Vec<Share>> {
        self.session.count_products(products);
        let mut shares = local_products(products, 2, &[Terms::Both([PREVIOUS, NEXT])]);
        let (mut planes, mut numbers) = by_kind(&mut shares);

        // Planes are masked as one string, since a batch may have very many of a few rows.
        let mut message = Vec::with_capacity(packed_length(&planes, &numbers));
        for plane in &planes {
            message.extend_from_slice(plane.bytes(PREVIOUS));
        }
        self.add_zero_sharing(&mut message);
        let mut masked = &message[..];
        for plane in &mut planes {
            plane.read(PREVIOUS, &mut masked);
        }
        for share in &mut numbers {
            with_word!(share.width(), W => {
                self.prgs[PREVIOUS].mix(share.component_mut(PREVIOUS), W::plus);
                self.prgs[NEXT].mix(share.component_mut(PREVIOUS), W::minus);
            });
            share.write(PREVIOUS, &mut message);
        }

        let received = self.pass_around(message)?;
        read_all(&mut planes, &mut numbers, NEXT, &received);
        Ok(shares)
    }

    fn ripple(&mut self, keys: &ComparisonPlanes, bits: Range<usize>, answer: Bits) -> Result<Bits> {
        self.ripple_through(keys, bits, &answer)
    }

    fn less_by_digits(&mut self, pairs: DigitPairs, shallow: bool) -> Result<Bits> {
        self.compare_digits(pairs, shallow)
    }

    fn forks_freely(&self) -> bool {
        true
    }

    fn convert(&mut self, items: &[Convert]) -> Result<Vec<Numbers>> {
        self.convert_batch(items)
    }

    fn arithmetic_to_bits(&mut self, numbers: &[&Numbers]) -> Result<Vec<Vec<Vec<Bits>>>> {
        self.arithmetic_to_bits_batch(numbers)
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
        let random = Bits::build(2, 8 * COIN_TOSS_BYTES, |slot, words| self.prgs[slot].fill(words));
        open_coins(self, &random)
    }

    fn result_share(&mut self, planes: &[&Bits]) -> Vec<u8> {
        let mut message = Bundle::of_planes(planes, PREVIOUS..PREVIOUS + 1).planes;
        self.add_zero_sharing(&mut message);
        self.session.count_result_share(&message);
        message
    }

    /// The component that a party receives follows from the value and its own two, so it needs no mask.
    fn reveal(&mut self, _: OpeningPermit, planes: &[&Bits], numbers: &[&Numbers]) -> Result<Opened> {
        let mut message = Vec::with_capacity(packed_length(planes, numbers));
        for plane in planes {
            message.extend_from_slice(plane.bytes(NEXT));
        }
        for share in numbers {
            share.write(NEXT, &mut message);
        }
        let message = self.pass_around(message)?;

        let mut message = &message[..];
        let mut opened = Opened { planes: Vec::new(), numbers: Vec::new() };
        for plane in planes {
            let mut value = Bits::zero(1, plane.rows());
            value.read(0, &mut message);
            value.xor_assign(&plane.sum_components());
            opened.planes.push((plane.rows(), value.into_words()));
        }
        for share in numbers {
            let mut missing = Numbers::zero(1, share.rows(), share.width());
            missing.read(0, &mut message);
            opened.numbers.push(Values(missing.add(&share.sum_components(0..2))));
        }
        Ok(opened)
    }

    fn fork(&mut self, count: usize) -> Vec<Box<dyn Protocol>> {
        let mut children: Vec<Box<dyn Protocol>> = Vec::with_capacity(count);
        for session in self.session.fork(count) {
            let prgs = self.prgs.each_mut().map(Prg::child);
            children.push(Box::new(Rep3 { me: self.me, session, prgs }));
        }
        children
    }

    fn site_keys(&mut self) -> Result<SiteKeys> {
        Ok(SiteKeys::drawn_from(&mut self.prgs))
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
