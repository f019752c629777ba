//! Tables, shifts and scans, which text, dates and mathematical functions share.

use num_bigint::BigInt;
use num_traits::{One, Signed, ToPrimitive, Zero};

use crate::graph::{Bit, Graph};
use crate::int::Int;

/// A function of a number with at most this many values is cheapest as a table.
const TABLE_ENTRIES: usize = 512;
/// A table of at most this many bits of index decodes them all at once.
const DECODED_BITS: usize = 4;
/// One layer of a shifter consumes at most this many bits of the distance.
const SHIFT_BITS: usize = 4;

pub(crate) fn ten_to(power: u32) -> BigInt {
    BigInt::from(10).pow(power)
}

/// The nearest of `0..=most`.
pub(crate) fn at_most(value: &BigInt, most: usize) -> usize {
    if value.is_negative() { 0 } else { value.to_usize().map_or(most, |value| value.min(most)) }
}

/// The number, for a caller to whom only the rows in `low..=high` matter.
pub(crate) fn assume(int: &Int, low: impl Into<BigInt>, high: impl Into<BigInt>) -> Int {
    int.clone().within(&low.into(), &high.into())
}

/// The binary digits of a number that is not negative.
pub(crate) fn binary(graph: &Graph, int: &Int) -> Vec<Bit> {
    match int.as_constant() {
        Some(value) => Graph::constant_word(value, value.bits() as usize),
        None if int.offset().is_zero() => int.bits().to_vec(),
        None => int.word_above(graph, &BigInt::zero()),
    }
}

/// The lowest `width` binary digits of a number that is not negative.
pub(crate) fn binary_of_width(graph: &Graph, int: &Int, width: usize) -> Vec<Bit> {
    let mut word = binary(graph, int);
    word.resize(width, Bit::ZERO);
    word
}

/// The nearest of `0..=most`, over an offset of zero.
pub(crate) fn clamp(graph: &Graph, int: &Int, most: impl Into<BigInt>) -> Int {
    let zero = BigInt::zero();
    let most = most.into();
    let [low, high] = [int.low(), int.high()].map(|end| end.clamp(&zero, &most));
    let width = high.bits() as usize;
    let below = int.is_negative(graph);
    let above = Int::constant(most.clone()).less(graph, int);
    let inside = graph.not(graph.xor(below, above));
    let choices = int.word(graph, &zero, width).into_iter().zip(Graph::constant_word(&most, width));
    Int::unsigned(choices.map(|(own, top)| graph.and_sum([(inside, own), (above, top)])).collect()).within(low, high)
}

/// The number divided by `2^power`, to the nearest and half up.
pub(crate) fn round_off(graph: &Graph, int: &Int, power: usize) -> Int {
    int.shift_right(graph, power - 1).plus(&BigInt::one()).shift_right(graph, 1)
}

/// Every value in the number's range, if they are few enough for a table and more than one.
pub(crate) fn few_values(int: &Int) -> Option<impl Iterator<Item = Int>> {
    let span = (int.high() - int.low()).to_usize().filter(|span| (1..TABLE_ENTRIES).contains(span))?;
    Some((0..=span).map(|step| Int::constant(int.low() + step)))
}

/// `entry(index)`. It is called for each value in the index's range, which must be small.
pub(crate) fn tabulate(graph: &Graph, index: &Int, entry: impl Fn(&BigInt) -> BigInt) -> Int {
    let span = at_most(&(index.high() - index.low()), usize::MAX);
    look_up(graph, index, &(0..=span).map(|step| entry(&(index.low() + step))).collect::<Vec<BigInt>>())
}

/// The entry for `index`, where `entries` has one for each value in its range.
pub(crate) fn look_up(graph: &Graph, index: &Int, entries: &[BigInt]) -> Int {
    let (Some(least), Some(most)) = (entries.iter().min(), entries.iter().max()) else { return Int::constant(0) };
    let index = index.tight(graph);
    let skipped = at_most(&(index.low() - index.offset()), usize::MAX);
    let width = index.bits().len();
    let (low, high) = index.bits().split_at(if width <= DECODED_BITS { width } else { width.div_ceil(2) });
    let size = skipped + entries.len();
    let columns = graph.one_hot(low, size.min(1 << low.len()));
    let rows = graph.one_hot(high, size.div_ceil(columns.len()));
    // Zero is the offset that later steps like best, so it is taken when it costs no plane.
    let plain = !least.is_negative() && most.bits() == (most - least).bits();
    let offset = if plain { BigInt::zero() } else { least.clone() };
    let codes: Vec<BigInt> = entries.iter().map(|entry| entry - &offset).collect();
    let plane = |bit: u64| {
        let is_set = |at: usize| at.checked_sub(skipped).and_then(|at| codes.get(at)).is_some_and(|code| code.bit(bit));
        graph.and_sum(rows.iter().enumerate().map(|(row, &selector)| {
            let set = (0..columns.len()).filter(|column| is_set(row * columns.len() + column));
            (selector, graph.parity(set.map(|column| columns[column])))
        }))
    };
    let planes = (0..(most - &offset).bits()).map(plane).collect();
    Int::new(offset, planes).within(least, most)
}

/// `planes` without their first `distance` groups of `stride`. The distance must not be negative.
pub(crate) fn shift_down(graph: &Graph, planes: &[Bit], distance: &Int, stride: usize) -> Vec<Bit> {
    let groups = planes.len().div_ceil(stride);
    let base = BigInt::zero().max(distance.offset().clone());
    let rest = distance.plus(&-&base);
    let word = binary(graph, &rest);
    let mut shifted: Vec<Bit> = planes.iter().copied().skip(at_most(&base, groups) * stride).collect();
    let digit_bits = word.len().div_ceil(word.len().div_ceil(SHIFT_BITS).max(1)).max(1);
    // Long steps come first, so that a reader of only the first planes leaves most gates dead.
    for (place, digit) in word.chunks(digit_bits).enumerate().rev() {
        let step = at_most(&(BigInt::one() << (place * digit_bits)), groups).max(1) * stride;
        let largest = at_most(&(rest.high() >> (place * digit_bits)), (1 << digit.len()) - 1);
        let selectors = graph.one_hot(digit, largest + 1);
        let plane =
            |at: usize| graph.and_sum(selectors.iter().copied().zip(shifted[at..].iter().copied().step_by(step)));
        shifted = (0..shifted.len()).map(plane).collect();
    }
    shifted.truncate(planes.len().saturating_sub(at_most(distance.low(), groups) * stride));
    shifted
}

/// Each item joined with all before it, in logarithmic depth if `shallow`.
pub(crate) fn scan<T>(mut items: Vec<T>, shallow: bool, join: impl Fn(&T, &T) -> T) -> Vec<T> {
    if shallow {
        for step in (0..orq_cost::bits_for(items.len())).map(|level| 1 << level) {
            for index in (0..items.len()).filter(|index| index & step != 0) {
                items[index] = join(&items[(index & !(step - 1)) - 1], &items[index]);
            }
        }
    } else {
        for index in 1..items.len() {
            items[index] = join(&items[index - 1], &items[index]);
        }
    }
    items
}
