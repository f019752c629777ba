//! Bit-sliced boolean shares: a *plane* holds one bit of many rows, shared under XOR.

use std::fmt;
use std::ops::Range;

use orq_cost::Pattern;

use super::layout::Layout;
use crate::processor::CacheLine;

/// One bit plane: row `i` is bit `i % 64` of word `i / 64`.
#[derive(Clone)]
pub struct Bits {
    rows: usize,
    components: usize,
    /// The components lie one after another. The bits past the last row are zero.
    words: Vec<u64>,
}

impl fmt::Debug for Bits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Bits({} rows, redacted)", self.rows)
    }
}

impl Bits {
    pub fn constant(layout: Layout, rows: usize, value: bool) -> Bits {
        let mut bits = Bits::zero(layout.components(), rows);
        if value {
            bits.flip(layout);
        }
        bits
    }

    /// Makes shares of bits that every party knows. `words` has at least `rows` bits.
    pub fn public(layout: Layout, rows: usize, words: &[u64]) -> Bits {
        let mut bits = Bits::zero(layout.components(), rows);
        if let Some(slot) = layout.constant_slot() {
            bits.component_mut(slot).copy_from_slice(&words[..rows.div_ceil(64)]);
            bits.trim(slot);
        }
        bits
    }

    /// Makes shares of one bit of each of these rows' numbers.
    pub fn row_bit(layout: Layout, rows: Range<usize>, bit: u32) -> Bits {
        let within_word = (0..64).fold(0, |word, row: u64| word | (row.unbounded_shr(bit) & 1) << row);
        Bits::of_span(rows, |first_word, count| {
            let word = |index: usize| within_word | ((index as u64 * 64) >> bit & 1).wrapping_neg();
            Bits::public(layout, count, &Vec::from_iter((first_word..first_word + count.div_ceil(64)).map(word)))
        })
    }

