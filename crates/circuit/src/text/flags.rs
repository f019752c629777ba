//! Counting and scanning lists of flags, one for each byte of a text.

use num_bigint::BigInt;

use crate::graph::{Bit, Graph};
use crate::int::{Int, WeightedSum};
use crate::math::integers::{assume, binary, scan};

/// How many times the usual extra gates each scan takes in logarithmic depth.
const SHALLOW_OR_FACTOR: usize = 3;
const SHALLOW_COUNT_FACTOR: usize = 8;

pub(super) fn count(graph: &Graph, flags: Vec<Bit>) -> Int {
    let secret = flags.iter().filter(|flag| flag.as_constant().is_none());
    let known = Int::constant(flags.iter().filter(|&&flag| flag == Bit::ONE).count());
    secret.fold(WeightedSum::default().with(&known, 1), |sum, &flag| sum.with(&Int::from_bit(flag), 1)).finish(graph)
}

/// The count of flags of which the set ones come first. It needs no gate.
pub(super) fn run_length(graph: &Graph, flags: &[Bit]) -> Int {
    let known = flags.iter().take_while(|&&flag| flag == Bit::ONE).count();
    let open = &flags[known..];
    let open = &open[..open.iter().position(|&flag| flag == Bit::ZERO).unwrap_or(open.len())];
    // Bit `b` of the count flips at every `2^b`th flag.
    let plane = |bit: u32| graph.parity(open.iter().copied().skip((1usize << bit) - 1).step_by(1usize << bit));
    let planes = (0..orq_cost::bits_for(open.len() + 1)).map(plane).collect();
    assume(&Int::new(known.into(), planes), known, known + open.len())
}

/// For each flag, whether it or an earlier one is set.
pub(super) fn any_so_far(graph: &Graph, flags: Vec<Bit>) -> Vec<Bit> {
    let shallow = graph.prefers_shallow(flags.iter().copied(), SHALLOW_OR_FACTOR);
    scan(flags, shallow, |&a, &b| graph.or(a, b))
}

/// For each flag, whether it or a later one is set.
pub(super) fn any_from_here(graph: &Graph, mut flags: Vec<Bit>) -> Vec<Bit> {
    flags.reverse();
    any_so_far(graph, flags).into_iter().rev().collect()
}

/// For each flag, how many are set up to and with it. At most one is set among any `spacing` neighbours.
pub(super) fn counts_so_far(graph: &Graph, flags: &[Bit], spacing: usize) -> Vec<Int> {
    let shallow = graph.prefers_shallow(flags.iter().copied(), SHALLOW_COUNT_FACTOR);
    let add = |(a, a_flags): &(Int, usize), (b, b_flags): &(Int, usize)| {
        if let (Some(a), Some(b)) = (a.as_constant(), b.as_constant()) {
            return (Int::constant(a + b), a_flags + b_flags);
        }
        let most = (a.high() + b.high()).min(BigInt::from((a_flags + b_flags).div_ceil(spacing)));
        let sum = graph.add_words(&binary(graph, a), &binary(graph, b), Bit::ZERO, most.bits() as usize);
        (Int::unsigned(sum).within(&(a.low() + b.low()), &most), a_flags + b_flags)
    };
    let singles = flags.iter().map(|&flag| (Int::from_bit(flag), 1)).collect();
    scan(singles, shallow, add).into_iter().map(|(count, _)| count).collect()
}
