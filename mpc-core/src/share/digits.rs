//! The cross terms that compare pairs of one-hot digits under replicated sharing among three. This is the inner loop of
//! a quicksort by digits.
//!
//! Two digits are equal if their one-hot words have a set bit in common. The left one is less if it has one in common
//! with the word of the values below the right one, which is a linear function of that digit. Either test is thus an
//! inner product, of which each party sums its terms as the parity of a word.

use super::bits::Bits;
use super::comparison::PairRun;
use super::row_major::RowMajorBits;
use super::tile::{TILE_ROWS, Tile};
use crate::processor::with_vectors;

/// A limb holds this many digits, each as a plane for every value.
pub(crate) const LIMB_DIGITS: usize = 4;
const DIGIT_PLANES: usize = 16;

/// A limb gives one bit of each byte of a word, so the results of this many limbs are transposed together.
const LIMBS_TOGETHER: usize = 8;

/// Has a one in the lowest place of each digit of a limb.
const EACH_DIGIT: u64 = 0x0001_0001_0001_0001;

/// One party's additive shares of how two digits, or two spans of digits, compare.
pub(crate) struct DigitTerms {
    pub less: Bits,
    pub equal: Bits,
}

/// Pairs of rows, which are given as runs.
#[derive(Clone, Copy)]
pub struct DigitPairs<'a> {
    pub(crate) key: &'a [RowMajorBits],
    pub(crate) runs: &'a [PairRun],
    pub(crate) count: usize,
}

impl DigitPairs<'_> {
    /// Returns the terms of each digit, lowest first. They are not masked.
    pub(crate) fn terms(self) -> Vec<DigitTerms> {
        let mut digits = Vec::new();
        for limbs in self.key.chunks(LIMBS_TOGETHER) {
            let first = digits.len();
            for _ in 0..limbs.iter().map(|limb| limb.bits().div_ceil(DIGIT_PLANES)).sum::<usize>() {
                digits.push(DigitTerms { less: Bits::zero(1, self.count), equal: Bits::zero(1, self.count) });
            }
            with_vectors(
                #[inline(always)]
                || self.fill(limbs, &mut digits[first..]),
            );
        }
        digits
    }

    #[inline(always)]
    fn fill(self, limbs: &[RowMajorBits], digits: &mut [DigitTerms]) {
        let mut words = [0u64; TILE_ROWS];
        let mut tile = Tile::new();
        let mut done = 0;
        for run in self.runs {
            let mut left = run.left as usize;
            let end = left + run.rows as usize;
            while left < end {
                let filled = done % TILE_ROWS;
                let count = (end - left).min(TILE_ROWS - filled);
                for (place, limb) in limbs.iter().enumerate() {
                    let keys = limb.rows::<2>();
                    compare_limb(&mut words[filled..filled + count], &keys[left..], keys[run.right as usize], place);
                }
                left += count;
                done += count;
                if filled + count == TILE_ROWS || done == self.count {
                    tile.load_rows(words[..filled + count].iter().copied());
                    store(&tile, digits, done - filled - count);
                    words.fill(0);
                }
            }
        }
    }
}

/// Sets bit `place` of each byte of the words: for each digit, of one byte if it is equal, and of the next if it is less.
#[inline(always)]
fn compare_limb(words: &mut [u64], lefts: &[[u64; 2]], right: [u64; 2], place: usize) {
    let equal_factors = [right[0] ^ right[1], right[0]];
    let less_factors = [values_below(equal_factors[0]), values_below(equal_factors[1])];
    for (word, left) in words.iter_mut().zip(lefts) {
        let equal = left[0] & equal_factors[0] ^ left[1] & equal_factors[1];
        let less = left[0] & less_factors[0] ^ left[1] & less_factors[1];
        let mut parities = (equal ^ equal >> 8) & (0x00ff * EACH_DIGIT) | (less ^ less << 8) & (0xff00 * EACH_DIGIT);
        parities ^= parities >> 4;
        parities ^= parities >> 2;
        parities ^= parities >> 1;
        *word |= (parities & (0x0101 * EACH_DIGIT)) << place;
    }
}

/// Gives each place of each digit the XOR of the places above it.
#[inline(always)]
fn values_below(digits: u64) -> u64 {
    let mut below = digits >> 1 & (0x7fff * EACH_DIGIT);
    for distance in [1, 2, 4, 8] {
        below ^= below >> distance & ((0xffff >> distance) * EACH_DIGIT);
    }
    below
}

#[inline(always)]
fn store(tile: &Tile, digits: &mut [DigitTerms], first_pair: usize) {
    for (digit, terms) in digits.iter_mut().enumerate() {
        let bit = digit % LIMB_DIGITS * DIGIT_PLANES + digit / LIMB_DIGITS;
        tile.store_plane(bit, &mut terms.equal, 0, first_pair);
        tile.store_plane(bit + 8, &mut terms.less, 0, first_pair);
    }
}
