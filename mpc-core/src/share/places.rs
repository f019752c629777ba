//! Pairs of keys, turned into planes for comparing. This is a sort's inner loop.

use super::bits::Bits;
use super::with_components;

use super::MAX_COMPONENTS;
use super::records::Records;
use super::tile::{TILE_ROWS, Tile};
use crate::processor::{Line, Output};

/// Consecutive rows that are each paired with one row on the right.
#[derive(Clone, Copy)]
pub(crate) struct Run {
    pub left: u32,
    pub rows: u32,
    pub right: u32,
}

type Pivot = [u64; MAX_COMPONENTS];

/// For each place of the keys and each pair, whether the two keys differ there, and the right key's bit.
pub struct Places<'a> {
    pairs: usize,
    bits: usize,
    components: usize,
    /// By place, tile and component.
    differences: &'a [Line],
    /// Likewise, but only for the tiles that have no pivot.
    rights: &'a [Line],
    /// For each tile, the right key if all its pairs have the same.
    pivots: Vec<Option<Pivot>>,
}

/// The tiles from one place to the next. An odd number spreads the places over the cache's sets.
fn stride(pairs: usize) -> usize {
    pairs.div_ceil(TILE_ROWS) | 1
}

impl<'a> Places<'a> {
    /// The length of the buffer that [`Places::load`] needs.
    pub(crate) fn lines_for(keys: &Records, pairs: usize) -> usize {
        2 * keys.bits() * stride(pairs) * keys.components()
    }

    /// `runs` have `pairs` pairs in all. What `buffer` held does not matter.
    pub(crate) fn load(keys: &Records, runs: &[Run], pairs: usize, buffer: &'a mut [Line]) -> Places<'a> {
        let bits = keys.bits();
        let components = keys.components();
        let lines = Places::lines_for(keys, pairs);
        let (differences, rights) = buffer[..lines].split_at_mut(lines / 2);
        let outputs = [Output::new(differences), Output::new(rights)];
        let writer = Writer { outputs, bits, stride: stride(pairs), pivots: Vec::with_capacity(stride(pairs)) };
        let pivots = with_components!(components, C => writer.fill(keys.rows::<C>(), runs));
        Places { pairs, bits, components, differences, rights, pivots }
    }

    pub(crate) fn pairs(&self) -> usize {
        self.pairs
    }

    pub(crate) fn bits(&self) -> usize {
        self.bits
    }

    /// One component of a tile's differences and right bits in one place.
    #[inline(always)]
    pub(crate) fn lines(&self, bit: usize, tile: usize, slot: usize) -> [Line; 2] {
        let at = (bit * stride(self.pairs) + tile) * self.components + slot;
        let right = match &self.pivots[tile] {
            Some(pivot) => [(pivot[slot] >> bit & 1).wrapping_neg(); _],
            None => self.rights[at],
        };
        [self.differences[at], right]
    }

    /// The differences and the right bits in one place.
    pub(crate) fn planes(&self, bit: usize) -> [Bits; 2] {
        [0, 1].map(|side| Bits::from_lines(self.components, self.pairs, |tile, slot| self.lines(bit, tile, slot)[side]))
    }
}

struct Writer<'a> {
    /// The differences and the right keys.
    outputs: [Output<'a>; 2],
    bits: usize,
    stride: usize,
    pivots: Vec<Option<Pivot>>,
}

impl Writer<'_> {
    fn fill<const C: usize>(mut self, keys: &[[u64; C]], runs: &[Run]) -> Vec<Option<Pivot>> {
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
            tiles.iter_mut().for_each(Tile::transpose);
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
