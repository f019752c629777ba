//! The integer square root.

use num_bigint::BigInt;
use num_traits::{Signed, Zero};

use crate::graph::{Bit, Graph, bit_at};
use crate::int::Int;
use crate::int::binary::binary;

/// Returns the square root of a number that is not negative, rounded down.
///
/// The algorithm is non-restoring. Each step finds one bit of the root, and the sign of the remainder says whether the
/// next step adds or subtracts.
pub fn floor_sqrt(graph: &Graph, x: &Int) -> Int {
    let [low, high] = [x.low(), x.high()].map(|end| if end.is_negative() { BigInt::zero() } else { end.sqrt() });
    if low == high {
        return Int::constant(low);
    }
    let mut root = Vec::new();
    let mut remainder = Vec::new();
    let mut fits = Bit::ONE;
    for pair in binary(graph, x).chunks(2).rev() {
        remainder.splice(0..0, [pair[0], bit_at(pair, 1)]);
        let mut term = vec![Bit::ONE; 2];
        for &bit in &root {
            term.push(graph.xor(bit, fits));
        }
        term.push(fits);
        remainder = graph.add_words(&remainder, &term, Bit::ZERO, term.len());
        fits = graph.not(remainder[term.len() - 1]);
        root.insert(0, fits);
    }
    Int::unsigned(root).within(&low, &high)
}
