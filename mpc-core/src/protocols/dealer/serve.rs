//! The dealer's own side.

use orq_net::Stream;
use zeroize::Zeroizing;

use super::client::correlation_key;
use super::request::{Correlation, MAX_REQUEST, Request};
use super::{arithmetic, permute, triples};
use crate::error::Result;
use crate::prg::{SEED_BYTES, Seed, seed_from};
use crate::session::Counters;

/// Answers requests until party 0 says goodbye.
pub(crate) fn serve(mut stream: Stream, parties: usize) -> Result<Counters> {
    let mut keys = Vec::with_capacity(parties);
    for party in 0..parties {
        keys.push(receive_seed(&mut stream, party)?);
    }
    let mut counters = Counters { rounds: stream.clock(), ..Counters::default() };
    loop {
        // An answer waits on its own request alone, and not on those of other forks that happened to come first.
        let mut requests = stream.sibling(stream.id().lane);
        let request = requests.receive_at_most(0, MAX_REQUEST)?;
        if request.is_empty() {
            return Ok(counters);
        }
        let Request { lane, label, correlation } = Request::decode(&request)?;
        let keys = Vec::from_iter(keys.iter().map(|key| correlation_key(key, &label)));
        let mut fork_stream = requests.sibling(lane);
        let correction = match &correlation {
            Correlation::Triples(bytes) => triples::deal(&keys, *bytes),
            Correlation::Arithmetic(items) => arithmetic::deal(&keys, items),
            Correlation::Permutation { backward, payload, seed } => {
                let mut seeds = Vec::with_capacity(parties);
                seeds.push(seed.clone());
                for party in 1..parties {
                    seeds.push(receive_seed(&mut fork_stream, party)?);
                }
                permute::deal(&keys, &seeds, *backward, payload)
            }
        };
        fork_stream.send(parties - 1, correction)?;
        counters.bytes_sent += fork_stream.bytes_sent();
        counters.rounds = counters.rounds.max(fork_stream.clock());
    }
}

fn receive_seed(stream: &mut Stream, party: usize) -> Result<Seed> {
    Ok(seed_from(&Zeroizing::new(stream.receive(party, SEED_BYTES)?)))
}
