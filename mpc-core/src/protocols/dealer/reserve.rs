//! Triples for a sort whose effort depends on opened comparisons, which the dealer must not see.
//!
//! The parties ask for a public bound, a block at a time so that nobody holds it all. They ask for the blocks that are
//! left over too.

use zeroize::Zeroizing;

use super::request::Demand;
use super::{Dealt, TripleStreams, correction};
use crate::bundle::xor;
use crate::error::Result;
use crate::protocols::additive::{Peers, Triples};

pub(super) const BLOCK_BYTES: usize = 8 << 20;

pub(super) struct Reserve {
    bound: usize,
    unasked: usize,
    block: Block,
}

struct Block {
    streams: TripleStreams,
    /// Empty but at the last party.
    correction: Zeroizing<Vec<u8>>,
    used: usize,
    bytes: usize,
}

impl Block {
    fn ask(dealt: &mut Dealt, peers: &mut Peers, unasked: &mut usize) -> Result<Block> {
        let bytes = BLOCK_BYTES.min(*unasked);
        *unasked -= bytes;
        let streams = TripleStreams::new(&dealt.ask(peers, Demand::Triples(bytes))?);
        Ok(Block { streams, correction: correction(peers, bytes)?.unwrap_or_default(), used: 0, bytes })
    }
}

impl Reserve {
    pub fn open(dealt: &mut Dealt, peers: &mut Peers, bound: usize) -> Result<Reserve> {
        let mut unasked = bound;
        Ok(Reserve { block: Block::ask(dealt, peers, &mut unasked)?, bound, unasked })
    }

    pub fn draw(&mut self, dealt: &mut Dealt, peers: &mut Peers, bytes: usize) -> Result<Triples> {
        let mut parts = [(); 3].map(|()| Zeroizing::new(vec![0; bytes]));
        let mut done = 0;
        while done < bytes {
            if self.block.used == self.block.bytes {
                if self.unasked == 0 {
                    // That tells the dealer of a very unlucky shuffle. The shuffle is secret, so the data stay so.
                    self.unasked = self.bound;
                }
                self.block = Block::ask(dealt, peers, &mut self.unasked)?;
            }
            let Block { streams, correction, used, bytes: size } = &mut self.block;
            let end = bytes.min(done + *size - *used);
            for (prg, part) in streams.0.iter_mut().zip(&mut parts) {
                prg.fill(&mut part[done..end]);
            }
            xor(&mut parts[2][done..end], correction.get(*used..).unwrap_or_default());
            *used += end - done;
            done = end;
        }
        let [a, b, c] = parts;
        Ok(Triples { a, b, c })
    }

    pub fn close(mut self, dealt: &mut Dealt, peers: &mut Peers) -> Result<()> {
        while self.unasked > 0 {
            self.block = Block::ask(dealt, peers, &mut self.unasked)?;
        }
        Ok(())
    }
}
