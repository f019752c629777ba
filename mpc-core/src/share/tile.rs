//! Transposition between row words and bit planes.

use std::ops::Range;

use super::bits::{Bits, RUNS};
use crate::processor::{CacheLine, prefetch, with_vectors};

const LINE_WORDS: usize = 8;
pub(crate) const TILE_ROWS: usize = 64 * LINE_WORDS;

/// A tile touches more planes than the processor can follow, so it fetches this many words ahead in each.
const AHEAD: usize = 2 * LINE_WORDS;

/// Eight 64x64 bit matrices side by side. Their transposition needs no shuffle between vector lanes, and each plane
/// gets a whole cache line at once.
#[derive(Clone)]
#[repr(align(64))]
pub(crate) struct Tile([CacheLine; 64]);

impl Tile {
    pub fn new() -> Tile {
        Tile([[0; LINE_WORDS]; 64])
    }

    /// Turns up to [`TILE_ROWS`] row words into planes. Missing rows are zero.
    #[inline]
    pub fn load_rows(&mut self, words: impl ExactSizeIterator<Item = u64>) {
        if words.len() < TILE_ROWS {
            *self = Tile::new();
        }
        for (row, word) in words.enumerate() {
            self.set_row(row, word);
        }
        self.transpose();
    }

    #[inline]
    pub fn set_row(&mut self, row: usize, word: u64) {
        self.0[row % 64][row / 64 % LINE_WORDS] = word;
    }

    /// Writes one component of up to 64 planes, from `first_row` on. It follows [`Tile::load_rows`].
    #[inline]
    pub fn store_planes(&self, planes: &mut [Bits], slot: usize, first_row: usize) {
        for (bit, plane) in planes.iter_mut().enumerate().take(self.0.len()) {
            self.store_plane(bit, plane, slot, first_row);
        }
    }

    /// Does that for the plane of one bit of the row words.
    #[inline(always)]
    pub fn store_plane(&self, bit: usize, plane: &mut Bits, slot: usize, first_row: usize) {
        let words = &mut plane.component_mut(slot)[first_row / 64..];
        prefetch(words, AHEAD);
        match words.first_chunk_mut() {
            Some(whole) => *whole = self.0[bit],
            // One copy of variable length for both cases would be a call to `memcpy`.
            None => store_last(words, &self.0[bit]),
        }
    }

    /// Turns the XOR of some components of up to 64 planes, from `first_row` on, into row words.
    pub fn load_planes(&mut self, planes: &[&Bits], slots: Range<usize>, first_row: usize) {
        *self = Tile::new();
        for (plane, line) in planes.iter().zip(&mut self.0) {
            for slot in slots.clone() {
                let words = &plane.component(slot)[first_row / 64..];
                prefetch(words, AHEAD);
                // The first arm has a fixed length, so that it is vectorised.
                match words.first_chunk::<LINE_WORDS>() {
                    Some(whole) => {
                        for (x, y) in line.iter_mut().zip(whole) {
                            *x ^= y;
                        }
                    }
                    None => {
                        for (x, y) in line.iter_mut().zip(words) {
                            *x ^= y;
                        }
                    }
                }
            }
        }
        self.transpose();
    }

    /// Returns the word of one of this tile's rows, after [`Tile::load_planes`].
    #[inline]
    pub fn row(&self, row: usize) -> u64 {
        self.0[row % 64][row / 64 % LINE_WORDS]
    }

    /// Returns this tile's rows of each plane, after [`Tile::transpose`].
    #[inline]
    pub fn lines(&self) -> &[CacheLine; 64] {
        &self.0
    }

    pub fn transpose(&mut self) {
        with_vectors(
            #[inline(always)]
            || self.transpose_portable(),
        );
    }

    /// Uses Eklundh's method, which swaps the off-diagonal blocks at every scale.
    #[inline(always)]
    fn transpose_portable(&mut self) {
        self.swap_blocks::<5>();
        self.swap_blocks::<4>();
        self.swap_blocks::<3>();
        self.swap_blocks::<2>();
        self.swap_blocks::<1>();
        self.swap_blocks::<0>();
    }

    #[inline(always)]
    fn swap_blocks<const LEVEL: usize>(&mut self) {
        let size = 1 << LEVEL;
        for block in self.0.chunks_exact_mut(2 * size) {
            let (upper, lower) = block.split_at_mut(size);
            for (x, y) in upper.as_flattened_mut().iter_mut().zip(lower.as_flattened_mut()) {
                let change = (*x >> size ^ *y) & RUNS[LEVEL];
                *x ^= change << size;
                *y ^= change;
            }
        }
    }
}

#[cold]
#[inline(never)]
fn store_last(words: &mut [u64], line: &CacheLine) {
    words.copy_from_slice(&line[..words.len()]);
}

/// Transposes `rows` plain rows into planes: plane `8 * j + k` is bit `k` of byte `j`.
pub fn planes_from_rows(bytes: &[u8], bytes_per_row: usize, rows: usize) -> Vec<Vec<u64>> {
    let mut planes: Vec<Bits> = (0..8 * bytes_per_row).map(|_| Bits::zero(1, rows)).collect();
    let mut tile = Tile::new();
    let word = |rest: &[u8]| match rest.first_chunk() {
        // Bytes of the next row fall on planes that do not exist.
        Some(whole) => u64::from_le_bytes(*whole),
        None => rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    assert!(bytes.len() >= rows * bytes_per_row, "too few bytes for the rows");
    for first in (0..rows).step_by(TILE_ROWS) {
        for (limb, planes) in planes.chunks_mut(64).enumerate() {
            let rows = first..rows.min(first + TILE_ROWS);
            tile.load_rows(rows.map(|row| word(&bytes[row * bytes_per_row + 8 * limb..])));
            tile.store_planes(planes, 0, first);
        }
    }
    planes.into_iter().map(Bits::into_words).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::prg::{Prg, Seed};

    #[test]
    fn both_kernels_transpose() {
        let mut original = Tile::new();
        Prg::new(&Seed::default(), 0).fill(original.0.as_flattened_mut());
        for kernel in [Tile::transpose, Tile::transpose_portable] {
            let mut tile = original.clone();
            kernel(&mut tile);
            for (row, bit) in (0..TILE_ROWS).flat_map(|row| (0..64).map(move |bit| (row, bit))) {
                assert_eq!(tile.0[bit][row / 64] >> (row % 64) & 1, original.row(row) >> bit & 1);
            }
        }
    }
}
