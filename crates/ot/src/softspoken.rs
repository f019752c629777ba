//! OT extension by semi-honest SoftSpokenOT (Roy, Crypto 2022, ePrint 2022/192), with `k = 4` and the repetition code.
//! It sends a quarter of what IKNP does.
//!
//! `delta` is cut into 32 digits of four bits. For each, the receiver has 16 seeds, and the sender all but the one that
//! the digit numbers. Let `u` be the XOR of all seeds' streams, and `v[b]` that of the seeds whose number has bit `b`.
//! The sender numbers its seeds relative to the digit, and so gets `v[b] ^ u * digit[b]` without the missing one. The
//! receiver then sends how each digit's `u` differs from the first's, which becomes its choice bits.
//!
//! Deviations: a seed's stream is the hash of `seed ^ counter` under fresh public keys, so that forks can share seeds;
//! and the lowest bit of `delta` is 1 and that of `q` is 0, so that a receiver's block carries its choice. That leaves
//! 127 secret bits in `delta`.

use orq_net::Stream;
use zeroize::Zeroizing;

use crate::base;
use crate::block::{
    BLOCK_BYTES, Block, Blocks, Cipher, HashKeys, block_if, from_bytes, randomize, to_bytes, xor_into, zeros,
};
use crate::error::Result;
use crate::wire::exchange;

const DIGIT_BITS: usize = 4;
const DIGITS: usize = base::COUNT / DIGIT_BITS;
const SEEDS: usize = 1 << DIGIT_BITS;

/// OTs are made this many at a time.
pub(crate) const TILE: usize = 1024;
/// The blocks that hold one bit of each OT of a tile.
const PLANE_BLOCKS: usize = TILE / 128;
const TILE_MESSAGE_BLOCKS: usize = (DIGITS - 1) * PLANE_BLOCKS;

pub(crate) const SETUP_BYTES: usize = 2 * base::COUNT * BLOCK_BYTES;

/// Returns the length of the receiver's message for `count` OTs, in whole tiles.
pub(crate) fn message_bytes(count: usize) -> usize {
    count / TILE * TILE_MESSAGE_BLOCKS * BLOCK_BYTES
}

/// One party's long-lived secrets, for both directions.
pub(crate) struct ExtensionSeeds {
    pub delta: Zeroizing<Block>,
    /// As the receiver, this party has all seeds of each digit of the peer's `delta`.
    whole: Blocks,
    /// As the sender, it has seed `x ^ digit` in place `x`. Place 0 means nothing.
    punctured: Blocks,
}

impl ExtensionSeeds {
    /// Runs the base OTs and agrees on the seeds. Also returns a public salt for each party.
    pub fn agree(stream: &mut Stream) -> Result<(ExtensionSeeds, [Block; 2])> {
        let mut delta = Zeroizing::new(0);
        randomize(std::slice::from_mut(&mut *delta));
        *delta |= 1;
        let base = base::run(stream, !*delta)?;

        // Each digit's seeds are the leaves of a tree. A base OT gives the XOR of a level's left or right nodes.
        let mut whole = zeros(DIGITS * SEEDS);
        randomize(&mut whole);
        let mut sums = Vec::with_capacity(2 * base::COUNT);
        for (nodes, pairs) in whole.chunks_mut(SEEDS).zip(base.pairs.chunks(DIGIT_BITS)) {
            for (level, pair) in pairs.iter().enumerate() {
                let [left, right] = expand_level(nodes, level);
                sums.extend([left ^ pair[0], right ^ pair[1]]);
            }
        }
        let sums = from_bytes(&exchange(stream, to_bytes(&sums), SETUP_BYTES)?);

        let mut punctured = zeros(DIGITS * SEEDS);
        for (index, (sums, key)) in sums.as_chunks::<2>().0.iter().zip(base.chosen.iter()).enumerate() {
            let nodes = &mut punctured[index / DIGIT_BITS * SEEDS..][..SEEDS];
            let level = index % DIGIT_BITS;
            let bit = *delta >> index;
            let half = 1 << level;
            let [left, right] = expand_level(nodes, level);
            // The unknown node's children are in places 0 and `half`. This swap keeps the unknown one of them in 0.
            for place in 0..half {
                let swap = block_if(nodes[place] ^ nodes[half + place], bit);
                nodes[place] ^= swap;
                nodes[half + place] ^= swap;
            }
            nodes[half] ^= key ^ block_if(sums[0] ^ left, bit) ^ block_if(sums[1] ^ right, !bit);
        }
        Ok((ExtensionSeeds { delta, whole, punctured }, base.salts))
    }

