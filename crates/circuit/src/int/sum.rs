//! Addition and multiplication. A sum of many terms goes through one carry-save tree and one carry chain.

use num_bigint::BigInt;
use num_traits::{One, Signed, Zero};

use super::integer::{Int, width_of};
use crate::graph::{Bit, Graph};

impl Int {
    pub fn add(&self, graph: &Graph, other: &Int) -> Int {
        WeightedSum::default().with(self, 1).with(other, 1).finish(graph)
    }

    pub fn subtract(&self, graph: &Graph, other: &Int) -> Int {
        WeightedSum::default().with(self, 1).with(other, -1).finish(graph)
    }

    pub fn times(&self, graph: &Graph, factor: &BigInt) -> Int {
        WeightedSum::default().with(self, factor.clone()).finish(graph)
    }

    pub fn multiply(&self, graph: &Graph, other: &Int) -> Int {
        WeightedSum::default().with_product(graph, self, other).finish(graph)
    }
}

/// A sum of multiples and products of numbers, kept as weighted bits until it is finished.
#[derive(Clone, Debug, Default)]
pub struct WeightedSum {
    terms: Vec<WeightedBit>,
    constant: BigInt,
    low: BigInt,
    high: BigInt,
}

/// A bit that adds `2^power` to a sum, or subtracts it.
#[derive(Clone, Copy, Debug)]
struct WeightedBit {
    bit: Bit,
    power: usize,
    is_subtracted: bool,
}

impl WeightedSum {
    /// Adds `int` times a public factor.
    pub fn with(mut self, int: &Int, factor: impl Into<BigInt>) -> WeightedSum {
        let factor = factor.into();
        self.extend_range([&int.low * &factor, &int.high * &factor]);
        self.constant += &int.offset * &factor;
        self.add_word(&int.bits, &factor);
        self
    }

    /// Adds the partial products of a schoolbook multiplication.
    fn with_product(mut self, graph: &Graph, a: &Int, b: &Int) -> WeightedSum {
        if let Some(factor) = a.as_constant() {
            return self.with(b, factor.clone());
        }
        if let Some(factor) = b.as_constant() {
            return self.with(a, factor.clone());
        }
        let mut corners = vec![&a.low * &b.low, &a.low * &b.high, &a.high * &b.low, &a.high * &b.high];
        if a == b {
            // A square is never negative.
            for corner in &mut corners {
                *corner = BigInt::zero().max(corner.clone());
            }
        }
        self.extend_range(corners);
        let (a_offset, a_bits) = over_simple_offset(graph, a);
        let (b_offset, b_bits) = over_simple_offset(graph, b);
        self.constant += &a_offset * &b_offset;
        self.add_word(&a_bits, &b_offset);
        self.add_word(&b_bits, &a_offset);
        for (i, &x) in a_bits.iter().enumerate() {
            for (j, &y) in b_bits.iter().enumerate() {
                self.terms.push(WeightedBit { bit: graph.and(x, y), power: i + j, is_subtracted: false });
            }
        }
        self
    }

    pub fn finish(self, graph: &Graph) -> Int {
        let low = self.low.clone();
        let high = self.high.clone();
        self.finish_within(graph, &low, &high)
    }

    /// Builds the sum for a caller who knows that it lies in `low..=high`. Higher bits are never computed.
    pub(super) fn finish_within(self, graph: &Graph, low: &BigInt, high: &BigInt) -> Int {
        let low = low.max(&self.low);
        let high = high.min(&self.high);
        let mut constant = self.constant;
        let mut bits = Vec::with_capacity(self.terms.len());
        for WeightedBit { bit, power, is_subtracted } in self.terms {
            // Subtracting a bit is adding its complement, and subtracting one.
            let bit = graph.not_if(bit, is_subtracted);
            if is_subtracted {
                constant -= BigInt::one() << power;
            }
            match bit.as_constant() {
                Some(true) => constant += BigInt::one() << power,
                Some(false) => {}
                None => bits.push((bit, power)),
            }
        }
        // The constant is a free offset unless it would make the word much wider.
        let least_width = width_of(&(high - low));
        let is_free = constant <= *low && width_of(&(high - &constant)) <= least_width + 1;
        let offset = if is_free { constant.clone() } else { low.clone() };
        let constant_word = Graph::constant_word(&(constant - &offset), width_of(&(high - &offset)));
        let mut columns: Vec<Vec<Bit>> = vec![Vec::new(); constant_word.len()];
        for (bit, power) in bits {
            if let Some(column) = columns.get_mut(power) {
                column.push(bit);
            }
        }
        for (column, bit) in columns.iter_mut().zip(constant_word) {
            if bit == Bit::ONE {
                column.push(bit);
            }
        }
        Int::new(offset, graph.add_columns(columns)).within(low, high)
    }

    /// Adds the range of a term, whose least and greatest values are among `corners`.
    fn extend_range(&mut self, corners: impl IntoIterator<Item = BigInt>) {
        let mut corners: Vec<BigInt> = corners.into_iter().collect();
        corners.sort();
        self.low += &corners[0];
        self.high += &corners[corners.len() - 1];
    }

    /// Adds `word` times `factor`. The factor is recoded in signed digits, so that few of them are not zero.
    fn add_word(&mut self, word: &[Bit], factor: &BigInt) {
        let mut rest = factor.abs();
        let mut power = 0;
        while !rest.is_zero() {
            if rest.bit(0) {
                let borrow = rest.bit(1) && rest.bits() > 2;
                rest += if borrow { 1 } else { -1 };
                let is_subtracted = borrow != factor.is_negative();
                for (index, &bit) in word.iter().enumerate() {
                    self.terms.push(WeightedBit { bit, power: power + index, is_subtracted });
                }
            }
            rest >>= 1;
            power += 1;
        }
    }
}

/// Returns the number as an offset and a word. The offset is zero or minus a power of two, which is cheap to multiply
/// by.
fn over_simple_offset(graph: &Graph, int: &Int) -> (BigInt, Vec<Bit>) {
    let offset = if int.low.is_negative() { -(BigInt::one() << width_of(&(-&int.low - 1))) } else { BigInt::zero() };
    let word = int.word_above(graph, &offset);
    (offset, word)
}
