//! Triples for a sort whose number of ANDs depends on opened comparisons, which the dealer must not see.
//!
//! The parties request a public bound, a block at a time so that nobody holds it all. They request the blocks that are
//! left over too.

use zeroize::Zeroizing;

use super::client::{DealerClient, receive_correction};
use super::request::Correlation;
use super::triples::TriplePrgs;
use crate::bundle::xor;
use crate::error::Result;
use crate::protocols::additive::{Peers, Triples};

pub(super) const BLOCK_BYTES: usize = 8 << 20;

pub(super) struct TripleReserve {
    bound: usize,
    /// This many bytes of the bound have not been requested yet.
    unrequested: usize,
    block: TripleBlock,
}

struct TripleBlock {
    prgs: TriplePrgs,
    /// Only the last party has the correction.
    correction: Option<Zeroizing<Vec<u8>>>,
    used: usize,
    bytes: usize,
}

impl TripleBlock {
    /// Requests the next block, and takes its size off `unrequested`.
    fn request(client: &DealerClient, peers: &mut Peers, unrequested: &mut usize) -> Result<TripleBlock> {
        let bytes = BLOCK_BYTES.min(*unrequested);
        *unrequested -= bytes;
        let prgs = TriplePrgs::new(&client.request(peers, Correlation::Triples(bytes))?);
        let correction = receive_correction(peers, bytes)?;
        Ok(TripleBlock { prgs, correction, used: 0, bytes })
    }
}

impl TripleReserve {
    pub fn new(client: &DealerClient, peers: &mut Peers, bound: usize) -> Result<TripleReserve> {
        let mut unrequested = bound;
        let block = TripleBlock::request(client, peers, &mut unrequested)?;
        Ok(TripleReserve { bound, unrequested, block })
    }

    /// Returns the next triples, corrected.
    pub fn draw(&mut self, client: &DealerClient, peers: &mut Peers, bytes: usize) -> Result<Triples> {
        let mut triples = Triples::zero(bytes);
        let mut done = 0;
        while done < bytes {
            if self.block.used == self.block.bytes {
                if self.unrequested == 0 {
                    // That tells the dealer of a very unlucky shuffle. The shuffle is secret, so the data stay so.
                    self.unrequested = self.bound;
                }
                self.block = TripleBlock::request(client, peers, &mut self.unrequested)?;
            }
            let block = &mut self.block;
            let end = bytes.min(done + block.bytes - block.used);
            block.prgs.a.fill(&mut triples.a[done..end]);
            block.prgs.b.fill(&mut triples.b[done..end]);
            block.prgs.c.fill(&mut triples.c[done..end]);
            if let Some(correction) = &block.correction {
                xor(&mut triples.c[done..end], &correction[block.used..]);
            }
            block.used += end - done;
            done = end;
        }
        Ok(triples)
    }

    /// Requests the rest of the bound, so that the dealer cannot tell how much was used.
    pub fn finish(mut self, client: &DealerClient, peers: &mut Peers) -> Result<()> {
        while self.unrequested > 0 {
            self.block = TripleBlock::request(client, peers, &mut self.unrequested)?;
        }
        Ok(())
    }
}
