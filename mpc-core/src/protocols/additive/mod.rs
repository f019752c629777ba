//! Additive shares, secret against all parties but one if they follow the protocol.
//!
//! A value is the sum of one component for each party, as in Goldreich, Micali and Wigderson (STOC 1987). What is not
//! linear needs correlations, which a [`Source`] supplies: a dealer, or oblivious transfer between two parties. No
//! correlation is used twice, and a sum of products costs as much as its terms.

mod boolean;
mod cost;
mod peers;
mod ring;

use orq_cost::{Keep, Route};

pub(crate) use boolean::Triples;
pub(crate) use cost::{AdditiveCosts, SourceCosts, charge_keys, charge_reveal};
pub(crate) use peers::Peers;
pub(crate) use ring::{Ring, RingShape};

use crate::bundle::Bundle;
use crate::error::Result;
use crate::permutation::Permutation;
use crate::permutation::{Column, Leg};
use crate::protocol::{Convert, Opened, Product, Protocol, Reason, Share};
use crate::session::Session;
use crate::share::{Bits, Layout, Numbers};

/// Where correlations come from, and the steps whose form depends on that.
pub(crate) trait Source: Send + Sized + 'static {
    /// Fresh AND triples, whose `c` may be incomplete until [`settle`](Source::settle).
    fn triples(&mut self, peers: &mut Peers, bytes: usize) -> Result<Triples>;

    /// Completes the last triples. The opening goes between the two calls, and hides the wait.
    fn settle(&mut self, _peers: &mut Peers, _triples: &mut Triples) -> Result<()> {
        Ok(())
    }

    /// See [`Protocol::reserve`].
    fn reserve(&mut self, _peers: &mut Peers, _bytes: usize) -> Result<()> {
        Ok(())
    }

    /// At least one item has rows.
    fn ring(&mut self, peers: &mut Peers, items: &[Ring]) -> Result<Vec<Numbers>>;

    /// Which factors of a permutation this party knows.
    fn held(peers: &Peers) -> Vec<bool>;

    fn shuffle(peers: &mut Peers, rows: usize) -> Permutation;

    /// The columns are not empty.
    fn travel(&mut self, peers: &mut Peers, by: &Permutation, legs: &[Leg], columns: &mut Bundle) -> Result<()>;

    /// A source whose correlations are independent of this one's.
    fn fork(&mut self) -> Self;
}

pub(crate) struct Additive<S> {
    pub peers: Peers,
    pub source: S,
}

impl<S: Source> Additive<S> {
    fn ring(&mut self, items: &[Ring]) -> Result<Vec<Numbers>> {
        if items.iter().all(|item| item.shape().rows == 0) {
            return Ok(items.iter().map(|item| Numbers::zero(1, 0, item.shape().width)).collect());
        }
        self.source.ring(&mut self.peers, items)
    }
}

impl<S: Source> Protocol for Additive<S> {
    fn layout(&self) -> Layout {
        Layout::new(1, (self.peers.me == 0).then_some(0))
    }

    fn multiply(&mut self, products: &[Product]) -> Result<Vec<Share>> {
        for product in products.iter() {
            self.peers.session.count_gate(product.gate());
        }
        let mut planes = self.conjunctions(products)?.into_iter();
        let mut terms = self.ring(&Vec::from_iter(products.iter().flat_map(Ring::of_product)))?.into_iter();
        let result = |product: &Product| {
            let sum = terms.by_ref().take(Ring::of_product(product).len()).reduce(|sum, term| sum.add(&term));
            match (sum, product) {
                (Some(sum), Product::Dot(..)) => Some(Share::Numbers(sum.total())),
                (Some(sum), _) => Some(Share::Numbers(sum)),
                (None, _) => planes.next().map(Share::Bits),
            }
        };
        Ok(products.iter().filter_map(result).collect())
    }

    fn convert(&mut self, items: &[Convert]) -> Result<Vec<Numbers>> {
        for item in items.iter() {
            self.peers.session.count_conversion(item.conversion());
        }
        let rows = self.ring(&Vec::from_iter(items.iter().map(Ring::of_conversion)))?;
        let result = |(rows, item): (Numbers, &Convert)| match item {
            Convert::BitsToArithmetic { .. } | Convert::Select(..) => rows,
            Convert::SelectTotal(..) | Convert::Count { .. } => rows.total(),
        };
        Ok(rows.into_iter().zip(items).map(result).collect())
    }

    /// Each party's component is a summand, of which the others hold zeros. Whatever sends it later masks it.
    fn arithmetic_to_bits(&mut self, numbers: &[&Numbers]) -> Result<Vec<Vec<Vec<Bits>>>> {
        let summand = |numbers: &Numbers, party| match party == self.peers.me {
            true => numbers.to_planes(0, 1, 0),
            false => vec![Bits::zero(1, numbers.rows()); numbers.width() as usize],
        };
        Ok(numbers.iter().map(|it| (0..self.peers.parties).map(|party| summand(it, party)).collect()).collect())
    }

    fn permute(
        &mut self,
        by: &Permutation,
        route: Route,
        keep: Keep,
        planes: &[&Bits],
        numbers: &[&Numbers],
    ) -> Result<(Vec<Bits>, Vec<Numbers>)> {
        let legs = by.plan(&S::held(&self.peers), route, keep, planes, numbers)?;
        let mut cargo = Bundle { columns: Column::load(planes, numbers, 0..1), ..Bundle::default() };
        if cargo.outline().length() > 0 {
            self.source.travel(&mut self.peers, by, &legs, &mut cargo)?;
        }
        Ok(Column::unload(cargo.columns, keep, 1, 0))
    }

    fn shuffle(&mut self, rows: usize) -> Permutation {
        S::shuffle(&mut self.peers, rows)
    }

    fn identity(&self, rows: usize) -> Permutation {
        Permutation::identity(rows, &S::held(&self.peers))
    }

    /// Every party gave a part of the common key, after the job's data were fixed.
    fn coin_toss(&mut self) -> Result<[u8; 32]> {
        let mut seed = [0; 32];
        self.peers.common.fill(&mut seed);
        Ok(seed)
    }

    fn result_share(&mut self, planes: &[&Bits]) -> Vec<u8> {
        let mut share = Bundle::of(planes, &[] as &[&Numbers], 0..1);
        self.peers.add_zero(&mut share);
        self.peers.session.hand_over(share.planes)
    }

    fn open(&mut self, reason: Reason, planes: &[&Bits], numbers: &[&Numbers]) -> Result<Opened> {
        let mut share = Bundle::of(planes, numbers, 0..1);
        self.peers.add_zero(&mut share);
        let opened = self.peers.reveal(share)?.into_opened(planes);
        Ok(self.peers.session.report(reason, opened))
    }

    fn reserve(&mut self, bytes: usize) -> Result<()> {
        self.source.reserve(&mut self.peers, bytes)
    }

    fn fork(&mut self, count: usize) -> Vec<Box<dyn Protocol>> {
        let child = |peers| Box::new(Additive { peers, source: self.source.fork() }) as Box<dyn Protocol>;
        self.peers.fork(count).into_iter().map(child).collect()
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
