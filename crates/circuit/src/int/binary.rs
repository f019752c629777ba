//! Integers as plain binary words, with clamping, rounding and shifting. Text, dates and mathematics share these.

use num_bigint::BigInt;
use num_traits::{One, Signed, ToPrimitive, Zero};

use super::integer::Int;
use crate::graph::{Bit, Graph};

/// One layer of a barrel shifter consumes at most this many bits of the distance.
const SHIFT_BITS: usize = 4;

pub(crate) fn two_to(power: usize) -> BigInt {
    BigInt::one() << power
}

pub(crate) fn ten_to(power: u32) -> BigInt {
    BigInt::from(10).pow(power)
}

/// Clamps a public number to `0..=most`.
pub(crate) fn at_most(value: &BigInt, most: usize) -> usize {
    if value.is_negative() { 0 } else { value.to_usize().map_or(most, |value| value.min(most)) }
}

/// Narrows the number's range, for a caller to whom only the rows in `low..=high` matter.
pub(crate) fn assume(int: &Int, low: impl Into<BigInt>, high: impl Into<BigInt>) -> Int {
    int.clone().within(&low.into(), &high.into())
}

/// Returns the binary digits of a number that is not negative.
pub(crate) fn binary(graph: &Graph, int: &Int) -> Vec<Bit> {
    match int.as_constant() {
        Some(value) => Graph::constant_word(value, value.bits() as usize),
        None if int.offset().is_zero() => int.bits().to_vec(),
        None => int.word_above(graph, &BigInt::zero()),
    }
}

/// Returns the lowest `width` binary digits of a number that is not negative.
pub(crate) fn binary_of_width(graph: &Graph, int: &Int, width: usize) -> Vec<Bit> {
    let mut word = binary(graph, int);
    word.resize(width, Bit::ZERO);
    word
}

/// Clamps a secret number to `0..=most`. The result has an offset of zero.
pub(crate) fn clamp(graph: &Graph, int: &Int, most: impl Into<BigInt>) -> Int {
    let zero = BigInt::zero();
    let most = most.into();
    let low = int.low().clamp(&zero, &most);
    let high = int.high().clamp(&zero, &most);
    let width = high.bits() as usize;
    let below = int.is_negative(graph);
    let above = Int::constant(most.clone()).less(graph, int);
    let inside = graph.not(graph.xor(below, above));
    let choices = int.word(graph, &zero, width).into_iter().zip(Graph::constant_word(&most, width));
    let word = choices.map(|(own, top)| graph.and_sum([(inside, own), (above, top)])).collect();
    Int::unsigned(word).within(low, high)
}

/// Divides by `2^power`, and rounds to the nearest and half up.
pub(crate) fn round_off(graph: &Graph, int: &Int, power: usize) -> Int {
    int.shift_right(graph, power - 1).plus(&BigInt::one()).shift_right(graph, 1)
}

/// Drops the first `distance` groups of `stride` planes, by a barrel shifter. The distance must not be negative.
pub(crate) fn shift_down(graph: &Graph, planes: &[Bit], distance: &Int, stride: usize) -> Vec<Bit> {
    let groups = planes.len().div_ceil(stride);
    let public_distance = BigInt::zero().max(distance.offset().clone());
    let secret_distance = distance.plus(&-&public_distance);
    let word = binary(graph, &secret_distance);
    let mut shifted: Vec<Bit> = planes.iter().copied().skip(at_most(&public_distance, groups) * stride).collect();
    let layers = word.len().div_ceil(SHIFT_BITS).max(1);
    let digit_bits = word.len().div_ceil(layers).max(1);
    // Long steps come first, so that a reader of only the first planes leaves most gates dead.
    for (layer, digit) in word.chunks(digit_bits).enumerate().rev() {
        let power = layer * digit_bits;
        let step = at_most(&two_to(power), groups).max(1) * stride;
        let largest_digit = at_most(&(secret_distance.high() >> power), (1 << digit.len()) - 1);
        let selectors = graph.one_hot(digit, largest_digit + 1);
        let plane = |at: usize| {
            let sources = shifted[at..].iter().copied().step_by(step);
            graph.and_sum(selectors.iter().copied().zip(sources))
        };
        shifted = (0..shifted.len()).map(plane).collect();
    }
    shifted.truncate(planes.len().saturating_sub(at_most(distance.low(), groups) * stride));
    shifted
}