    /// Gives some rows of a plane that can only be made from the start of a word on. `make` is given that word's
    /// place, and the rows to make.
    pub fn of_span(rows: Range<usize>, make: impl FnOnce(usize, usize) -> Bits) -> Bits {
        let skipped = rows.start % 64;
        let bits = make(rows.start / 64, skipped + rows.len());
        if skipped == 0 { bits } else { bits.take(Pattern::Stride { start: skipped, step: 1, count: rows.len() }) }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn xor(&self, other: &Bits) -> Bits {
        assert_eq!(self.rows, other.rows, "operands differ in rows");
        Bits { words: self.words.iter().zip(&other.words).map(|(x, y)| x ^ y).collect(), ..*self }
    }

    pub fn xor_assign(&mut self, other: &Bits) {
        assert_eq!(self.rows, other.rows, "operands differ in rows");
        for (x, y) in self.words.iter_mut().zip(&other.words) {
            *x ^= y;
        }
    }

    pub fn not(&self, layout: Layout) -> Bits {
        let mut bits = self.clone();
        bits.flip(layout);
        bits
    }

    /// Rearranges the rows by a public pattern.
    pub fn take(&self, pattern: Pattern) -> Bits {
        if let Pattern::Stride { start, step, count } = pattern {
            assert!(count == 0 || start + step * (count - 1) < self.rows, "the stride passes the last row");
        }
        let rows = self.rows;
        Bits::build(self.components, pattern.rows(rows), |slot, out| {
            let from = self.component(slot);
            match pattern {
                Pattern::Stride { start, step, count } => stride(out, from, start, step, count),
                Pattern::Reverse => reverse(out, from, rows),
                Pattern::Repeat { times } => repeat(out, from, rows, times),
                Pattern::Tile { times } => tile(out, from, rows, times),
            }
        })
    }

    /// Returns the rows at these public positions.
    pub fn gather(&self, rows: &[u32]) -> Bits {
        assert!(rows.iter().all(|&row| (row as usize) < self.rows), "a position passes the last row");
        Bits::build(self.components, rows.len(), |slot, out| {
            let from = self.component(slot);
            for (word, rows) in out.iter_mut().zip(rows.chunks(64)) {
                *word = rows.iter().rev().fold(0, |word, &row| word << 1 | from[row as usize / 64] >> (row % 64) & 1);
            }
        })
    }

    /// Puts the rows of one part after those of another. There is at least one part.
    pub fn concat(parts: &[&Bits]) -> Bits {
        Bits::build(parts[0].components, parts.iter().map(|part| part.rows).sum(), |slot, out| {
            let mut at = 0;
            for part in parts {
                or_at(out, at, part.component(slot));
                at += part.rows;
            }
        })
    }

    /// Takes rows from `even` and `odd` in turn. `even` has as many rows as `odd`, or one more.
    pub fn interleave(even: &Bits, odd: &Bits) -> Bits {
        assert!(even.rows == odd.rows || even.rows == odd.rows + 1, "operands differ in rows");
        Bits::build(even.components, even.rows + odd.rows, |slot, out| {
            let even = even.component(slot);
            let odd = odd.component(slot);
            for (index, word) in out.iter_mut().enumerate() {
                *word = spread(window(even, index * 32)) | spread(window(odd, index * 32)) << 1;
            }
        })
    }

    pub(crate) fn zero(components: usize, rows: usize) -> Bits {
        Bits { rows, components, words: vec![0; components * rows.div_ceil(64)] }
    }

    /// Lets `fill` write each component, which starts as zeros and is not empty.
    pub(crate) fn build(components: usize, rows: usize, mut fill: impl FnMut(usize, &mut [u64])) -> Bits {
        let mut bits = Bits::zero(components, rows);
        if rows == 0 {
            return bits;
        }
        for slot in 0..components {
            fill(slot, bits.component_mut(slot));
            bits.trim(slot);
        }
        bits
    }

    /// Takes each tile's words from `line(tile, slot)`.
    #[inline]
    pub(crate) fn from_lines(components: usize, rows: usize, line: impl Fn(usize, usize) -> CacheLine) -> Bits {
        Bits::build(components, rows, |slot, out| {
            let (whole, rest) = out.as_chunks_mut();
            for (tile, out) in whole.iter_mut().enumerate() {
                *out = line(tile, slot);
            }
            if !rest.is_empty() {
                rest.copy_from_slice(&line(whole.len(), slot)[..rest.len()]);
            }
        })
    }

    pub(crate) fn components(&self) -> usize {
        self.components
    }

    #[inline]
    pub(crate) fn component(&self, slot: usize) -> &[u64] {
        let length = self.rows.div_ceil(64);
        &self.words[slot * length..][..length]
    }

    /// A caller that may set bits past the last row calls [`Bits::trim`] afterwards.
    #[inline]
    pub(crate) fn component_mut(&mut self, slot: usize) -> &mut [u64] {
        let length = self.rows.div_ceil(64);
        &mut self.words[slot * length..][..length]
    }

    /// Clears the bits past the last row.
    #[inline]
    pub(crate) fn trim(&mut self, slot: usize) {
        let rows = self.rows;
        trim(self.component_mut(slot), rows);
    }

    /// Returns one component as it goes on the wire.
    #[inline]
    pub(crate) fn bytes(&self, slot: usize) -> &[u8] {
        &bytemuck::cast_slice(self.component(slot))[..self.rows.div_ceil(8)]
    }

    /// Takes one component off the front of a message.
    #[inline]
    pub(crate) fn read(&mut self, slot: usize, message: &mut &[u8]) {
        let (bytes, rest) = message.split_at(self.rows.div_ceil(8));
        bytemuck::cast_slice_mut(self.component_mut(slot))[..bytes.len()].copy_from_slice(bytes);
        self.trim(slot);
        *message = rest;
    }

    /// Returns the XOR of the components that this party holds, as a share of one component.
    pub(crate) fn sum_components(&self) -> Bits {
        Bits::build(1, self.rows, |_, out| {
            for slot in 0..self.components {
                for (x, y) in out.iter_mut().zip(self.component(slot)) {
                    *x ^= y;
                }
            }
        })
    }

    pub(crate) fn words(&self) -> &[u64] {
        &self.words
    }

    pub(crate) fn words_mut(&mut self) -> &mut [u64] {
        &mut self.words
    }

    pub(crate) fn into_words(self) -> Vec<u64> {
        self.words
    }

    fn flip(&mut self, layout: Layout) {
        if let Some(slot) = layout.constant_slot() {
            for word in self.component_mut(slot) {
                *word = !*word;
            }
            self.trim(slot);
        }
    }
}

#[inline]
fn trim(words: &mut [u64], rows: usize) {
    if let Some(last) = words.last_mut() {
        *last &= u64::MAX >> (rows.wrapping_neg() % 64);
    }
}

/// Returns the 64 bits from position `at` on, with zeros past the end.
#[inline]
pub(crate) fn window(words: &[u64], at: usize) -> u64 {
    let word = |index: usize| u128::from(words.get(index).copied().unwrap_or(0));
    ((word(at / 64) | word(at / 64 + 1) << 64) >> (at % 64)) as u64
}

/// ORs `words` into `out` from position `at` on, as far as `out` goes.
#[inline]
fn or_at(out: &mut [u64], at: usize, words: &[u64]) {
    let mut carry = 0;
    for (target, &word) in out[at / 64..].iter_mut().zip(words.iter().chain(&[0])) {
        let wide = u128::from(word) << (at % 64);
        *target |= wide as u64 | carry;
        carry = (wide >> 64) as u64;
    }
}

/// Masks with runs of 1, 2, 4, ..., 32 ones, with as many zeros between them.
pub(super) const RUNS: [u64; 6] = [
    0x5555_5555_5555_5555,
    0x3333_3333_3333_3333,
    0x0f0f_0f0f_0f0f_0f0f,
    0x00ff_00ff_00ff_00ff,
    0x0000_ffff_0000_ffff,
    0x0000_0000_ffff_ffff,
];

/// Moves the low 32 bits to the even positions.
#[inline]
fn spread(word: u64) -> u64 {
    (0..5).rev().fold(word & RUNS[5], |word, level| (word | word << (1 << level)) & RUNS[level])
}

/// Moves the bits in even positions to the low 32.
#[inline]
fn squeeze(word: u64) -> u64 {
    (0..5).fold(word & RUNS[0], |word, level| (word | word >> (1 << level)) & RUNS[level + 1])
}

fn stride(out: &mut [u64], from: &[u64], start: usize, step: usize, count: usize) {
    for (index, word) in out.iter_mut().enumerate() {
        let at = start + index * 64 * step;
        *word = match step {
            1 => window(from, at),
            2 | 4 | 8 | 16 => thinned(from, at, step),
            _ => (0..(count - index * 64).min(64)).fold(0, |word, bit| {
                let row = at + bit * step;
                word | (from[row / 64] >> (row % 64) & 1) << bit
            }),
        };
    }
}

/// Returns 64 bits from `at` on, at a distance that is a power of two.
fn thinned(from: &[u64], at: usize, step: usize) -> u64 {
    let dense = |at: usize| if step == 2 { window(from, at) } else { thinned(from, at, step / 2) };
    squeeze(dense(at)) | squeeze(dense(at + 32 * step)) << 32
}

fn reverse(out: &mut [u64], from: &[u64], rows: usize) {
    for (index, word) in out.iter_mut().enumerate() {
        let end = rows - index * 64;
        *word = if end >= 64 { window(from, end - 64) } else { from[0] << (64 - end) }.reverse_bits();
    }
}

fn repeat(out: &mut [u64], from: &[u64], rows: usize, times: usize) {
    for row in 0..rows {
        let copies = (from[row / 64] >> (row % 64) & 1).wrapping_neg();
        let first = row * times;
        let last = (row + 1) * times - 1;
        // A run overwrites the rest of its last word, and the next run mends that.
        let head = u64::MAX << (first % 64);
        out[first / 64] = out[first / 64] & !head | copies & head;
        out[first / 64 + 1..last / 64 + 1].fill(copies);
    }
}

fn tile(out: &mut [u64], from: &[u64], rows: usize, times: usize) {
    // After 64 copies the words themselves repeat.
    for copy in 0..times.min(64) {
        or_at(out, copy * rows, from);
    }
    let mut done = rows;
    while done < out.len() {
        let more = done.min(out.len() - done);
        out.copy_within(..more, done);
        done += more;
    }
}
