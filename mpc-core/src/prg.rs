//! The pseudorandom generator (PRG): AES-128 in counter mode.
//!
//! Parties that share a key draw the same masks from it without a message, provided that they draw in the same order.

use aes::cipher::{BlockCipherEncrypt, KeyInit};
use aes::{Aes128Enc, Block};
use bytemuck::Pod;
use zeroize::{Zeroize, Zeroizing};

use crate::processor::prefetch;

pub(crate) const SEED_BYTES: usize = 16;
pub(crate) type Seed = Zeroizing<[u8; SEED_BYTES]>;

/// A batch has enough blocks to fill the processor's AES pipeline, and few enough to stay in its first cache.
const BATCH_BYTES: usize = 4096;

/// Draws a seed from the operating system.
pub(crate) fn fresh_seed() -> Seed {
    #[cfg(test)]
    if let Some(seed) = FIXED_SEEDS.with_borrow_mut(|seeds| seeds.as_mut()?.next()) {
        return seed;
    }
    let mut seed = Seed::default();
    getrandom::fill(&mut *seed).expect("the operating system supplies randomness");
    seed
}

#[cfg(test)]
thread_local! {
    static FIXED_SEEDS: std::cell::RefCell<Option<Box<dyn Iterator<Item = Seed>>>> = Default::default();
}

/// Makes this thread's next seeds follow from the names of the first, the second, and so on.
#[cfg(test)]
pub(crate) fn fix_seeds(name: impl Fn(u8) -> [u8; 3] + 'static) {
    FIXED_SEEDS.set(Some(Box::new((0..).map(move |count| seed_from(blake3::hash(&name(count)).as_bytes())))));
}

/// Copies the first [`SEED_BYTES`] of `bytes`.
pub(crate) fn seed_from(bytes: &[u8]) -> Seed {
    let mut seed = Seed::default();
    seed.copy_from_slice(&bytes[..SEED_BYTES]);
    seed
}

/// One stream of bytes, which does not depend on the sizes in which it is drawn.
pub struct Prg {
    cipher: Aes128Enc,
    nonce: u64,
    counter: u64,
    batch: Box<[u64; BATCH_BYTES / 8]>,
    used: usize,
}

impl Prg {
    /// Streams of one seed with different nonces are independent.
    pub fn new(seed: &Seed, nonce: u64) -> Prg {
        let cipher = Aes128Enc::new((&**seed).into());
        Prg { cipher, nonce, counter: 0, batch: Box::new([0; BATCH_BYTES / 8]), used: BATCH_BYTES }
    }

    /// Starts a stream at one of its bytes.
    pub fn at(seed: &Seed, nonce: u64, byte: usize) -> Prg {
        let mut prg = Prg::new(seed, nonce);
        prg.counter = (byte / 16) as u64;
        prg.fill(&mut [0u8; 16][..byte % 16]);
        prg
    }

    /// Draws a key, which every holder of this stream derives alike.
    pub fn seed(&mut self) -> Seed {
        let mut seed = Seed::default();
        self.fill(&mut seed[..]);
        seed
    }

    /// Draws a key, and starts an independent stream under it.
    pub fn child(&mut self) -> Prg {
        Prg::new(&self.seed(), 0)
    }

    fn refill(&mut self) {
        for (block, counter) in self.batch.as_chunks_mut().0.iter_mut().zip(self.counter..) {
            *block = [counter, self.nonce];
        }
        self.counter += BATCH_BYTES as u64 / 16;
        self.cipher.encrypt_blocks(Block::slice_as_chunks_mut(bytemuck::cast_slice_mut(&mut self.batch[..])).0);
        self.used = 0;
    }

    /// Combines `out` with the next bytes of the stream, a piece at a time.
    #[inline]
    fn draw(&mut self, mut out: &mut [u8], combine: impl Fn(&mut [u8], &[u8])) {
        while !out.is_empty() {
            if self.used == BATCH_BYTES {
                self.refill();
            }
            let (piece, rest) = out.split_at_mut(out.len().min(BATCH_BYTES - self.used));
            combine(piece, &bytemuck::cast_slice(&self.batch[..])[self.used..self.used + piece.len()]);
            self.used += piece.len();
            out = rest;
        }
    }

    pub fn fill<T: Pod>(&mut self, out: &mut [T]) {
        self.draw(bytemuck::cast_slice_mut(out), <[u8]>::copy_from_slice);
    }

    pub fn xor_into<T: Pod>(&mut self, out: &mut [T]) {
        self.draw(bytemuck::cast_slice_mut(out), |out, mask| {
            for (x, m) in out.iter_mut().zip(mask) {
                *x ^= m;
            }
        });
    }

    /// Replaces each element by `combine` of it and a random one.
    #[inline]
    pub fn mix<T: Pod>(&mut self, out: &mut [T], combine: impl Fn(T, T) -> T) {
        let mut masks = [T::zeroed(); 128];
        for piece in out.chunks_mut(masks.len()) {
            self.fill(&mut masks[..piece.len()]);
            for (x, &mask) in piece.iter_mut().zip(&masks) {
                *x = combine(*x, mask);
            }
        }
    }

    /// Draws a uniform permutation of `rows` rows.
    pub fn permutation(&mut self, rows: usize) -> Vec<u32> {
        self.shuffled((0..rows as u32).collect())
    }

    /// Puts the items in a uniform order, by Fisher and Yates's shuffle on Lemire's unbiased bounded draws.
    pub fn shuffled(&mut self, mut order: Vec<u32>) -> Vec<u32> {
        let rows = order.len();
        let mut partners = [0u32; 256];
        for start in (1..rows).step_by(partners.len()) {
            let partners = &mut partners[..(rows - start).min(256)];
            self.fill(partners);
            for (partner, row) in partners.iter_mut().zip(start..) {
                *partner = self.below(*partner, row as u32 + 1);
                prefetch(&order, *partner as usize);
            }
            // The swaps are apart from the draws, so that the cache misses overlap.
            for (&partner, row) in partners.iter().zip(start..) {
                order.swap(row, partner as usize);
            }
        }
        order
    }

    /// Maps a random word to a uniform number below `bound`, and draws again where that would be biased.
    #[inline]
    fn below(&mut self, mut draw: u32, bound: u32) -> u32 {
        loop {
            let scaled = u64::from(draw) * u64::from(bound);
            if scaled as u32 >= bound || scaled as u32 >= bound.wrapping_neg() % bound {
                return (scaled >> 32) as u32;
            }
            self.fill(std::slice::from_mut(&mut draw));
        }
    }
}

impl Drop for Prg {
    // The cipher wipes its own keys.
    fn drop(&mut self) {
        self.batch.zeroize();
    }
}
