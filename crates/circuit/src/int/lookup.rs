//! Public lookup tables that are read at a secret index.

use num_bigint::BigInt;
use num_traits::{Signed, ToPrimitive, Zero};

use super::binary::at_most;
use super::integer::Int;
use crate::graph::Graph;

/// A function of a number with at most this many values is cheapest as a table.
const TABLE_ENTRIES: usize = 512;
/// An index of at most this many bits is decoded all at once.
const DECODED_BITS: usize = 4;

/// Lists every value in the number's range, if they are few enough for a table and more than one.
pub(crate) fn few_values(int: &Int) -> Option<impl Iterator<Item = Int>> {
    let span = (int.high() - int.low()).to_usize().filter(|span| (1..TABLE_ENTRIES).contains(span))?;
    Some((0..=span).map(|step| Int::constant(int.low() + step)))
}

/// Returns `entry(index)`. It is called for each value in the index's range, which must be small.
pub(crate) fn tabulate(graph: &Graph, index: &Int, entry: impl Fn(&BigInt) -> BigInt) -> Int {
    let span = at_most(&(index.high() - index.low()), usize::MAX);
    let entries: Vec<BigInt> = (0..=span).map(|step| entry(&(index.low() + step))).collect();
    look_up(graph, index, &entries)
}

/// Returns the entry for `index`, where `entries` has one for each value in its range.
///
/// The table is laid out as a grid, and each half of the index is decoded to one-hot selectors. A plane of the result
/// is then one inner product.
pub(crate) fn look_up(graph: &Graph, index: &Int, entries: &[BigInt]) -> Int {
    let Some(least) = entries.iter().min() else { return Int::constant(0) };
    let most = entries.iter().max().unwrap_or(least);
    let index = index.tight(graph);
    let skipped = at_most(&(index.low() - index.offset()), usize::MAX);
    let width = index.bits().len();
    let (low, high) = index.bits().split_at(if width <= DECODED_BITS { width } else { width.div_ceil(2) });
    let size = skipped + entries.len();
    let columns = graph.one_hot(low, size.min(1 << low.len()));
    let rows = graph.one_hot(high, size.div_ceil(columns.len()));

    // Later steps are cheapest with an offset of zero, so that is taken when it costs no plane.
    let zero_is_free = !least.is_negative() && most.bits() == (most - least).bits();
    let offset = if zero_is_free { BigInt::zero() } else { least.clone() };
    let codes: Vec<BigInt> = entries.iter().map(|entry| entry - &offset).collect();
    let code_at = |row: usize, column: usize| codes.get((row * columns.len() + column).checked_sub(skipped)?);
    let bit_in_row = |row: usize, bit: u64| {
        let set = (0..columns.len()).filter(|&column| code_at(row, column).is_some_and(|code| code.bit(bit)));
        graph.parity(set.map(|column| columns[column]))
    };
    let mut planes = Vec::new();
    for bit in 0..(most - &offset).bits() {
        let choices = rows.iter().enumerate().map(|(row, &selector)| (selector, bit_in_row(row, bit)));
        planes.push(graph.and_sum(choices));
    }
    Int::new(offset, planes).within(least, most)
}
