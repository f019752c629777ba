//! Beaver triples for AND gates, from one random OT in each direction and no further message (Asharov, Lindell,
//! Schneider and Zohner, CCS 2013).
//!
//! With one-bit pads `p[0]` and `p[1]`, the receiver's `p[a]` and the sender's `p[0]` are shares of
//! `a * (p[0] ^ p[1])`. So a party's choice is its share of `a`, the XOR of its pads its share of `b`, and the two OTs
//! give the cross terms.

use std::fmt;

use orq_net::Stream;
use zeroize::Zeroizing;

use crate::block::{Block, CHUNK, zeros};
use crate::endpoint::Ot;
use crate::error::Result;
use crate::pool::OtPools;
use crate::schedule::BATCH;

/// XOR shares of random bits `a` and `b`, and of `c = a AND b`.
pub struct Triples {
    pub a: Zeroizing<Vec<u64>>,
    pub b: Zeroizing<Vec<u64>>,
    pub c: Zeroizing<Vec<u64>>,
}

impl fmt::Debug for Triples {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Triples({} words, redacted)", self.a.len())
    }
}

impl Ot {
    /// Returns this party's shares of `count` fresh triples.
    pub fn triples(&mut self, stream: &mut Stream, count: usize) -> Result<Triples> {
        self.run(stream, |pools, stream| {
            let [a, b, c] = [(); 3].map(|()| Zeroizing::new(vec![0; count.div_ceil(64)]));
            let mut triples = Triples { a, b, c };
            for first in (0..count).step_by(BATCH) {
                let end = count.min(first + BATCH);
                pools.prepare(stream, end - first, end - first)?;
                fill(pools, &mut triples, first, end);
            }
            Ok(triples)
        })
    }
}

/// Takes one direction after the other, so that one LPN secret at a time is in the cache.
fn fill(pools: &mut OtPools, triples: &mut Triples, first: usize, end: usize) {
    let Triples { a, b, c } = triples;
    let chunks = (first..end).step_by(CHUNK).map(|start| (start / 64, CHUNK.min(end - start)));
    let mut blocks = zeros(CHUNK.min(end - first));
    let mut pads = zeros(blocks.len());
    for (word, count) in chunks.clone() {
        let blocks = &mut blocks[..count];
        let pads = &mut pads[..count];
        pools.receiving.draw(blocks);
        pools.receiving.keys.cipher().hash(blocks, pads);
        xor_lowest_bits(&mut a[word..], blocks);
        xor_lowest_bits(&mut c[word..], pads);
    }
    let delta = Zeroizing::new(pools.delta());
    for (word, count) in chunks {
        let blocks = &mut blocks[..count];
        let pads = &mut pads[..count];
        pools.sending.draw(blocks);
        let cipher = pools.sending.keys.cipher();
        cipher.hash(blocks, pads);
        xor_lowest_bits(&mut b[word..], pads);
        let words = word..word + count.div_ceil(64);
        for word in words.clone() {
            c[word] ^= b[word];
        }
        for block in blocks.iter_mut() {
            *block ^= *delta;
        }
        cipher.hash(blocks, pads);
        xor_lowest_bits(&mut b[word..], pads);
        for word in words {
            c[word] ^= a[word] & b[word];
        }
    }
}

fn xor_lowest_bits(words: &mut [u64], blocks: &[Block]) {
    let pack =
        |blocks: &[Block]| blocks.iter().enumerate().fold(0, |word, (at, &block)| word | (block as u64 & 1) << at);
    let (whole, rest) = blocks.as_chunks::<64>();
    for (word, blocks) in words.iter_mut().zip(whole) {
        *word ^= pack(blocks);
    }
    if !rest.is_empty() {
        words[whole.len()] ^= pack(rest);
    }
}
