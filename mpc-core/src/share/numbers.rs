//! Arithmetic shares: one element of the ring of integers modulo `2^width` for each row.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use ethnum::U256;
use orq_cost::{MAX_RING_BITS, Pattern};

use super::bits::Bits;
use super::layout::Layout;
use super::tile::{TILE_ROWS, Tile};
use super::wire;
use super::word::{Word, merge, prefix_sum, sum, with_word, word_bytes};
use crate::prg::Prg;

/// Shares of numbers modulo `2^width`.
#[derive(Clone)]
pub struct Numbers {
    rows: usize,
    width: u32,
    components: usize,
    /// The components lie one after another, in the narrowest word. Bits past `width` mean nothing and are never sent.
    /// A clone uses the same storage until one of the two is written.
    storage: Arc<Vec<u64>>,
}

impl fmt::Debug for Numbers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Numbers({} rows of {} bits, redacted)", self.rows, self.width)
    }
}

impl Numbers {
    pub fn constant(layout: Layout, rows: usize, width: u32, value: U256) -> Numbers {
        let mut numbers = Numbers::zero(layout.components(), rows, width);
        if let Some(slot) = layout.constant_slot() {
            with_word!(width, W => numbers.component_mut(slot).fill(W::from_wide(value)));
        }
        numbers
    }

