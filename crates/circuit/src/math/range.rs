//! The domains of arguments and the ranges of results, and lookup tables for arguments that have few values.

use num_bigint::BigInt;
use num_traits::{One, Signed, Zero};

use super::scaled::ScaledInt;
use crate::graph::{Bit, Graph};
use crate::int::Int;
use crate::int::binary::{assume, ten_to};
use crate::int::lookup::{few_values, look_up};

const LIMIT_DIGITS: u32 = 24;
/// The limit is below two to this power.
pub(super) const LIMIT_BITS: usize = 80;
/// Two results are out of order by less than two to minus this power of their size.
const ORDER_BITS: usize = 44;

/// Returns the largest result, in units.
pub(super) fn limit(scale: u32) -> BigInt {
    ten_to(LIMIT_DIGITS + scale)
}

/// Returns a result that is not negative, and whether it passes the limit.
pub(super) fn check_limit(graph: &Graph, value: &Int, scale: u32) -> (Int, Bit) {
    let always_past = (Int::constant(limit(scale)), Bit::ONE);
    restrict(graph, value, BigInt::zero(), limit(scale)).unwrap_or(always_past)
}

pub(super) fn always_faulty() -> (Int, Bit) {
    (Int::constant(0), Bit::ONE)
}

/// Narrows the number to `low..=high`, with a fault bit for the rows outside. Returns `None` if no row can be inside.
pub(super) fn restrict(graph: &Graph, x: &Int, low: BigInt, high: BigInt) -> Option<(Int, Bit)> {
    if low > high {
        return None;
    }
    let inside = x.between(graph, &low, &high);
    if inside == Bit::ZERO {
        return None;
    }
    Some((assume(x, low, high), graph.not(inside)))
}

/// Lists the arguments at which a function may be least or greatest: its `turning_points` inside the number's range,
/// and the ends of that range.
pub(super) fn critical_points(x: &Int, turning_points: &[BigInt]) -> Vec<Int> {
    let inside = turning_points.iter().filter(|&point| x.low() < point && point < x.high());
    inside.chain([x.low(), x.high()]).cloned().map(Int::constant).collect()
}

/// Lists the [critical points](critical_points) of a function of two arguments, which is monotone in the second.
pub(super) fn critical_pairs(a: &Int, turning_points: &[BigInt], b: &Int) -> Vec<(Int, Int)> {
    let mut pairs = Vec::new();
    for a in critical_points(a, turning_points) {
        for b in critical_points(b, &[]) {
            pairs.push((a.clone(), b));
        }
    }
    pairs
}

/// Narrows a result whose true value lies between the least and the greatest of `extremes`.
pub(super) fn bounded(graph: &Graph, value: Int, extremes: &[BigInt], scale: u32) -> Int {
    let Some(low) = extremes.iter().min() else { return value };
    let high = extremes.iter().max().unwrap_or(low);
    let slack = |end: &BigInt| ((end.abs() + ten_to(scale)) >> ORDER_BITS) + 1;
    assume(&value, low - slack(low), high + slack(high)).tight(graph)
}

/// Builds the function as a table of its constant results, if `x` has few values.
pub(super) fn tabulated(graph: &Graph, x: &Int, function: impl Fn(&Int) -> (Int, Bit)) -> Option<(Int, Bit)> {
    let results: Vec<(Int, Bit)> = few_values(x)?.map(|x| function(&x)).collect();
    let Some((sound, _)) = results.iter().find(|(_, fault)| *fault == Bit::ZERO) else { return Some(always_faulty()) };
    let mut values = Vec::new();
    let mut faults = Vec::new();
    for (value, fault) in &results {
        if *fault == Bit::ZERO {
            values.push(value.low().clone());
            faults.push(BigInt::zero());
        } else {
            // A faulty entry borrows a sound one's value, so as not to widen the range.
            values.push(sound.low().clone());
            faults.push(BigInt::one());
        }
    }
    let value = look_up(graph, x, &values);
    let fault = look_up(graph, x, &faults).equal(graph, &Int::constant(1));
    Some((value, fault))
}

/// Builds the function as a table, if one argument is a constant and the other has few values.
pub(super) fn tabulated_pair(
    graph: &Graph,
    a: ScaledInt,
    b: ScaledInt,
    function: impl Fn(ScaledInt, ScaledInt) -> (Int, Bit),
) -> Option<(Int, Bit)> {
    if a.units.as_constant().is_some() {
        tabulated(graph, b.units, |units| function(a, b.with_units(units)))
    } else if b.units.as_constant().is_some() {
        tabulated(graph, a.units, |units| function(a.with_units(units), b))
    } else {
        None
    }
}
