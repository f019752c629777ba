//! Silent OT: Ferret with regular noise, for parties that follow the protocol (Yang, Weng, Lan, Zhang and Wang, CCS
//! 2020, ePrint 2020/924), on the correlated trees of Half-Tree (Guo and others, Eurocrypt 2023, ePrint 2022/1431).
//!
//! An iteration spends [`INPUTS`] OTs. Those for the trees give a long vector of OTs whose choice bits are zero but for
//! one leaf in each tree. To each leaf both parties add ten of the others, picked by a public matrix. The choice bits
//! are then samples of learning parity with noise (LPN), and look random. The first outputs feed the next iteration.
//!
//! The parameters are the set `ferret_b9` of the EMP toolkit (`docs/lpn-security.md` of emp-ot, at commit e284a34):
//! 1,228,800 samples, a secret of 65,536 bits, 2,400 noisy places and ten terms a row. That page puts the cheapest known
//! attack, an algebraic one on the sparse rows, at 2^144 steps. It puts EMP's earlier sets, which have half as much
//! noise, at 2^111 to 2^121, so the trees must not be made deeper to save bytes. The secret takes 1 MB of cache.
//!
//! Deviations: the noisy leaf is the one that the OTs' random choices spell, so the chooser sends nothing; a tree's
//! first level is an OT itself, so it needs no message; the leaves of ten trees are interleaved, which only reorders
//! the rows of a random matrix; and each ten trees hash under a key of their own, where Half-Tree has one fixed key.

use crate::block::{BLOCK_BYTES, Block, Blocks, CHUNK, Cipher, Keys, from_bytes, to_bytes, xor_into, zeros};

const SECRET: usize = 1 << 16;
const TREES: usize = 2400;
const DEPTH: usize = 9;
const TERMS: usize = 10;

pub(crate) const INPUTS: usize = SECRET + TREES * DEPTH;
/// What an iteration gives beyond the next one's inputs.
pub(crate) const OUTPUTS: usize = (TREES << DEPTH) - INPUTS;
/// What the sender sends for an iteration.
pub(crate) const MESSAGE_BYTES: usize = TREES * (DEPTH - 1) * BLOCK_BYTES;

/// Trees that grow side by side, to keep AES busy near their roots.
const GROVE: usize = 10;
const GROVES: usize = TREES / GROVE;
const LEAVES: usize = GROVE << DEPTH;

/// For each tree of a grove and each level but the first, the XOR of its left nodes under an OT's block.
type Sums = [[Block; GROVE]; DEPTH - 1];

enum Role {
    Sender { delta: zeroize::Zeroizing<Block> },
    Chooser { sums: Vec<Block> },
}

/// One iteration, whose outputs are computed a grove at a time as they are drawn.
pub(crate) struct Iteration {
    role: Role,
    inputs: Blocks,
    /// Gives each grove the key of its hash, so that a guess at `delta` can be tested against that grove's holes alone.
    tree_keys: Cipher,
    matrix: Cipher,
    /// The outputs of the grove that was computed last.
    leaves: Blocks,
    scratch: Blocks,
    drawn: usize,
}

impl Iteration {
    /// Also gives the message for the chooser. The trees are grown for it and again when drawn, which spares 14 MB.
    pub fn send(inputs: Blocks, keys: &mut Keys, delta: Block) -> (Iteration, Vec<u8>) {
        let mut iteration = Iteration::new(Role::Sender { delta: delta.into() }, inputs, keys);
        let sums: Vec<Sums> = (0..GROVES).map(|grove| iteration.grow(grove)).collect();
        (iteration, to_bytes(sums.as_flattened().as_flattened()))
    }

    pub fn choose(inputs: Blocks, keys: &mut Keys, message: &[u8]) -> Iteration {
        Iteration::new(Role::Chooser { sums: from_bytes(message) }, inputs, keys)
    }

    fn new(role: Role, inputs: Blocks, keys: &mut Keys) -> Iteration {
        let tree_keys = keys.cipher();
        let matrix = keys.cipher();
        Iteration { role, inputs, tree_keys, matrix, leaves: zeros(LEAVES), scratch: zeros(CHUNK), drawn: 0 }
    }

    pub fn left(&self) -> usize {
        GROVES * LEAVES - self.drawn
    }

    /// The next outputs, of which enough are [`left`](Iteration::left).
    pub fn draw(&mut self, mut out: &mut [Block]) {
        while !out.is_empty() {
            let grove = self.drawn / LEAVES;
            let first = self.drawn % LEAVES;
            if first == 0 {
                self.grow(grove);
                self.encode(grove);
            }
            let (piece, rest) = out.split_at_mut(out.len().min(LEAVES - first));
            piece.copy_from_slice(&self.leaves[first..first + piece.len()]);
            self.drawn += piece.len();
            out = rest;
        }
    }

