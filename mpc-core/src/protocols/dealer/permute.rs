//! Moving rows along a permutation that has one factor of each party's own, between two that all parties know.
//!
//! After the dealt shuffle of Eskandarian and Boneh, "Clarion: Anonymous Communication from Multiparty Shuffling
//! Protocols" (NDSS 2022), without its checks against cheats. All send their masked shares to the head of a chain, in
//! which each party applies its factor, masks again and hands on. The dealer follows the masks through the same
//! factors, and its correction takes them off. Deviations: a party's factor follows from a seed, which it gives the
//! dealer at each use, so that a stored permutation gets fresh masks; and the outer factors are hidden from the dealer.

use super::request::Demand;
use super::{Dealt, correction};
use crate::bundle::{Bundle, Outline, Sign};
use crate::error::Result;
use crate::permutation::{Leg, Permutation};
use crate::prg::{Prg, Seed, fresh_seed};
use crate::protocols::additive::Peers;

pub(super) fn held(peers: &Peers) -> Vec<bool> {
    [true].into_iter().chain((0..peers.parties).map(|party| party == peers.me)).chain([true]).collect()
}

/// The seed of zeros stands for the identity.
fn own_factor(seed: &Seed, rows: usize) -> Vec<u32> {
    if **seed == *Seed::default() { (0..rows as u32).collect() } else { Prg::new(seed, 0).order(rows) }
}

pub(super) fn shuffle(peers: &mut Peers, rows: usize) -> Permutation {
    let seed = fresh_seed();
    let mut factors = vec![None; peers.parties + 2];
    factors[0] = Some((0..rows as u32).collect());
    factors[1 + peers.me] = Some(own_factor(&seed, rows));
    factors[1 + peers.parties] = Some(peers.common.order(rows));
    Permutation::new(rows, factors).with_seed(seed)
}

/// The parties in the order in which they apply their factors.
pub(super) fn chain(parties: usize, backward: bool) -> Vec<usize> {
    (0..parties).map(|step| if backward { parties - 1 - step } else { step }).collect()
}

fn travel(cargo: &mut Bundle, by: &Permutation, leg: Leg) {
    let mut spare = None;
    for column in cargo.columns.iter_mut() {
        column.travel(by, leg, &mut spare);
    }
}

impl Dealt {
    /// One way along all factors.
    pub(super) fn pass(&mut self, peers: &mut Peers, by: &Permutation, legs: &[Leg], cargo: &mut Bundle) -> Result<()> {
        let me = peers.me;
        let outline = cargo.outline();
        let backward = legs[0].backward;
        let chain = chain(peers.parties, backward);
        let place = if backward { peers.parties - 1 - me } else { me };
        let demand = Demand::Pass { backward, columns: outline.clone(), seed: by.seed() };
        let mut prg = Prg::new(&self.ask(peers, demand)?, 0);
        if me > 0 {
            peers.session.send(peers.parties, by.seed().to_vec())?;
        }

        travel(cargo, by, legs[0]);
        if place == 0 {
            peers.gather(cargo)?;
        } else {
            cargo.mask(Sign::Plus, &mut prg);
            peers.session.send(chain[0], cargo.message())?;
            *cargo = peers.receive(chain[place - 1], &outline)?;
        }
        travel(cargo, by, legs[1 + place]);
        cargo.mask(Sign::Plus, &mut prg);
        if let Some(&next) = chain.get(place + 1) {
            peers.session.send(next, cargo.message())?;
            *cargo = outline.random(&mut prg);
        }
        correction(peers, outline.length())?.inspect(|masks| cargo.add(Sign::Minus, &outline.read(masks)));
        travel(cargo, by, legs[legs.len() - 1]);
        Ok(())
    }
}

/// The dealer's answer: the sum of all masks, as they come out of the chain.
pub(super) fn deal(keys: &[Seed], seeds: &[Seed], backward: bool, outline: &Outline) -> Vec<u8> {
    let chain = chain(keys.len(), backward);
    let rows = outline.columns[0].0;
    let mut prgs = Vec::from_iter(keys.iter().map(|key| Prg::new(key, 0)));
    let mut masks = outline.zero();
    for &party in chain[1..].iter() {
        masks.mask(Sign::Plus, &mut prgs[party]);
    }
    for &party in &chain {
        let by = Permutation::new(rows, vec![Some(own_factor(&seeds[party], rows))]);
        travel(&mut masks, &by, Leg { factor: 0, backward, after_sums: false });
        masks.mask(Sign::Plus, &mut prgs[party]);
    }
    for &party in chain[..chain.len() - 1].iter() {
        masks.mask(Sign::Plus, &mut prgs[party]);
    }
    masks.message()
}
