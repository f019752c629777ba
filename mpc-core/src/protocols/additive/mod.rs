//! The online phase of `two` and `dealer`.
//!
//! **Security model:** semi-honest, dishonest majority. Inputs stay secret against any coalition of all parties but
//! one. Nothing detects a party that deviates.
//!
//! **Sharing:** additive. A value is the sum of one component for each party, as in Goldreich, Micali and Wigderson
//! (STOC 1987).
//!
//! What is not linear needs correlated randomness, which a [`CorrelationSource`] supplies: a dealer, or oblivious
//! transfer between two parties. No correlation is used twice, and a sum of products costs as much as its terms.

mod arithmetic;
mod boolean;
mod cost;
mod peers;
mod source;

use orq_cost::{Keep, Route};

pub(crate) use arithmetic::{ArithmeticOp, ArithmeticShape};
pub(crate) use cost::{AdditiveCosts, CorrelationCosts, charge_keys, charge_reveal};
pub(crate) use peers::Peers;
pub(crate) use source::{CorrelationSource, Triples};

use crate::bundle::Bundle;
use crate::column::Column;
use crate::error::Result;
use crate::opening::Opened;
use crate::permutation::Permutation;
use crate::prg::fresh_seed;
use crate::protocol::{COIN_TOSS_BYTES, OpeningPermit, Protocol};
use crate::secret_seed::SecretSeed;
use crate::session::Session;
use crate::share::{Bits, Convert, Layout, Numbers, Product, Share, Sharing};

/// One party of a protocol on additive shares.
pub(crate) struct Additive<S> {
    pub peers: Peers,
    pub source: S,
}

impl<S: CorrelationSource> Additive<S> {
    fn arithmetic(&mut self, items: &[ArithmeticOp]) -> Result<Vec<Numbers>> {
        if items.iter().all(|item| item.shape().rows == 0) {
            return Ok(items.iter().map(|item| Numbers::zero(1, 0, item.shape().width)).collect());
        }
        self.source.arithmetic(&mut self.peers, items)
    }

    /// Each party's component is a summand, of which the others hold zeros. Whatever sends it later masks it.
    fn summands(&self, share: &Numbers) -> Vec<Vec<Bits>> {
        let mut summands = Vec::with_capacity(self.peers.parties);
        for party in 0..self.peers.parties {
            if party == self.peers.me {
                summands.push(share.to_planes(0, 1, 0));
            } else {
                summands.push(vec![Bits::zero(1, share.rows()); share.width() as usize]);
            }
        }
        summands
    }
}

impl<S: CorrelationSource> Protocol for Additive<S> {
    fn layout(&self) -> Layout {
        Sharing::additive(self.peers.parties).layout(self.peers.me)
    }

    fn multiply(&mut self, products: &[Product]) -> Result<Vec<Share>> {
        self.peers.session.count_products(products);
        let mut planes = boolean::multiply(&mut self.source, &mut self.peers, products)?.into_iter();
        let multiplications = Vec::from_iter(products.iter().flat_map(ArithmeticOp::of_product));
        let mut terms = self.arithmetic(&multiplications)?.into_iter();

        let mut shares = Vec::with_capacity(products.len());
        for product in products {
            let term_count = ArithmeticOp::of_product(product).len();
            let sum = terms.by_ref().take(term_count).reduce(|sum, term| sum.add(&term));
            shares.push(match sum {
                Some(sum) if matches!(product, Product::Dot(..)) => Share::Numbers(sum.total()),
                Some(sum) => Share::Numbers(sum),
                None => Share::Bits(planes.next().expect("each boolean product has a result")),
            });
        }
        Ok(shares)
    }

    fn convert(&mut self, items: &[Convert]) -> Result<Vec<Numbers>> {
        self.peers.session.count_conversions(items);
        let mut results = self.arithmetic(&Vec::from_iter(items.iter().map(ArithmeticOp::of_conversion)))?;
        for (result, item) in results.iter_mut().zip(items) {
            if matches!(item, Convert::SelectTotal(..) | Convert::Count { .. }) {
                *result = result.total();
            }
        }
        Ok(results)
    }

    fn arithmetic_to_bits(&mut self, numbers: &[&Numbers]) -> Result<Vec<Vec<Vec<Bits>>>> {
        Ok(numbers.iter().map(|share| self.summands(share)).collect())
    }

    fn permute(
        &mut self,
        by: &Permutation,
        route: Route,
        keep: Keep,
        planes: &[&Bits],
        numbers: &[&Numbers],
    ) -> Result<(Vec<Bits>, Vec<Numbers>)> {
        let steps = by.checked_steps(&S::known_factors(&self.peers), route, keep, planes, numbers)?;
        let mut payload = Bundle { columns: Column::load(planes, numbers, 0..1), ..Bundle::default() };
        if payload.shape().length() > 0 {
            self.source.apply_permutation(&mut self.peers, by, &steps, &mut payload)?;
        }
        Ok(Column::unload(payload.columns, keep, 1, 0))
    }

    fn shuffle(&mut self, rows: usize) -> Permutation {
        S::shuffle(&mut self.peers, rows)
    }

    fn identity(&mut self, rows: usize) -> Permutation {
        Permutation::identity(rows, &S::known_factors(&self.peers))
    }

    /// No message is needed: every party contributed to the common key, after the job's data were fixed.
    /// All parties know the common key and a dealer knows its correlations, so the seed comes from neither.
    fn secret_seed(&mut self) -> SecretSeed {
        SecretSeed::private(fresh_seed())
    }

    fn coin_toss(&mut self) -> Result<[u8; COIN_TOSS_BYTES]> {
        let mut seed = [0; COIN_TOSS_BYTES];
        self.peers.common.fill(&mut seed);
        Ok(seed)
    }

    fn result_share(&mut self, planes: &[&Bits]) -> Vec<u8> {
        let mut share = Bundle::of_planes(planes, 0..1);
        self.peers.add_zero_sharing(&mut share);
        self.peers.session.count_result_share(&share.planes);
        share.planes
    }

    fn reveal(&mut self, _: OpeningPermit, planes: &[&Bits], numbers: &[&Numbers]) -> Result<Opened> {
        let mut share = Bundle::of(planes, numbers, 0..1);
        self.peers.add_zero_sharing(&mut share);
        Ok(self.peers.reveal_masked(share)?.into_opened(planes))
    }

    fn reserve(&mut self, bytes: usize) -> Result<()> {
        self.source.reserve(&mut self.peers, bytes)
    }

    fn fork(&mut self, count: usize) -> Vec<Box<dyn Protocol>> {
        let mut children: Vec<Box<dyn Protocol>> = Vec::with_capacity(count);
        for peers in self.peers.fork(count) {
            children.push(Box::new(Additive { peers, source: self.source.fork() }));
        }
        children
    }

    fn session(&self) -> &Session {
        &self.peers.session
    }

    fn session_mut(&mut self) -> &mut Session {
        &mut self.peers.session
    }

    fn into_session(self: Box<Self>) -> Session {
        self.peers.session
    }
}
