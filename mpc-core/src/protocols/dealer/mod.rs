//! `dealer`: two to eight parties, with correlated randomness from a trusted dealer.
//!
//! **Security model:** semi-honest, dishonest majority. Inputs stay secret against any coalition of all parties but
//! one, provided that the dealer is semi-honest too and colludes with none of them. Nothing detects a member that
//! deviates.
//!
//! **Sharing:** additive. The online phase is in [`additive`](super::additive).
//!
//! The dealer is the commodity server of Beaver, "Commodity-Based Cryptography" (STOC 1997). Each party gives it a key,
//! and draws its share of every correlation from that. The dealer draws them all, and sends the last party the
//! *correction* that makes the sum right. Party 0 requests each correlation under a label that no other has, so the
//! dealer keeps no state.
//!
//! The dealer sees keys, labels and sizes. It sees no share, and not the factor of a permutation that the parties have
//! in common, into which opened orders are folded. So a shuffle is as secret from the dealer as from any party.

mod arithmetic;
mod client;
mod cost;
mod permute;
mod request;
mod reserve;
mod serve;
mod triples;

use orq_net::Stream;

use client::{DealerClient, receive_correction};
pub(crate) use cost::{DealerCosts, charge_start};
use request::Correlation;
use reserve::TripleReserve;
pub(crate) use serve::serve;
use triples::TriplePrgs;

use super::additive::{Additive, ArithmeticOp, CorrelationSource, Peers, Triples};
use crate::bundle::{Bundle, xor};
use crate::error::Result;
use crate::permutation::{FactorStep, Permutation};
use crate::share::Numbers;

/// Agrees on keys with the other parties, and gives the dealer this party's own key.
pub(crate) fn start(stream: Stream, parties: usize) -> Result<Additive<DealerSource>> {
    let client = DealerClient::new(&stream, parties);
    let mut peers = Peers::start(stream, parties)?;
    client.send_key(&mut peers)?;
    Ok(Additive { peers, source: DealerSource { client, reserve: None } })
}

/// One party's supply of dealt correlations.
pub(crate) struct DealerSource {
    client: DealerClient,
    /// While there is a reserve, all triples come from it.
    reserve: Option<TripleReserve>,
}

impl CorrelationSource for DealerSource {
    fn triples(&mut self, peers: &mut Peers, bytes: usize) -> Result<Triples> {
        if let Some(reserve) = &mut self.reserve {
            return reserve.draw(&self.client, peers, bytes);
        }
        let key = self.client.request(peers, Correlation::Triples(bytes))?;
        Ok(TriplePrgs::new(&key).draw(bytes))
    }

    fn complete_triples(&mut self, peers: &mut Peers, triples: &mut Triples) -> Result<()> {
        // A reserve's triples are corrected as they are drawn.
        if self.reserve.is_some() {
            return Ok(());
        }
        if let Some(correction) = receive_correction(peers, triples.c.len())? {
            xor(&mut triples.c, &correction);
        }
        Ok(())
    }

    fn reserve(&mut self, peers: &mut Peers, bytes: usize) -> Result<()> {
        if let Some(reserve) = self.reserve.take() {
            reserve.finish(&self.client, peers)?;
        }
        if bytes > 0 {
            self.reserve = Some(TripleReserve::new(&self.client, peers, bytes)?);
        }
        Ok(())
    }

    fn arithmetic(&mut self, peers: &mut Peers, items: &[ArithmeticOp]) -> Result<Vec<Numbers>> {
        let shapes = items.iter().map(|item| item.shape()).collect();
        let key = self.client.request(peers, Correlation::Arithmetic(shapes))?;
        arithmetic::compute(peers, &key, items)
    }

    fn known_factors(peers: &Peers) -> Vec<bool> {
        permute::known_factors(peers)
    }

    fn shuffle(peers: &mut Peers, rows: usize) -> Permutation {
        permute::shuffle(peers, rows)
    }

    fn apply_permutation(
        &mut self,
        peers: &mut Peers,
        by: &Permutation,
        steps: &[FactorStep],
        payload: &mut Bundle,
    ) -> Result<()> {
        for pass in steps.chunks(permute::factor_count(peers.parties)) {
            permute::apply_pass(&self.client, peers, by, pass, payload)?;
        }
        Ok(())
    }

    fn fork(&mut self) -> DealerSource {
        DealerSource { client: self.client.clone(), reserve: None }
    }
}
