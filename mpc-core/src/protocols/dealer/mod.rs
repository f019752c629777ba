//! Correlations from a dealer, who must help none of the parties.
//!
//! The dealer is the commodity server of Beaver, "Commodity-Based Cryptography" (STOC 1997). Each party gives it a key,
//! and draws its share of every correlation from that. The dealer draws them all, and sends the last party what makes
//! the sum right. Party 0 asks for each correlation under a label that no other has, so the dealer keeps no state.
//!
//! The dealer sees keys, labels and sizes. It sees no share, and not the factor of a permutation that the parties have
//! in common, into which opened orders are folded. So a shuffle is as secret from the dealer as from any party.

mod cost;
mod permute;
mod request;
mod reserve;
mod ring;
mod serve;

use std::sync::{Arc, Mutex, PoisonError};

use orq_net::Stream;
use zeroize::Zeroizing;

pub(crate) use cost::{DealerCosts, charge_start};
use request::{Demand, Label, Request};
use reserve::Reserve;
pub(crate) use serve::serve;

use super::additive::{Additive, Peers, Ring, Source, Triples};
use crate::bundle::{Bundle, xor};
use crate::error::Result;
use crate::permutation::Leg;
use crate::permutation::Permutation;
use crate::prg::{Prg, Seed, fresh_seed, seed_from};
use crate::share::Numbers;

/// The key of one party's share of one correlation.
fn correlation_key(key: &Seed, label: &Label) -> Seed {
    let mut hasher = Zeroizing::new(blake3::Hasher::new());
    seed_from(Zeroizing::new(hasher.update(&key[..]).update(label).finalize()).as_bytes())
}

/// One party's shares of `a`, `b` and `c`, before the correction.
struct TripleStreams([Prg; 3]);

impl TripleStreams {
    fn new(key: &Seed) -> TripleStreams {
        TripleStreams([0, 1, 2].map(|nonce| Prg::new(key, nonce)))
    }

    fn draw(&mut self, bytes: usize) -> Triples {
        let [a, b, c] = self.0.each_mut().map(|prg| {
            let mut part = Zeroizing::new(vec![0; bytes]);
            prg.fill(&mut part);
            part
        });
        Triples { a, b, c }
    }
}

/// Party 0's line to the dealer. All forks share it, and the last to go says goodbye with an empty request.
struct Line {
    stream: Mutex<Stream>,
    dealer: usize,
}

impl Drop for Line {
    fn drop(&mut self) {
        // If this fails the job has ended, and the dealer knows.
        let _ = self.stream.get_mut().unwrap_or_else(PoisonError::into_inner).send(self.dealer, Vec::new());
    }
}

pub(crate) struct Dealt {
    key: Seed,
    line: Option<Arc<Line>>,
    reserve: Option<Reserve>,
}

impl Dealt {
    pub fn start(stream: Stream, parties: usize) -> Result<Additive<Dealt>> {
        let line = || Arc::new(Line { stream: Mutex::new(stream.sibling(stream.id().lane)), dealer: parties });
        let source = Dealt { key: fresh_seed(), line: (stream.me() == 0).then(line), reserve: None };
        let mut peers = Peers::start(stream, parties)?;
        peers.session.send(parties, source.key.to_vec())?;
        Ok(Additive { peers, source })
    }

    /// Asks for a fresh correlation, and gives the key of this party's share.
    fn ask(&mut self, peers: &mut Peers, demand: Demand) -> Result<Seed> {
        let mut label = Label::default();
        peers.common.fill(&mut label);
        if let Some(line) = &self.line {
            let request = Request { lane: peers.session.stream()?.id().lane, label, demand }.encode();
            let stream = line.stream.lock().unwrap_or_else(PoisonError::into_inner);
            peers.session.send_on(stream.id().lane, line.dealer, request)?;
        }
        Ok(correlation_key(&self.key, &label))
    }
}

/// The dealer's answer to the last request, which only the last party gets.
fn correction(peers: &mut Peers, length: usize) -> Result<Option<Zeroizing<Vec<u8>>>> {
    let is_last = peers.me + 1 == peers.parties;
    is_last.then(|| peers.session.receive(peers.parties, length).map(Zeroizing::new)).transpose()
}

impl Source for Dealt {
    fn triples(&mut self, peers: &mut Peers, bytes: usize) -> Result<Triples> {
        let Some(mut reserve) = self.reserve.take() else {
            return Ok(TripleStreams::new(&self.ask(peers, Demand::Triples(bytes))?).draw(bytes));
        };
        let triples = reserve.draw(self, peers, bytes);
        self.reserve = Some(reserve);
        triples
    }

    fn settle(&mut self, peers: &mut Peers, triples: &mut Triples) -> Result<()> {
        if self.reserve.is_none() {
            correction(peers, triples.c.len())?.inspect(|correction| xor(&mut triples.c, correction));
        }
        Ok(())
    }

    fn reserve(&mut self, peers: &mut Peers, bytes: usize) -> Result<()> {
        self.reserve.take().map_or(Ok(()), |reserve| reserve.close(self, peers))?;
        self.reserve = (bytes > 0).then(|| Reserve::open(self, peers, bytes)).transpose()?;
        Ok(())
    }

    fn ring(&mut self, peers: &mut Peers, items: &[Ring]) -> Result<Vec<Numbers>> {
        let key = self.ask(peers, Demand::Ring(items.iter().map(|item| item.shape()).collect()))?;
        ring::compute(peers, &key, items)
    }

    fn held(peers: &Peers) -> Vec<bool> {
        permute::held(peers)
    }

    fn shuffle(peers: &mut Peers, rows: usize) -> Permutation {
        permute::shuffle(peers, rows)
    }

    fn travel(&mut self, peers: &mut Peers, by: &Permutation, legs: &[Leg], columns: &mut Bundle) -> Result<()> {
        for legs in legs.chunks(peers.parties + 2) {
            self.pass(peers, by, legs, columns)?;
        }
        Ok(())
    }

    fn fork(&mut self) -> Dealt {
        Dealt { key: self.key.clone(), line: self.line.clone(), reserve: None }
    }
}
