//! Transposes pairs of keys into the planes that a bit-sliced comparator reads. This is a sort's inner loop.

use super::bits::Bits;
use super::layout::{MAX_COMPONENTS, with_components};
use super::row_major::RowMajorBits;
use super::tile::{TILE_ROWS, Tile};
use crate::processor::{CacheLine, LineWriter};

/// Consecutive rows that are each paired with one row on the right.
#[derive(Clone, Copy)]
pub(crate) struct PairRun {
    pub left: u32,
    pub rows: u32,
    pub right: u32,
}

/// The components of a right key that all pairs of a tile have in common.
type Pivot = [u64; MAX_COMPONENTS];

/// Planes that give, for each bit of the keys and each pair, whether the keys differ there, and the right key's bit.
pub struct ComparisonPlanes<'a> {
    pairs: usize,
    bits: usize,
    components: usize,
    /// The lines are ordered by bit, then by tile, then by slot.
    differences: &'a [CacheLine],
    /// The lines are in the same order, and are written only for the tiles that have no pivot.
    rights: &'a [CacheLine],
    /// A tile has a pivot if all its pairs have the same right key.
    pivots: Vec<Option<Pivot>>,
}

/// Returns the distance in tiles from one bit's lines to the next one's. An odd number spreads them over
/// the cache's sets.
fn stride(pairs: usize) -> usize {
    pairs.div_ceil(TILE_ROWS) | 1
}

impl<'a> ComparisonPlanes<'a> {
    /// Returns the length of the buffer that [`ComparisonPlanes::load`] needs.
    pub(crate) fn lines_for(keys: &RowMajorBits, pairs: usize) -> usize {
        2 * keys.bits() * stride(pairs) * keys.components()
    }

    /// Transposes the keys of `runs`, which have `pairs` pairs in all. What `buffer` held does not matter.
    pub(crate) fn load(
        keys: &RowMajorBits,
        runs: &[PairRun],
        pairs: usize,
        buffer: &'a mut [CacheLine],
    ) -> ComparisonPlanes<'a> {
        let bits = keys.bits();
        let components = keys.components();
        let lines = ComparisonPlanes::lines_for(keys, pairs);
        let (differences, rights) = buffer[..lines].split_at_mut(lines / 2);
        let outputs = [LineWriter::new(differences), LineWriter::new(rights)];
        let writer = TileWriter { outputs, bits, stride: stride(pairs), pivots: Vec::with_capacity(stride(pairs)) };
        let pivots = with_components!(components, C => writer.fill(keys.rows::<C>(), runs));
        ComparisonPlanes { pairs, bits, components, differences, rights, pivots }
    }

    pub(crate) fn pairs(&self) -> usize {
        self.pairs
    }

    pub(crate) fn bits(&self) -> usize {
        self.bits
    }

    /// Returns one component of a tile's differences and right keys, at one bit.
    #[inline(always)]
    pub(crate) fn lines(&self, bit: usize, tile: usize, slot: usize) -> [CacheLine; 2] {
        let at = (bit * stride(self.pairs) + tile) * self.components + slot;
        let right = match &self.pivots[tile] {
            Some(pivot) => [(pivot[slot] >> bit & 1).wrapping_neg(); _],
            None => self.rights[at],
        };
        [self.differences[at], right]
    }

    /// Returns the plane of the differences and that of the right keys, at one bit.
    pub(crate) fn planes(&self, bit: usize) -> [Bits; 2] {
        [0, 1].map(|side| Bits::from_lines(self.components, self.pairs, |tile, slot| self.lines(bit, tile, slot)[side]))
    }
}

struct TileWriter<'a> {
    /// The first output takes the differences, and the second the right keys.
    outputs: [LineWriter<'a>; 2],
    bits: usize,
    stride: usize,
    pivots: Vec<Option<Pivot>>,
}

impl TileWriter<'_> {
    fn fill<const C: usize>(mut self, keys: &[[u64; C]], runs: &[PairRun]) -> Vec<Option<Pivot>> {
        let mut tiles = [(); 2].map(|()| [(); C].map(|()| Tile::new()));
        let set = |tiles: &mut [Tile; C], row: usize, words: [u64; C]| {
            for (tile, word) in tiles.iter_mut().zip(words) {
                tile.set_row(row, word);
            }
        };
        let mut filled = 0;
        for run in runs {
            let mut lefts = &keys[run.left as usize..][..run.rows as usize];
            let right = keys[run.right as usize];
            let difference = |left: &[u64; C]| std::array::from_fn(|slot| left[slot] ^ right[slot]);
            while !lefts.is_empty() {
                if filled == 0
                    && let Some((whole, rest)) = lefts.split_first_chunk::<TILE_ROWS>()
                {
                    for (row, left) in whole.iter().enumerate() {
                        set(&mut tiles[0], row, difference(left));
                    }
                    self.store(&mut tiles[..1], Some(std::array::from_fn(|slot| right[slot.min(C - 1)])));
                    lefts = rest;
                    continue;
                }
                let (these, rest) = lefts.split_at(lefts.len().min(TILE_ROWS - filled));
                for (row, left) in (filled..).zip(these) {
                    set(&mut tiles[0], row, difference(left));
                    set(&mut tiles[1], row, right);
                }
                lefts = rest;
                filled = (filled + these.len()) % TILE_ROWS;
                if filled == 0 {
                    self.store(&mut tiles, None);
                }
            }
        }
        // The last tile's other rows keep what they held. No reader looks past the last pair.
        if filled > 0 {
            self.store(&mut tiles, None);
        }
        self.pivots
    }

    /// Appends a tile's differences, and its right keys or else its pivot.
    fn store<const C: usize>(&mut self, tiles: &mut [[Tile; C]], pivot: Option<Pivot>) {
        for (tiles, output) in tiles.iter_mut().zip(&mut self.outputs) {
            for tile in tiles.iter_mut() {
                tile.transpose();
            }
            for bit in 0..self.bits {
                let first = (bit * self.stride + self.pivots.len()) * C;
                for (tile, at) in tiles.iter().zip(first..) {
                    output.write(at, &tile.lines()[bit]);
                }
            }
        }
        self.pivots.push(pivot);
    }
}
