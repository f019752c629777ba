//! SoftSpokenOT for parties that follow the protocol (Roy, Crypto 2022, ePrint 2022/192), with `k = 4` and the
//! repetition code. It sends a quarter of what IKNP does.
//!
//! `delta` is cut into 32 digits of four bits. For each, the chooser has 16 seeds, and the sender all but the one that
//! the digit numbers. Let `u` be the XOR of all seeds' streams, and `v[b]` that of the seeds whose number has bit `b`.
//! The sender numbers its seeds relative to the digit, and so gets `v[b] ^ u * digit[b]` without the missing one. The
//! chooser then sends how each digit's `u` differs from the first's, which becomes its choice bits.
//!
//! Deviations: a seed's stream is the hash of `seed ^ counter` under fresh public keys, so that forks can share seeds;
//! and the lowest bit of `delta` is 1 and that of `q` is 0, so that a chooser's block carries its choice. That leaves
//! 127 secret bits in `delta`.

use orq_net::Stream;
use zeroize::Zeroizing;

use crate::base;
use crate::block::{BLOCK_BYTES, Block, Blocks, Cipher, Keys, from_bytes, kept, randomize, to_bytes, xor_into, zeros};
use crate::error::Result;
use crate::wire::exchange;

const DIGIT_BITS: usize = 4;
const DIGITS: usize = base::COUNT / DIGIT_BITS;
const SEEDS: usize = 1 << DIGIT_BITS;

/// OTs are made this many at a time.
pub(crate) const TILE: usize = 1024;
/// The blocks that hold one bit of each OT of a tile.
const LANES: usize = TILE / 128;
const TILE_MESSAGE_BLOCKS: usize = (DIGITS - 1) * LANES;

pub(crate) const SETUP_BYTES: usize = 2 * base::COUNT * BLOCK_BYTES;

/// What the chooser sends for `count` OTs, in whole tiles.
pub(crate) fn message_bytes(count: usize) -> usize {
    count / TILE * TILE_MESSAGE_BLOCKS * BLOCK_BYTES
}

/// One party's long-lived secrets, for both directions.
pub(crate) struct Seeds {
    pub delta: Zeroizing<Block>,
    /// For choosing: all seeds of each digit of the peer's `delta`.
    whole: Blocks,
    /// For sending: seed `x ^ digit` in place `x`. Place 0 means nothing.
    punctured: Blocks,
}

impl Seeds {
    /// Also gives a public salt for each party.
    pub fn agree(stream: &mut Stream) -> Result<(Seeds, [Block; 2])> {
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
                let [left, right] = grow(nodes, level);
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
            let [left, right] = grow(nodes, level);
            // The unknown node's children are in places 0 and `half`. This swap keeps the unknown one of them in 0.
            for place in 0..half {
                let swap = kept(nodes[place] ^ nodes[half + place], bit);
                nodes[place] ^= swap;
                nodes[half + place] ^= swap;
            }
            nodes[half] ^= key ^ kept(sums[0] ^ left, bit) ^ kept(sums[1] ^ right, !bit);
        }
        Ok((Seeds { delta, whole, punctured }, base.salts))
    }

    /// Fills whole tiles with the chooser's blocks, and gives the message for the sender.
    pub fn choose(&self, keys: &mut Keys, out: &mut [Block]) -> Vec<u8> {
        let mut message = Vec::with_capacity(out.len() / TILE * TILE_MESSAGE_BLOCKS);
        for out in out.chunks_exact_mut(TILE) {
            let mut tile = Tile::expand(&self.whole, &keys.cipher());
            let (choices, others) = tile.totals.split_at_mut(LANES);
            for total in others.chunks_mut(LANES) {
                xor_into(total, choices);
            }
            message.extend_from_slice(others);
            tile.planes[..LANES].copy_from_slice(choices);
            tile.transpose(out);
        }
        to_bytes(&message)
    }

    /// Fills whole tiles with the sender's blocks.
    pub fn send(&self, keys: &mut Keys, message: &[u8], out: &mut [Block]) {
        for (out, differences) in out.chunks_exact_mut(TILE).zip(from_bytes(message).chunks(TILE_MESSAGE_BLOCKS)) {
            let mut tile = Tile::expand(&self.punctured, &keys.cipher());
            for (bit, plane) in tile.planes.chunks_mut(LANES).enumerate().skip(DIGIT_BITS) {
                let difference = &differences[(bit / DIGIT_BITS - 1) * LANES..];
                for (lane, &fix) in plane.iter_mut().zip(difference) {
                    *lane ^= kept(fix, *self.delta >> bit);
                }
            }
            tile.planes[..LANES].fill(0);
            tile.transpose(out);
        }
    }
}

/// Replaces a level's nodes by their left children and then their right ones. Gives the XOR of each side.
fn grow(nodes: &mut [Block], level: usize) -> [Block; 2] {
    let half = 1 << level;
    let mut sums = [0; 2];
    let mut children = Zeroizing::new([0; 2]);
    for place in 0..half {
        Cipher::new(nodes[place]).count(0, &mut *children);
        [nodes[place], nodes[half + place]] = *children;
        xor_into(&mut sums, &*children);
    }
    sums
}

struct Tile {
    /// `u` for each digit.
    totals: Blocks,
    /// `v` for each bit of `delta`.
    planes: Blocks,
}

impl Tile {
    fn expand(seeds: &[Block], cipher: &Cipher) -> Tile {
        let mut tile = Tile { totals: zeros(DIGITS * LANES), planes: zeros(base::COUNT * LANES) };
        let mut scratch = Zeroizing::new([[0; SEEDS * LANES]; 2]);
        let [counters, streams] = &mut *scratch;
        for (digit, seeds) in seeds.chunks(SEEDS).enumerate() {
            for (counters, seed) in counters.chunks_mut(LANES).zip(seeds) {
                for (counter, lane) in counters.iter_mut().zip(0..) {
                    *counter = seed ^ lane;
                }
            }
            cipher.hash(counters, streams);
            // Folding the upper half onto the lower takes the highest bit out of the seeds' numbers.
            for bit in (0..DIGIT_BITS).rev() {
                let (lower, upper) = streams[..(2 * LANES) << bit].split_at_mut(LANES << bit);
                let plane = &mut tile.planes[(digit * DIGIT_BITS + bit) * LANES..][..LANES];
                for stream in upper.chunks_exact(LANES) {
                    xor_into(plane, stream);
                }
                xor_into(lower, upper);
            }
            tile.totals[digit * LANES..][..LANES].copy_from_slice(&streams[..LANES]);
        }
        tile
    }

    /// Bit `b` of block `i` is bit `i` of plane `b`.
    fn transpose(mut self, out: &mut [Block]) {
        let planes = bytemuck::cast_slice_mut::<_, u64>(&mut self.planes).as_chunks_mut::<{ 2 * LANES }>().0;
        // Transposes all squares of 64 by 64 bits side by side.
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