    /// Grows a grove's leaves. Node `n` of tree `t` is in place `n * GROVE + t`. The sums mean something to a sender.
    ///
    /// Each level of the sender's tree XORs to `delta`. The chooser lacks one node, the hole, and holds that node XOR
    /// `delta` in its place, so each of its levels XORs to zero.
    fn grow(&mut self, grove: usize) -> Sums {
        let ots = self.inputs[SECRET + grove * GROVE * DEPTH..].as_chunks::<GROVE>().0;
        let nodes = &mut self.leaves[..];
        let hash = self.tree_keys.derived(grove as u64);
        let offset = if let Role::Sender { delta } = &self.role { **delta } else { 0 };
        let off_choice = |ot: Block| !ot as usize & 1;
        let mut holes = [0; GROVE];
        for (tree, &ot) in ots[0].iter().enumerate() {
            nodes[tree] = ot;
            nodes[GROVE + tree] = ot ^ offset;
            holes[tree] = tree + off_choice(ot) * GROVE;
        }
        let mut masked = Sums::default();
        for level in 1..DEPTH {
            let half = GROVE << level;
            let (left, right) = nodes[..2 * half].split_at_mut(half);
            let sums = &mut masked[level - 1];
            *sums = ots[level];
            for (left, right) in left.chunks_mut(CHUNK).zip(right.chunks_mut(CHUNK)) {
                right.copy_from_slice(left);
                let mixed = &mut self.scratch[..left.len()];
                for (mixed, &node) in mixed.iter_mut().zip(&*left) {
                    *mixed = orthomorphism(node);
                }
                hash.hash(mixed, left);
                xor_into(right, left);
                for nodes in left.as_chunks::<GROVE>().0.iter() {
                    xor_into(sums, nodes);
                }
            }
            if let Role::Chooser { sums: theirs } = &self.role {
                let theirs = &theirs[(grove * (DEPTH - 1) + level - 1) * GROVE..];
                for (tree, hole) in holes.iter_mut().enumerate() {
                    // All else cancels, and leaves the error in the hole's child on the side of the choice.
                    let error = sums[tree] ^ theirs[tree];
                    left[*hole] ^= error;
                    right[*hole] ^= error;
                    *hole += off_choice(ots[level][tree]) * half;
                }
            }
        }
        for leaf in nodes.iter_mut() {
            *leaf &= !1;
        }
        if let Role::Chooser { .. } = self.role {
            for &hole in holes.iter() {
                nodes[hole] |= 1;
            }
        }
        masked
    }

    /// Adds the matrix times the secret to the leaves. A row is ten independent 16-bit places.
    fn encode(&mut self, grove: usize) {
        const ROWS: usize = CHUNK * 8 / TERMS;
        let secret: &[[u32; 4]; SECRET] =
            bytemuck::cast_slice(&self.inputs).first_chunk().expect("the inputs are whole");
        let leaves: &mut [[u32; 4]] = bytemuck::cast_slice_mut(&mut self.leaves);
        for (piece, leaves) in leaves.chunks_mut(ROWS).enumerate() {
            let places = &mut self.scratch[..leaves.len() * TERMS / 8];
            self.matrix.count(((grove as u64) << 32) + (piece * CHUNK) as u64, places);
            for (leaf, row) in leaves.iter_mut().zip(bytemuck::cast_slice::<_, u16>(places).as_chunks::<TERMS>().0) {
                *leaf = row.iter().fold(*leaf, |sum, &place| {
                    let term = secret[usize::from(place)];
                    std::array::from_fn(|lane| sum[lane] ^ term[lane])
                });
            }
        }
    }
}

/// Makes the hash robust to circular correlations, as the trees need (ePrint 2019/074).
#[inline]
fn orthomorphism(block: Block) -> Block {
    block.rotate_left(64) ^ (block >> 64 << 64)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With a secret of zeros, the choice bits are the bare noise.
    #[test]
    fn the_noise_is_regular_and_as_dense_as_the_published_set() {
        let mut inputs = zeros(INPUTS);
        Cipher::new(1).count(0, &mut inputs[SECRET..]);
        let mut iteration = Iteration::choose(inputs, &mut Keys::new(2), &vec![0; MESSAGE_BYTES]);
        let mut leaves = zeros(LEAVES);
        let mut trees = 0;
        let mut places = [0; 1 << DEPTH];
        assert_eq!((iteration.left(), SECRET), (1_228_800, 65_536));
        while iteration.left() > 0 {
            iteration.draw(&mut leaves);
            for tree in 0..GROVE {
                let noisy = Vec::from_iter((0..places.len()).filter(|leaf| leaves[leaf * GROVE + tree] & 1 == 1));
                assert_eq!(noisy.len(), 1);
                trees += 1;
                places[noisy[0]] = 1;
            }
        }
        // 2,400 uniform draws miss five of the 512 places on average.
        assert!(trees == 2400 && places.iter().sum::<usize>() > 490);
    }
}
