//! Sums of many terms through one carry chain.

use num_bigint::BigInt;
use num_traits::{One, Signed, Zero};

use super::{Int, width_of};
use crate::graph::{Bit, Graph};

/// A sum of multiples and products of numbers, kept as weighted bits until it is finished.
#[derive(Clone, Debug, Default)]
pub struct WeightedSum {
    /// Each bit with the power of two that it weighs, and whether it is subtracted.
    terms: Vec<(Bit, usize, bool)>,
    constant: BigInt,
    low: BigInt,
    high: BigInt,
}

impl WeightedSum {
    pub fn with(mut self, int: &Int, factor: impl Into<BigInt>) -> WeightedSum {
        let factor = factor.into();
        self.widen([&int.low * &factor, &int.high * &factor]);
        self.constant += &int.offset * &factor;
        self.add_word(&int.bits, &factor);
        self
    }

    pub fn with_product(mut self, graph: &Graph, a: &Int, b: &Int) -> WeightedSum {
        match (a.as_constant(), b.as_constant()) {
            (Some(factor), _) => return self.with(b, factor.clone()),
            (_, Some(factor)) => return self.with(a, factor.clone()),
            _ => {}
        }
        let mut corners = vec![&a.low * &b.low, &a.low * &b.high, &a.high * &b.low, &a.high * &b.high];
        if a == b {
            for corner in corners.iter_mut() {
                *corner = BigInt::zero().max(corner.clone());
            }
        }
        self.widen(corners);
        let (a_offset, a_bits) = plain_offset(graph, a);
        let (b_offset, b_bits) = plain_offset(graph, b);
        self.constant += &a_offset * &b_offset;
        self.add_word(&a_bits, &b_offset);
        self.add_word(&b_bits, &a_offset);
        for (i, &x) in a_bits.iter().enumerate() {
            self.terms.extend(b_bits.iter().enumerate().map(|(j, &y)| (graph.and(x, y), i + j, false)));
        }
        self
    }

    pub fn finish(self, graph: &Graph) -> Int {
        let low = self.low.clone();
        let high = self.high.clone();
        self.finish_within(graph, &low, &high)
    }

    /// The sum, for a caller who knows that it lies in `low..=high`. Higher bits are never computed.
    pub fn finish_within(self, graph: &Graph, low: &BigInt, high: &BigInt) -> Int {
        let low = low.max(&self.low);
        let high = high.min(&self.high);
        let mut constant = self.constant;
        let mut bits = Vec::with_capacity(self.terms.len());
        for (bit, power, subtracted) in self.terms {
            // -b is (1 - b) - 1.
            let bit = graph.not_if(bit, subtracted);
            if subtracted != (bit == Bit::ONE) {
                constant += BigInt::from(if subtracted { -1 } else { 1 }) << power;
            }
            if bit.as_constant().is_none() {
                bits.push((bit, power));
            }
        }
        // The constant is a free offset unless it would make the word much wider.
        let tight = width_of(&(high - low));
        let free = constant <= *low && width_of(&(high - &constant)) <= tight + 1;
        let offset = if free { constant.clone() } else { low.clone() };
        let word = Graph::constant_word(&(constant - &offset), width_of(&(high - &offset)));
        let mut columns: Vec<Vec<Bit>> = vec![Vec::new(); word.len()];
        for (bit, power) in bits.into_iter().chain(word.into_iter().zip(0..).filter(|&(bit, _)| bit == Bit::ONE)) {
            if let Some(column) = columns.get_mut(power) {
                column.push(bit);
            }
        }
        Int::new(offset, graph.add_columns(columns)).within(low, high)
    }

    fn widen(&mut self, corners: impl IntoIterator<Item = BigInt>) {
        let mut corners: Vec<BigInt> = corners.into_iter().collect();
        corners.sort();
        self.low += &corners[0];
        self.high += &corners[corners.len() - 1];
    }

    /// Adds `word` times `factor`, with the factor in signed digits so that few are not zero.
    fn add_word(&mut self, word: &[Bit], factor: &BigInt) {
        let mut rest = factor.abs();
        let mut power = 0;
        while !rest.is_zero() {
            if rest.bit(0) {
                let borrow = rest.bit(1) && rest.bits() > 2;
                rest += if borrow { 1 } else { -1 };
                let subtracted = borrow != factor.is_negative();
                self.terms.extend(word.iter().enumerate().map(|(index, &bit)| (bit, power + index, subtracted)));
            }
            rest >>= 1;
            power += 1;
        }
    }
}

/// The number over an offset of zero or minus a power of two, which is cheap to multiply by.
fn plain_offset(graph: &Graph, int: &Int) -> (BigInt, Vec<Bit>) {
    let offset = if int.low.is_negative() { -(BigInt::one() << width_of(&(-&int.low - 1))) } else { BigInt::zero() };
    let word = int.word_above(graph, &offset);
    (offset, word)
}
