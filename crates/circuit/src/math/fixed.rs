//! Fixed-point products and power series.
//!
//! Every step is a function of values alone, never of their ranges, so a constant and a secret get the same digits.

use num_bigint::BigInt;

use super::constants::truncate;
use crate::graph::{Bit, Graph};
use crate::int::Int;
use crate::int::binary::{assume, binary};

/// Returns about `a * b / 2^dropped` and never more, for numbers that are not negative.
///
/// This is a truncated multiplier: partial products that weigh less than one are left out, which saves half the gates.
pub(super) fn truncated_product(graph: &Graph, a: &Int, b: &Int, dropped: usize) -> Int {
    if let Some(a) = a.as_constant()
        && let Some(b) = b.as_constant()
    {
        let rows = (0..a.bits()).filter(|&index| a.bit(index)).map(|index| (b << index) >> dropped);
        return Int::constant(rows.sum::<BigInt>());
    }
    let most: BigInt = (a.high() * b.high()) >> dropped;
    let mut columns = vec![Vec::new(); most.bits() as usize];
    let b = binary(graph, b);
    let a = binary(graph, a);
    for (i, &x) in a.iter().enumerate() {
        for (j, &y) in b.iter().enumerate().skip(dropped.saturating_sub(i)) {
            let Some(column) = columns.get_mut(i + j - dropped) else { continue };
            let partial_product = graph.and(x, y);
            if partial_product != Bit::ZERO {
                column.push(partial_product);
            }
        }
    }
    assume(&Int::unsigned(graph.add_columns(columns)), 0, most)
}

/// A power series whose coefficients are positive and at least halve its terms.
pub(super) struct Series<'a> {
    pub coefficients: &'a [BigInt],
    /// The argument and the sum have this many bits after the point.
    pub point: usize,
    /// The argument is below `2^-gain`, so each term needs that many bits fewer than the one before it.
    pub gain: usize,
}

impl Series<'_> {
    /// Sums the series by Horner's rule at `x`, or at `-x` where `negative` is set.
    pub fn evaluate(&self, graph: &Graph, x: &Int, negative: Bit) -> Int {
        let mut sum = Int::constant(0);
        for coefficient in self.significant_coefficients().into_iter().rev() {
            let term = truncated_product(graph, x, &sum, self.point - self.gain);
            // Flipping the bits negates the term, but for one unit.
            let mut word: Vec<Bit> = binary(graph, &term).into_iter().map(|bit| graph.xor(bit, negative)).collect();
            let most = if negative == Bit::ONE { coefficient.clone() } else { &coefficient + term.high() };
            let width = most.bits() as usize;
            word.resize(width, negative);
            let total = graph.add_words(&word, &Graph::constant_word(&coefficient, width), Bit::ZERO, width);
            sum = assume(&Int::unsigned(total), 0, most);
        }
        sum
    }

    /// Returns each coefficient at the precision that its term needs, until they are lost in the noise.
    fn significant_coefficients(&self) -> Vec<BigInt> {
        let mut significant = Vec::new();
        for (index, coefficient) in self.coefficients.iter().enumerate() {
            let Some(point) = self.point.checked_sub(index * self.gain) else { break };
            let coefficient = truncate(coefficient, point);
            if coefficient.bits() <= 2 {
                break;
            }
            significant.push(coefficient);
        }
        significant
    }
}
