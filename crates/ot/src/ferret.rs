//! Silent OT: Ferret with regular noise, in its semi-honest form (Yang, Weng, Lan, Zhang and Wang, CCS 2020, ePrint
//! 2020/924), on the correlated trees of Half-Tree (Guo and others, Eurocrypt 2023, ePrint 2022/1431).
//!
//! An iteration spends [`INPUTS`] OTs. Those for the trees give a long vector of OTs whose choice bits are zero but for
//! one leaf in each tree. To each leaf both parties add ten of the others, picked by a public matrix. The choice bits
//! are then samples of learning parity with noise (LPN), and look random. The first outputs feed the next iteration.
//!
//! The parameters are the set `ferret_b9` of the EMP toolkit (`docs/lpn-security.md` of emp-ot, at commit e284a34):
//! 1,228,800 samples, a secret of 65,536 bits, 2,400 noisy places and ten terms a row. That page puts the cheapest
//! known attack, an algebraic one on the sparse rows, at 2^144 steps. It puts EMP's earlier sets, which have half as
//! much noise, at 2^111 to 2^121, so the trees must not be made deeper to save bytes. The secret takes 1 MB of cache.
//!
//! Deviations: the noisy leaf is the one that the OTs' random choices spell, so the receiver sends nothing; a tree's
//! first level is an OT itself, so it needs no message; the leaves of ten trees are interleaved, which only reorders
//! the rows of a random matrix; and each ten trees hash under a key of their own, where Half-Tree has one fixed key.

use crate::block::{BLOCK_BYTES, Block, Blocks, CHUNK, Cipher, HashKeys, from_bytes, to_bytes, xor_into, zeros};

const SECRET: usize = 1 << 16;
const TREES: usize = 2400;
const DEPTH: usize = 9;
const TERMS: usize = 10;

pub(crate) const INPUTS: usize = SECRET + TREES * DEPTH;
/// An iteration gives this many OTs beyond the next one's inputs.
pub(crate) const OUTPUTS: usize = (TREES << DEPTH) - INPUTS;
/// The sender sends this much for an iteration.
pub(crate) const MESSAGE_BYTES: usize = TREES * (DEPTH - 1) * BLOCK_BYTES;

/// A group of this many trees is expanded side by side, to keep AES busy near their roots.
const TREES_PER_GROUP: usize = 10;
const GROUPS: usize = TREES / TREES_PER_GROUP;
const LEAVES: usize = TREES_PER_GROUP << DEPTH;

/// The XOR of a tree's left nodes, masked by an OT's block, for each level but the first and each tree of a group.
type LevelSums = [[Block; TREES_PER_GROUP]; DEPTH - 1];

enum Role {
    Sender { delta: zeroize::Zeroizing<Block> },
    Receiver { sums: Vec<Block> },
}

/// One iteration, whose outputs are computed a group at a time as they are drawn.
pub(crate) struct Iteration {
    role: Role,
    inputs: Blocks,
    /// Each group derives the key of its hash from this, so that a guess at `delta` can be tested against that group's
    /// punctured nodes alone.
    tree_keys: Cipher,
    matrix: Cipher,
    /// The outputs of the group that was computed last.
    leaves: Blocks,
    scratch: Blocks,
    drawn: usize,
}

impl Iteration {
    /// Starts the sender's side, and also returns its message. The trees are expanded for that and again when they are
    /// drawn, which spares 14 MB.
    pub fn send(inputs: Blocks, keys: &mut HashKeys, delta: Block) -> (Iteration, Vec<u8>) {
        let mut iteration = Iteration::new(Role::Sender { delta: delta.into() }, inputs, keys);
        let sums: Vec<LevelSums> = (0..GROUPS).map(|group| iteration.expand(group)).collect();
        (iteration, to_bytes(sums.as_flattened().as_flattened()))
    }

    /// Starts the receiver's side, given the sender's message.
    pub fn receive(inputs: Blocks, keys: &mut HashKeys, message: &[u8]) -> Iteration {
        Iteration::new(Role::Receiver { sums: from_bytes(message) }, inputs, keys)
    }

    fn new(role: Role, inputs: Blocks, keys: &mut HashKeys) -> Iteration {
        let tree_keys = keys.cipher();
        let matrix = keys.cipher();
        Iteration { role, inputs, tree_keys, matrix, leaves: zeros(LEAVES), scratch: zeros(CHUNK), drawn: 0 }
    }

    pub fn left(&self) -> usize {
        GROUPS * LEAVES - self.drawn
    }

