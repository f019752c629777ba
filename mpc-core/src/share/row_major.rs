//! Boolean shares held row by row, for picking rows at public positions.

use std::ops::Range;

use super::bits::Bits;
use super::layout::with_components;
use super::reorder::{Swap, swap_all};
use super::tile::{TILE_ROWS, Tile};

/// Up to 64 planes as one word for each row and component. A row's components are adjacent, so that it takes one
/// cache miss.
#[derive(Clone)]
pub(crate) struct RowMajorBits {
    bits: usize,
    components: usize,
    words: Vec<u64>,
}

impl RowMajorBits {
    /// Transposes 1 to 64 planes.
    pub fn new(planes: &[&Bits]) -> RowMajorBits {
        let rows = planes[0].rows();
        let components = planes[0].components();
        let mut table = RowMajorBits { bits: planes.len(), components, words: vec![0; rows * components] };
        table.xor_rows(planes, |row| [row]);
        table
    }

    pub fn without_rows(components: usize, bits: usize) -> RowMajorBits {
        RowMajorBits { bits, components, words: Vec::new() }
    }

    pub fn bits(&self) -> usize {
        self.bits
    }

    pub fn components(&self) -> usize {
        self.components
    }

    /// Returns each row's words. `COMPONENTS` must be the number of components.
    #[inline]
    pub fn rows<const COMPONENTS: usize>(&self) -> &[[u64; COMPONENTS]] {
        self.words.as_chunks().0
    }

    /// Returns the planes of all rows.
    pub fn to_planes(&self) -> Vec<Bits> {
        let rows = self.words.len() / self.components;
        self.planes(rows, |tile, slot, span| tile.load_rows(span.map(|row| self.word(row as u32, slot))))
    }

    /// Makes a table like this one of other words.
    pub fn with_words(&self, words: Vec<u64>) -> RowMajorBits {
        RowMajorBits { words, ..*self }
    }

    pub fn words(&self) -> &Vec<u64> {
        &self.words
    }

    pub fn words_mut(&mut self) -> &mut [u64] {
        &mut self.words
    }

    /// Exchanges these pairs of rows, one after another.
    pub fn swap(&mut self, swaps: &[Swap]) {
        with_components!(self.components, C => swap_all(self.words.as_chunks_mut::<C>().0, swaps));
    }

    /// Returns the planes of these rows.
    pub fn pick(&self, rows: &[u32]) -> Vec<Bits> {
        self.planes(rows.len(), |tile, slot, span| tile.load_rows(rows[span].iter().map(|&row| self.word(row, slot))))
    }

    /// Returns the planes of each of these rows XOR the row that is `distance` after it.
    pub fn differences(&self, rows: &[u32], distance: u32) -> Vec<Bits> {
        self.planes(rows.len(), |tile, slot, span| {
            tile.load_rows(rows[span].iter().map(|&row| self.word(row, slot) ^ self.word(row + distance, slot)));
        })
    }

    /// XORs another table's rows into these, from row `first` on.
    pub fn xor_at(&mut self, first: usize, other: &RowMajorBits) {
        for (word, other) in self.words[first * self.components..].iter_mut().zip(&other.words) {
            *word ^= other;
        }
    }

    /// XORs row `i` of `planes` into each of the rows `targets(i)`.
    pub fn xor_rows<const N: usize>(&mut self, planes: &[&Bits], targets: impl Fn(usize) -> [usize; N]) {
        let rows = planes[0].rows();
        let mut tile = Tile::new();
        for first in (0..rows).step_by(TILE_ROWS) {
            for slot in 0..self.components {
                tile.load_planes(planes, slot..slot + 1, first);
                for row in first..rows.min(first + TILE_ROWS) {
                    for target in targets(row) {
                        self.words[target * self.components + slot] ^= tile.row(row - first);
                    }
                }
            }
        }
    }

    #[inline]
    fn word(&self, row: u32, slot: usize) -> u64 {
        self.words[row as usize * self.components + slot]
    }

    fn planes(&self, rows: usize, load: impl Fn(&mut Tile, usize, Range<usize>)) -> Vec<Bits> {
        let mut planes: Vec<Bits> = (0..self.bits).map(|_| Bits::zero(self.components, rows)).collect();
        let mut tile = Tile::new();
        for first in (0..rows).step_by(TILE_ROWS) {
            for slot in 0..self.components {
                load(&mut tile, slot, first..rows.min(first + TILE_ROWS));
                tile.store_planes(&mut planes, slot, first);
            }
        }
        planes
    }
}
