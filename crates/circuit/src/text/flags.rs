//! Population counts and prefix scans over lists of flags, one for each byte of a text.

use num_bigint::BigInt;

use crate::graph::{Bit, Graph};
use crate::int::binary::{assume, binary};
use crate::int::{Int, WeightedSum};
use crate::scan::prefix_scan;

/// In logarithmic depth, each scan takes this many times the usual extra gates.
const SHALLOW_OR_FACTOR: usize = 3;
const SHALLOW_COUNT_FACTOR: usize = 8;

/// Counts the flags that are set.
pub(super) fn count(graph: &Graph, flags: Vec<Bit>) -> Int {
    let known = Int::constant(flags.iter().filter(|&&flag| flag == Bit::ONE).count());
    let mut sum = WeightedSum::default().with(&known, 1);
    for flag in flags {
        if flag.as_constant().is_none() {
            sum = sum.with(&Int::from_bit(flag), 1);
        }
    }
    sum.finish(graph)
}

/// Counts flags of which the set ones come first. This conversion from unary to binary needs no AND gate.
pub(super) fn run_length(graph: &Graph, flags: &[Bit]) -> Int {
    let known = flags.iter().take_while(|&&flag| flag == Bit::ONE).count();
    let open = &flags[known..];
    let open = &open[..open.iter().position(|&flag| flag == Bit::ZERO).unwrap_or(open.len())];
    // Bit `b` of the count flips at every `2^b`th flag.
    let plane = |bit: u32| graph.parity(open.iter().copied().skip((1usize << bit) - 1).step_by(1usize << bit));
    let planes = (0..orq_cost::bits_for(open.len() + 1)).map(plane).collect();
    assume(&Int::new(known.into(), planes), known, known + open.len())
}

/// Counts the flags before the first that is set.
pub(super) fn leading_zeros(graph: &Graph, flags: Vec<Bit>) -> Int {
    let is_leading: Vec<Bit> = prefix_or(graph, flags).into_iter().map(|seen| graph.not(seen)).collect();
    run_length(graph, &is_leading)
}

/// Returns, for each flag, whether it or an earlier one is set.
pub(super) fn prefix_or(graph: &Graph, flags: Vec<Bit>) -> Vec<Bit> {
    let shallow = graph.prefers_shallow(flags.iter().copied(), SHALLOW_OR_FACTOR);
    prefix_scan(flags, shallow, |&a, &b| graph.or(a, b))
}

/// Returns, for each flag, whether it or a later one is set.
pub(super) fn suffix_or(graph: &Graph, mut flags: Vec<Bit>) -> Vec<Bit> {
    flags.reverse();
    prefix_or(graph, flags).into_iter().rev().collect()
}

/// The number of set flags in a run of flags.
struct PartialCount {
    count: Int,
    length: usize,
}

/// Returns the inclusive prefix sums of the flags. At most one is set among any `spacing` neighbours.
pub(super) fn prefix_sums(graph: &Graph, flags: &[Bit], spacing: usize) -> Vec<Int> {
    let shallow = graph.prefers_shallow(flags.iter().copied(), SHALLOW_COUNT_FACTOR);
    let singles = flags.iter().map(|&flag| PartialCount { count: Int::from_bit(flag), length: 1 }).collect();
    let prefixes = prefix_scan(singles, shallow, |a, b| {
        let length = a.length + b.length;
        PartialCount { count: add_counts(graph, &a.count, &b.count, length.div_ceil(spacing)), length }
    });
    prefixes.into_iter().map(|prefix| prefix.count).collect()
}

/// Adds two counts whose sum is known to be at most `bound`.
fn add_counts(graph: &Graph, a: &Int, b: &Int, bound: usize) -> Int {
    if let Some(a) = a.as_constant()
        && let Some(b) = b.as_constant()
    {
        return Int::constant(a + b);
    }
    let most = (a.high() + b.high()).min(BigInt::from(bound));
    let sum = graph.add_words(&binary(graph, a), &binary(graph, b), Bit::ZERO, most.bits() as usize);
    Int::unsigned(sum).within(&(a.low() + b.low()), &most)
}