    /// Makes shares of these rows' public numbers.
    pub fn row_numbers(layout: Layout, rows: Range<usize>, width: u32) -> Numbers {
        let mut numbers = Numbers::zero(layout.components(), rows.len(), width);
        if let Some(slot) = layout.constant_slot() {
            with_word!(width, W => for (x, row) in numbers.component_mut(slot).iter_mut().zip(rows.start as u64..) {
                *x = W::from_u64(row);
            });
        }
        numbers
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn width(&self) -> u32 {
        self.width
    }

    /// Reduces the numbers to a ring that is no wider. This copies nothing unless a narrower word holds them.
    pub fn narrow(&self, width: u32) -> Numbers {
        assert!(width <= self.width, "a share cannot be widened locally");
        if word_bytes(width) == word_bytes(self.width) {
            return Numbers { width, ..self.clone() };
        }
        let mut out = Numbers::zero(self.components, self.rows, width);
        with_word!(self.width, V => with_word!(width, W => {
            for (x, y) in out.all_mut::<W>().iter_mut().zip(self.all::<V>()) {
                *x = y.cast();
            }
        }));
        out
    }

    pub fn add(&self, other: &Numbers) -> Numbers {
        self.assert_like(other);
        let mut out = self.clone();
        with_word!(self.width, W => merge(out.all_mut(), other.all(), W::plus));
        out
    }

    pub fn sub(&self, other: &Numbers) -> Numbers {
        self.assert_like(other);
        let mut out = self.clone();
        with_word!(self.width, W => merge(out.all_mut(), other.all(), W::minus));
        out
    }

    pub fn scale(&self, factor: U256) -> Numbers {
        let mut out = self.clone();
        with_word!(self.width, W => {
            let factor = W::from_wide(factor);
            for x in out.all_mut::<W>() {
                *x = x.times(factor);
            }
        });
        out
    }

    pub fn add_constant(&self, layout: Layout, value: U256) -> Numbers {
        let mut out = self.clone();
        if let Some(slot) = layout.constant_slot() {
            with_word!(self.width, W => {
                let value = W::from_wide(value);
                for x in out.component_mut::<W>(slot) {
                    *x = x.plus(value);
                }
            });
        }
        out
    }

    /// Returns the inclusive prefix sum: for each row, the sum of the rows up to and including it.
    pub fn running_sum(&self) -> Numbers {
        self.prefix_sum_from(&Numbers::zero(self.components, 1, self.width))
    }

    /// Returns the prefix sum, added to the one row of `start`.
    pub fn prefix_sum_from(&self, start: &Numbers) -> Numbers {
        let mut out = self.clone();
        for slot in 0..self.components {
            with_word!(self.width, W => {
                merge(out.component_mut(slot), start.component(slot), W::plus);
                prefix_sum(out.component_mut(slot), W::plus);
            });
        }
        out
    }

    /// Returns one row, which is the sum of all rows.
    pub fn total(&self) -> Numbers {
        with_word!(self.width, W => self.rebuild::<W>(1, |slot, out| out[0] = sum(self.component(slot).iter().copied())))
    }

    /// Rearranges the rows by a public pattern.
    pub fn take(&self, pattern: Pattern) -> Numbers {
        with_word!(self.width, W => {
            self.rebuild::<W>(pattern.rows(self.rows), |slot, out| take(out, self.component(slot), pattern))
        })
    }

    /// Puts the rows of one part after those of another. There is at least one part.
    pub fn concat(parts: &[&Numbers]) -> Numbers {
        let first = parts[0];
        assert!(parts.iter().all(|part| part.width == first.width), "operands differ in width");
        with_word!(first.width, W => first.rebuild::<W>(parts.iter().map(|part| part.rows).sum(), |slot, out| {
            let mut at = 0;
            for part in parts {
                out[at..at + part.rows].copy_from_slice(part.component(slot));
                at += part.rows;
            }
        }))
    }

    /// Takes rows from `even` and `odd` in turn. `even` has as many rows as `odd`, or one more.
    pub fn interleave(even: &Numbers, odd: &Numbers) -> Numbers {
        assert!(even.rows == odd.rows || even.rows == odd.rows + 1, "operands differ in rows");
        assert_eq!(even.width, odd.width, "operands differ in width");
        with_word!(even.width, W => even.rebuild::<W>(even.rows + odd.rows, |slot, out| {
            let halves = [even.component::<W>(slot), odd.component::<W>(slot)];
            for (row, x) in out.iter_mut().enumerate() {
                *x = halves[row % 2][row / 2];
            }
        }))
    }

    pub(crate) fn zero(components: usize, rows: usize, width: u32) -> Numbers {
        assert!((1..=MAX_RING_BITS).contains(&width), "no ring has {width} bits");
        let storage = Arc::new(vec![0; (components * rows * word_bytes(width)).div_ceil(8)]);
        Numbers { rows, width, components, storage }
    }

    /// Makes numbers of this width with other rows. `fill` writes each component, unless there are no rows.
    fn rebuild<W: Word>(&self, rows: usize, fill: impl Fn(usize, &mut [W])) -> Numbers {
        let mut out = Numbers::zero(self.components, rows, self.width);
        if rows == 0 {
            return out;
        }
        for slot in 0..self.components {
            fill(slot, out.component_mut(slot));
        }
        out
    }

    pub(crate) fn components(&self) -> usize {
        self.components
    }

    pub(crate) fn words(&self) -> &[u64] {
        &self.storage
    }

    pub(crate) fn words_mut(&mut self) -> &mut [u64] {
        Arc::make_mut(&mut self.storage).as_mut_slice()
    }

    pub(crate) fn assert_like(&self, other: &Numbers) {
        assert_eq!((self.rows, self.width), (other.rows, other.width), "operands differ in rows or width");
    }

    #[inline]
    fn all<W: Word>(&self) -> &[W] {
        debug_assert_eq!(size_of::<W>(), word_bytes(self.width));
        &bytemuck::cast_slice(&self.storage)[..self.components * self.rows]
    }

    #[inline]
    pub(crate) fn all_mut<W: Word>(&mut self) -> &mut [W] {
        debug_assert_eq!(size_of::<W>(), word_bytes(self.width));
        &mut bytemuck::cast_slice_mut(Arc::make_mut(&mut self.storage).as_mut_slice())[..self.components * self.rows]
    }

    #[inline]
    pub(crate) fn component<W: Word>(&self, slot: usize) -> &[W] {
        &self.all()[slot * self.rows..][..self.rows]
    }

    #[inline]
    pub(crate) fn component_mut<W: Word>(&mut self, slot: usize) -> &mut [W] {
        let rows = self.rows;
        &mut self.all_mut()[slot * rows..][..rows]
    }

    /// Returns a share of one component in one, two or four 64-bit limbs a row.
    pub(crate) fn to_limbs(&self) -> Cow<'_, [u64]> {
        if self.width > 32 {
            Cow::Borrowed(&self.storage)
        } else {
            self.all::<u32>().iter().map(|&x| x.into()).collect()
        }
    }

    pub(crate) fn from_limbs(limbs: Vec<u64>, width: u32) -> Numbers {
        let rows = limbs.len() / word_bytes(width).div_ceil(8);
        let wide = Numbers { rows, width: width.max(33), components: 1, storage: Arc::new(limbs) };
        if width == wide.width { wide } else { wide.narrow(width) }
    }

