//! Applies a secret permutation that has one factor of each party's own, between two that all parties know.
//!
//! After the dealt shuffle of Eskandarian and Boneh, "Clarion: Anonymous Communication from Multiparty Shuffling
//! Protocols" (NDSS 2022), without its malicious security. All send their masked shares to the head of a chain, in
//! which each party applies its factor, masks again and hands on. The dealer follows the masks through the same
//! factors, and its correction takes them off. Deviations: a party's factor follows from a seed, which it gives the
//! dealer at each use, so that a stored permutation gets fresh masks; and the outer factors are hidden from the dealer.

use super::client::{DealerClient, dealer, receive_correction};
use super::request::Correlation;
use crate::bundle::{Bundle, BundleShape};
use crate::column::Sign;
use crate::error::Result;
use crate::permutation::{FactorStep, Permutation};
use crate::prg::{Prg, Seed, fresh_seed};
use crate::protocols::additive::Peers;

/// A permutation has a common factor, then one of each party, then another common one.
pub(super) fn factor_count(parties: usize) -> usize {
    parties + 2
}

pub(super) fn known_factors(peers: &Peers) -> Vec<bool> {
    let mut known = vec![false; factor_count(peers.parties)];
    known[0] = true;
    known[1 + peers.me] = true;
    known[1 + peers.parties] = true;
    known
}

/// Expands a party's own factor. The seed of zeros stands for the identity.
fn own_factor(seed: &Seed, rows: usize) -> Vec<u32> {
    if **seed == *Seed::default() { (0..rows as u32).collect() } else { Prg::new(seed, 0).permutation(rows) }
}

pub(super) fn shuffle(peers: &mut Peers, rows: usize) -> Permutation {
    let seed = fresh_seed();
    let mut factors = vec![None; factor_count(peers.parties)];
    factors[0] = Some((0..rows as u32).collect());
    factors[1 + peers.me] = Some(own_factor(&seed, rows));
    factors[1 + peers.parties] = Some(peers.common.permutation(rows));
    Permutation::new(rows, factors).with_seed(seed)
}

/// Lists the parties in the order in which they apply their factors.
pub(super) fn chain(parties: usize, backward: bool) -> Vec<usize> {
    (0..parties).map(|place| if backward { parties - 1 - place } else { place }).collect()
}

fn apply_factor(payload: &mut Bundle, by: &Permutation, step: FactorStep) {
    let mut spare = None;
    for column in &mut payload.columns {
        column.apply_factor(by, step, &mut spare);
    }
}

/// Runs a party's side of one pass through all factors, in one direction.
pub(super) fn apply_pass(
    client: &DealerClient,
    peers: &mut Peers,
    by: &Permutation,
    steps: &[FactorStep],
    payload: &mut Bundle,
) -> Result<()> {
    let me = peers.me;
    let shape = payload.shape();
    let backward = steps[0].backward;
    let chain = chain(peers.parties, backward);
    let place = if backward { peers.parties - 1 - me } else { me };
    let correlation = Correlation::Permutation { backward, payload: shape.clone(), seed: by.seed() };
    let mut prg = Prg::new(&client.request(peers, correlation)?, 0);
    if me > 0 {
        peers.session.send(dealer(peers), by.seed().to_vec())?;
    }

    apply_factor(payload, by, steps[0]);
    if place == 0 {
        peers.add_received(payload)?;
    } else {
        payload.mask(Sign::Plus, &mut prg);
        peers.session.send(chain[0], payload.message())?;
        *payload = peers.receive(chain[place - 1], &shape)?;
    }
    apply_factor(payload, by, steps[1 + place]);
    payload.mask(Sign::Plus, &mut prg);
    // The last party of the chain keeps the masked payload as its share, and each other one draws a share.
    if let Some(&next) = chain.get(place + 1) {
        peers.session.send(next, payload.message())?;
        *payload = shape.random(&mut prg);
    }
    if let Some(masks) = receive_correction(peers, shape.length())? {
        payload.add(Sign::Minus, &shape.read(&masks));
    }
    apply_factor(payload, by, steps[steps.len() - 1]);
    Ok(())
}

/// Computes the dealer's correction: the sum of all masks, as they come out of the chain.
pub(super) fn deal(keys: &[Seed], seeds: &[Seed], backward: bool, shape: &BundleShape) -> Vec<u8> {
    let chain = chain(keys.len(), backward);
    let rows = shape.columns[0].rows;
    let mut prgs = Vec::from_iter(keys.iter().map(|key| Prg::new(key, 0)));
    let mut masks = shape.zero();
    for &party in &chain[1..] {
        masks.mask(Sign::Plus, &mut prgs[party]);
    }
    for &party in &chain {
        let by = Permutation::new(rows, vec![Some(own_factor(&seeds[party], rows))]);
        apply_factor(&mut masks, &by, FactorStep { factor: 0, backward, prefix_sum_first: false });
        masks.mask(Sign::Plus, &mut prgs[party]);
    }
    for &party in &chain[..chain.len() - 1] {
        masks.mask(Sign::Plus, &mut prgs[party]);
    }
    masks.message()
}