    /// Fills whole tiles with the receiver's blocks, and returns the message for the sender.
    pub fn receive(&self, keys: &mut HashKeys, out: &mut [Block]) -> Vec<u8> {
        let mut message = Vec::with_capacity(out.len() / TILE * TILE_MESSAGE_BLOCKS);
        for out in out.chunks_exact_mut(TILE) {
            let mut tile = Tile::expand(&self.whole, &keys.cipher());
            let (choices, others) = tile.totals.split_at_mut(PLANE_BLOCKS);
            for total in others.chunks_mut(PLANE_BLOCKS) {
                xor_into(total, choices);
            }
            message.extend_from_slice(others);
            tile.planes[..PLANE_BLOCKS].copy_from_slice(choices);
            tile.transpose(out);
        }
        to_bytes(&message)
    }

    /// Fills whole tiles with the sender's blocks.
    pub fn send(&self, keys: &mut HashKeys, message: &[u8], out: &mut [Block]) {
        for (out, differences) in out.chunks_exact_mut(TILE).zip(from_bytes(message).chunks(TILE_MESSAGE_BLOCKS)) {
            let mut tile = Tile::expand(&self.punctured, &keys.cipher());
            for (bit, plane) in tile.planes.chunks_mut(PLANE_BLOCKS).enumerate().skip(DIGIT_BITS) {
                let difference = &differences[(bit / DIGIT_BITS - 1) * PLANE_BLOCKS..];
                for (lane, &fix) in plane.iter_mut().zip(difference) {
                    *lane ^= block_if(fix, *self.delta >> bit);
                }
            }
            tile.planes[..PLANE_BLOCKS].fill(0);
            tile.transpose(out);
        }
    }
}

/// Replaces a level's nodes by their left children and then their right ones. Returns the XOR of each side.
fn expand_level(nodes: &mut [Block], level: usize) -> [Block; 2] {
    let half = 1 << level;
    let mut sums = [0; 2];
    let mut children = Zeroizing::new([0; 2]);
    for place in 0..half {
        Cipher::new(nodes[place]).counter_mode(0, &mut *children);
        [nodes[place], nodes[half + place]] = *children;
        xor_into(&mut sums, &*children);
    }
    sums
}

struct Tile {
    /// The totals are `u` for each digit.
    totals: Blocks,
    /// The planes are `v` for each bit of `delta`.
    planes: Blocks,
}

impl Tile {
    fn expand(seeds: &[Block], cipher: &Cipher) -> Tile {
        let mut tile = Tile { totals: zeros(DIGITS * PLANE_BLOCKS), planes: zeros(base::COUNT * PLANE_BLOCKS) };
        let mut scratch = Zeroizing::new([[0; SEEDS * PLANE_BLOCKS]; 2]);
        let [counters, streams] = &mut *scratch;
        for (digit, seeds) in seeds.chunks(SEEDS).enumerate() {
            for (counters, seed) in counters.chunks_mut(PLANE_BLOCKS).zip(seeds) {
                for (counter, lane) in counters.iter_mut().zip(0..) {
                    *counter = seed ^ lane;
                }
            }
            cipher.hash(counters, streams);
            // Folding the upper half onto the lower takes the highest bit out of the seeds' numbers.
            for bit in (0..DIGIT_BITS).rev() {
                let (lower, upper) = streams[..(2 * PLANE_BLOCKS) << bit].split_at_mut(PLANE_BLOCKS << bit);
                let plane = &mut tile.planes[(digit * DIGIT_BITS + bit) * PLANE_BLOCKS..][..PLANE_BLOCKS];
                for stream in upper.chunks_exact(PLANE_BLOCKS) {
                    xor_into(plane, stream);
                }
                xor_into(lower, upper);
            }
            tile.totals[digit * PLANE_BLOCKS..][..PLANE_BLOCKS].copy_from_slice(&streams[..PLANE_BLOCKS]);
        }
        tile
    }

    /// Sets bit `b` of block `i` to bit `i` of plane `b`.
    fn transpose(mut self, out: &mut [Block]) {
        let planes = bytemuck::cast_slice_mut::<_, u64>(&mut self.planes).as_chunks_mut::<{ 2 * PLANE_BLOCKS }>().0;
        // All squares of 64 by 64 bits are transposed side by side.
        for step in [32, 16, 8, 4, 2, 1] {
            let mask = u64::MAX / ((1 << step) + 1);
            for group in planes.chunks_exact_mut(2 * step) {
                let (lower, upper) = group.split_at_mut(step);
                for (low, high) in lower.as_flattened_mut().iter_mut().zip(upper.as_flattened_mut()) {
                    let swap = (*low >> step ^ *high) & mask;
                    *low ^= swap << step;
                    *high ^= swap;
                }
            }
        }
        for (index, block) in out.iter_mut().enumerate() {
            let word = index / 64;
            let row = index % 64;
            *block = Block::from(planes[row][word]) | Block::from(planes[64 + row][word]) << 64;
        }
    }
}
