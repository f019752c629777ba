//! The dealer's own side.

use orq_net::Stream;
use zeroize::Zeroizing;

use super::request::{Demand, MAX_REQUEST, Request};
use super::{TripleStreams, correlation_key, permute, ring};
use crate::error::Result;
use crate::prg::{SEED_BYTES, Seed, seed_from};
use crate::protocol::Counters;

/// Bytes of triples that are worked on at once, so that they stay in cache.
const BLOCK: usize = 4096;

fn receive_seed(stream: &mut Stream, party: usize) -> Result<Seed> {
    Ok(seed_from(&Zeroizing::new(stream.receive(party, SEED_BYTES)?)))
}

/// Answers requests until party 0 says goodbye.
pub(crate) fn serve(mut stream: Stream, parties: usize) -> Result<Counters> {
    let keys = (0..parties).map(|party| receive_seed(&mut stream, party)).collect::<Result<Vec<_>>>()?;
    let mut counters = Counters { rounds: stream.clock(), ..Counters::default() };
    loop {
        // An answer waits on its own request alone, and not on those of other forks that happened to come first.
        let mut line = stream.sibling(stream.id().lane);
        let request = line.receive_at_most(0, MAX_REQUEST)?;
        if request.is_empty() {
            return Ok(counters);
        }
        let Request { lane, label, demand } = Request::decode(&request)?;
        let keys = Vec::from_iter(keys.iter().map(|key| correlation_key(key, &label)));
        let mut own = line.sibling(lane);
        let correction = match &demand {
            Demand::Triples(bytes) => triples(&keys, *bytes),
            Demand::Ring(items) => ring::deal(&keys, items),
            Demand::Pass { backward, columns, seed } => {
                let others = (1..parties).map(|party| receive_seed(&mut own, party));
                let seeds = std::iter::once(Ok(seed.clone())).chain(others).collect::<Result<Vec<_>>>()?;
                permute::deal(&keys, &seeds, *backward, columns)
            }
        };
        own.send(parties - 1, correction)?;
        counters.bytes_sent += own.bytes_sent();
        counters.rounds = counters.rounds.max(own.clock());
    }
}

fn triples(keys: &[Seed], bytes: usize) -> Vec<u8> {
    let mut streams = Vec::from_iter(keys.iter().map(|key| TripleStreams::new(key).0));
    let mut correction = vec![0; bytes];
    for c in correction.chunks_mut(BLOCK) {
        let mut sums = Zeroizing::new([[0u8; BLOCK]; 2]);
        for [a, b, drawn] in &mut streams {
            a.xor_into(&mut sums[0][..c.len()]);
            b.xor_into(&mut sums[1][..c.len()]);
            drawn.xor_into(c);
        }
        for (c, (a, b)) in c.iter_mut().zip(sums[0].iter().zip(&sums[1])) {
            *c ^= a & b;
        }
    }
    correction
}
