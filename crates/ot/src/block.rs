//! 128-bit blocks, and hashing them with AES.

use aes::Aes128Enc;
use aes::cipher::{BlockCipherEncrypt, KeyInit};
use zeroize::Zeroizing;

pub(crate) type Block = u128;
pub(crate) type Blocks = Zeroizing<Vec<Block>>;

pub(crate) const BLOCK_BYTES: usize = 16;

/// This many blocks are hashed at once. They fit the first cache, and leave no remainder when `aes` takes 8, 30 or 64
/// at a time, or when their bits are packed into words.
pub(crate) const CHUNK: usize = 960;

pub(crate) fn zeros(count: usize) -> Blocks {
    Zeroizing::new(vec![0; count])
}

/// Returns `block` if the lowest bit of `bit` is set, and else zero, without a branch.
#[inline]
pub(crate) fn block_if(block: Block, bit: Block) -> Block {
    block & (bit & 1).wrapping_neg()
}

#[inline]
pub(crate) fn xor_into(blocks: &mut [Block], others: &[Block]) {
    // The compiler puts narrower words in vector registers.
    let words: &mut [u64] = bytemuck::cast_slice_mut(blocks);
    let others: &[u64] = bytemuck::cast_slice(others);
    for (word, other) in words.iter_mut().zip(others) {
        *word ^= other;
    }
}

pub(crate) fn to_bytes(blocks: &[Block]) -> Vec<u8> {
    bytemuck::cast_slice(blocks).to_vec()
}

pub(crate) fn from_bytes(bytes: &[u8]) -> Vec<Block> {
    bytes.as_chunks().0.iter().map(|bytes| Block::from_ne_bytes(*bytes)).collect()
}

/// Fills `secret` from the operating system.
pub(crate) fn randomize<T: bytemuck::Pod>(secret: &mut [T]) {
    getrandom::fill(bytemuck::cast_slice_mut(secret)).expect("the operating system supplies randomness");
}

/// AES-128 under one key, which it wipes.
pub(crate) struct Cipher(Aes128Enc);

impl Cipher {
    pub fn new(key: Block) -> Cipher {
        Cipher(Aes128Enc::new(&key.to_le_bytes().into()))
    }

    /// Writes the encryptions of `first`, `first + 1` and so on.
    pub fn counter_mode(&self, first: u64, out: &mut [Block]) {
        for (block, counter) in out.iter_mut().zip(first..) {
            *block = counter.into();
        }
        self.0.encrypt_blocks(aes::Block::slice_as_chunks_mut(bytemuck::cast_slice_mut(out)).0);
    }

    /// Returns the cipher whose key is the encryption of `index`.
    pub fn derived(&self, index: u64) -> Cipher {
        let mut key = [0];
        self.counter_mode(index, &mut key);
        Cipher::new(key[0])
    }

    /// Computes `AES(x) ^ x`, which is correlation robust if AES is an ideal cipher (Guo, Katz, Wang and Yu, ePrint
    /// 2019/074). That is enough where no party chooses `x`.
    pub fn hash(&self, blocks: &[Block], out: &mut [Block]) {
        let input = aes::Block::slice_as_chunks(bytemuck::cast_slice(blocks)).0;
        let output = aes::Block::slice_as_chunks_mut(bytemuck::cast_slice_mut(out)).0;
        self.0.encrypt_blocks_b2b(input, output).expect("a hash has as many blocks as its input");
        xor_into(out, blocks);
    }
}

/// Public AES keys, which both parties draw alike and none of which comes twice.
///
/// Every use of the hash takes new ones. That keeps uses and forks apart, and it keeps an attacker from testing one
/// guess against all the blocks that were ever hashed (Guo, Katz, Wang, Weng and Yu, ePrint 2019/1168).
/// Deviation: a key serves up to [`CHUNK`] blocks and not one, so that AES runs at full speed. With the 127 secret bits
/// of `delta`, a search for it takes about 2^117 hashes, however many OTs there are.
pub(crate) struct HashKeys {
    source: Cipher,
    drawn: u64,
}

impl HashKeys {
    pub fn new(salt: Block) -> HashKeys {
        HashKeys { source: Cipher::new(salt), drawn: 0 }
    }

    pub fn cipher(&mut self) -> Cipher {
        self.drawn += 1;
        self.source.derived(self.drawn)
    }

    pub fn fork(&mut self) -> HashKeys {
        HashKeys { source: self.cipher(), drawn: 0 }
    }
}