    /// Writes the next outputs, of which enough are [`left`](Iteration::left).
    pub fn draw(&mut self, mut out: &mut [Block]) {
        while !out.is_empty() {
            let group = self.drawn / LEAVES;
            let first = self.drawn % LEAVES;
            if first == 0 {
                self.expand(group);
                self.encode(group);
            }
            let (piece, rest) = out.split_at_mut(out.len().min(LEAVES - first));
            piece.copy_from_slice(&self.leaves[first..first + piece.len()]);
            self.drawn += piece.len();
            out = rest;
        }
    }

    /// Expands a group's trees. Node `n` of tree `t` is in place `n * TREES_PER_GROUP + t`. Only a sender uses the
    /// sums.
    ///
    /// Each level of the sender's tree XORs to `delta`. The receiver lacks one node, the punctured one, and holds that
    /// node XOR `delta` in its place, so each of its levels XORs to zero.
    fn expand(&mut self, group: usize) -> LevelSums {
        let ots = self.inputs[SECRET + group * TREES_PER_GROUP * DEPTH..].as_chunks::<TREES_PER_GROUP>().0;
        let nodes = &mut self.leaves[..];
        let hash = self.tree_keys.derived(group as u64);
        let offset = if let Role::Sender { delta } = &self.role { **delta } else { 0 };
        let off_choice = |ot: Block| !ot as usize & 1;
        let mut punctured = [0; TREES_PER_GROUP];
        for (tree, &ot) in ots[0].iter().enumerate() {
            nodes[tree] = ot;
            nodes[TREES_PER_GROUP + tree] = ot ^ offset;
            punctured[tree] = tree + off_choice(ot) * TREES_PER_GROUP;
        }
        let mut masked = LevelSums::default();
        for level in 1..DEPTH {
            let half = TREES_PER_GROUP << level;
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
                for nodes in left.as_chunks::<TREES_PER_GROUP>().0 {
                    xor_into(sums, nodes);
                }
            }
            if let Role::Receiver { sums: theirs } = &self.role {
                let theirs = &theirs[(group * (DEPTH - 1) + level - 1) * TREES_PER_GROUP..];
                for (tree, node) in punctured.iter_mut().enumerate() {
                    // All else cancels, and leaves the error in the punctured node's child on the side of the choice.
                    let error = sums[tree] ^ theirs[tree];
                    left[*node] ^= error;
                    right[*node] ^= error;
                    *node += off_choice(ots[level][tree]) * half;
                }
            }
        }
        for leaf in nodes.iter_mut() {
            *leaf &= !1;
        }
        if let Role::Receiver { .. } = self.role {
            for &node in &punctured {
                nodes[node] |= 1;
            }
        }
        masked
    }

    /// Adds the matrix times the secret to the leaves. A row is ten independent 16-bit places.
    fn encode(&mut self, group: usize) {
        const ROWS: usize = CHUNK * 8 / TERMS;
        let secret: &[[u32; 4]; SECRET] =
            bytemuck::cast_slice(&self.inputs).first_chunk().expect("the inputs are whole");
        let leaves: &mut [[u32; 4]] = bytemuck::cast_slice_mut(&mut self.leaves);
        for (piece, leaves) in leaves.chunks_mut(ROWS).enumerate() {
            let places = &mut self.scratch[..leaves.len() * TERMS / 8];
            self.matrix.counter_mode(((group as u64) << 32) + (piece * CHUNK) as u64, places);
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
        Cipher::new(1).counter_mode(0, &mut inputs[SECRET..]);
        let mut iteration = Iteration::receive(inputs, &mut HashKeys::new(2), &vec![0; MESSAGE_BYTES]);
        let mut leaves = zeros(LEAVES);
        let mut trees = 0;
        let mut places = [0; 1 << DEPTH];
        assert_eq!((iteration.left(), SECRET), (1_228_800, 65_536));
        while iteration.left() > 0 {
            iteration.draw(&mut leaves);
            for tree in 0..TREES_PER_GROUP {
                let noisy =
                    Vec::from_iter((0..places.len()).filter(|leaf| leaves[leaf * TREES_PER_GROUP + tree] & 1 == 1));
                assert_eq!(noisy.len(), 1);
                trees += 1;
                places[noisy[0]] = 1;
            }
        }
        // 2,400 uniform draws miss five of the 512 places on average.
        assert!(trees == 2400 && places.iter().sum::<usize>() > 490);
    }
}