    /// Makes every component uniform.
    pub(crate) fn randomize(&mut self, prg: &mut Prg) {
        with_word!(self.width, W => prg.fill(self.all_mut::<W>()));
    }

    /// Returns the size of one component on the wire.
    pub(crate) fn packed_bytes(&self) -> usize {
        wire::packed_bytes(self.rows, self.width)
    }

    /// Appends one component to a message.
    pub(crate) fn write(&self, slot: usize, message: &mut Vec<u8>) {
        with_word!(self.width, W => wire::pack::<W>(self.component(slot), self.width, message));
    }

    /// Takes one component off the front of a message.
    pub(crate) fn read(&mut self, slot: usize, message: &mut &[u8]) {
        let width = self.width;
        with_word!(width, W => wire::unpack::<W>(message, width, self.component_mut(slot)));
    }

    /// Returns the sum of the components in these slots, as a share of one component.
    pub(crate) fn sum_components(&self, slots: Range<usize>) -> Numbers {
        let mut out = Numbers::zero(1, self.rows, self.width);
        for slot in slots {
            with_word!(self.width, W => merge(out.all_mut(), self.component(slot), W::plus));
        }
        out
    }

    /// Transposes planes into row words, whose bit `j` is the XOR of the components in these slots of `planes[j]`.
    pub(crate) fn from_planes(planes: &[&Bits], slots: Range<usize>, width: u32) -> Numbers {
        let rows = planes[0].rows();
        assert!(planes.iter().all(|plane| plane.rows() == rows), "planes differ in rows");
        let mut out = Numbers::zero(1, rows, width);
        with_word!(width, W => {
            let mut tiles = vec![Tile::new(); W::LIMBS];
            for (index, piece) in out.all_mut::<W>().chunks_mut(TILE_ROWS).enumerate() {
                for (tile, planes) in tiles.iter_mut().zip(planes.chunks(64)) {
                    tile.load_planes(planes, slots.clone(), index * TILE_ROWS);
                }
                for (row, x) in piece.iter_mut().enumerate() {
                    *x = W::from_limbs(|limb| tiles[limb].row(row));
                }
            }
        });
        out
    }

    /// Transposes the component in slot `from` into slot `to` of planes that are otherwise zero, lowest bit first.
    pub(crate) fn to_planes(&self, from: usize, components: usize, to: usize) -> Vec<Bits> {
        let mut planes: Vec<Bits> = (0..self.width).map(|_| Bits::zero(components, self.rows)).collect();
        let mut tile = Tile::new();
        with_word!(self.width, W => for (index, piece) in self.component::<W>(from).chunks(TILE_ROWS).enumerate() {
            for (limb, planes) in planes.chunks_mut(64).enumerate() {
                tile.load_rows(piece.iter().map(|x| x.limb(limb)));
                tile.store_planes(planes, to, index * TILE_ROWS);
            }
        });
        planes
    }
}

fn take<W: Word>(out: &mut [W], from: &[W], pattern: Pattern) {
    match pattern {
        Pattern::Stride { start, step: 1, count } => out.copy_from_slice(&from[start..start + count]),
        Pattern::Stride { start, step, .. } => {
            for (x, i) in out.iter_mut().zip(0..) {
                *x = from[start + i * step];
            }
        }
        Pattern::Reverse => {
            for (x, y) in out.iter_mut().zip(from.iter().rev()) {
                *x = *y;
            }
        }
        Pattern::Repeat { times } => {
            for (run, x) in out.chunks_mut(times).zip(from) {
                run.fill(*x);
            }
        }
        Pattern::Tile { .. } => {
            for copy in out.chunks_mut(from.len()) {
                copy.copy_from_slice(from);
            }
        }
    }
}

/// Numbers that were opened.
#[derive(Clone, Debug)]
pub struct Values(pub(crate) Numbers);

impl Values {
    pub fn to_vec(&self) -> Vec<U256> {
        let mask = U256::MAX >> (MAX_RING_BITS - self.0.width);
        with_word!(self.0.width, W => self.0.all::<W>().iter().map(|x| x.to_wide() & mask).collect())
    }

    /// Returns the values of a ring of at most 32 bits.
    pub(crate) fn positions(&self) -> Vec<u32> {
        let mask = u32::MAX >> (32 - self.0.width);
        self.0.all::<u32>().iter().map(|x| x & mask).collect()
    }
}
