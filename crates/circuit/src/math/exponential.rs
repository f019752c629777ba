//! Logarithms, exponentials and hyperbolic functions.
//!
//! Each is computed by table-based range reduction: a lookup table takes the first bits of the argument, and a short
//! power series takes the rest.

use std::sync::LazyLock;

use num_bigint::BigInt;

use super::constants::{self, LN_2, LN_10, truncate};
use super::fixed::{Series, truncated_product};
use super::float::{Float, POINT, QUOTIENT_BITS};
use super::range::LIMIT_BITS;
use super::scaled::ScaledInt;
use crate::graph::{Bit, Graph};
use crate::int::binary::{assume, at_most, binary_of_width, ten_to, two_to};
use crate::int::lookup::tabulate;
use crate::int::{Int, WeightedSum};

/// A power is rounded to this many bits, so that one which a double can hold is exact.
pub(super) const POWER_BITS: usize = 53;
const TABLE_BITS: usize = 8;
/// The reciprocals that bring a mantissa close to one have this many bits after the point.
const RECIPROCAL_BITS: usize = 12;
/// Such a mantissa is within `2^-CLOSE_BITS` of one.
const CLOSE_BITS: usize = TABLE_BITS - 1;
/// A power of two whose exponent has more bits is too large, or rounds to zero.
const EXPONENT_BITS: usize = 8;

/// The table of `2^(i / 256)`.
static POWERS: LazyLock<Vec<BigInt>> = LazyLock::new(|| {
    let step: BigInt = constants::exp_terms(&*LN_2 >> TABLE_BITS).sum();
    let powers = std::iter::successors(Some(constants::one()), |power| Some((power * &step) >> constants::POINT));
    powers.take(1 << TABLE_BITS).map(|power| truncate(&power, POINT)).collect()
});
/// The series of `2^x`.
static POWER_SERIES: LazyLock<Vec<BigInt>> = LazyLock::new(|| constants::exp_terms(LN_2.clone()).collect());
/// The logarithm of one over each [`reciprocal`].
static LOGARITHMS: LazyLock<Vec<BigInt>> = LazyLock::new(|| {
    (0..1 << TABLE_BITS).map(|index| truncate(&constants::ln(1 << RECIPROCAL_BITS, reciprocal(index)), POINT)).collect()
});
/// The series of `-ln(1 - x) / x`.
static LOGARITHM_SERIES: LazyLock<Vec<BigInt>> =
    LazyLock::new(|| (1..=POINT / CLOSE_BITS + 1).map(|index| constants::one() / index).collect());

/// Returns `1 / (1 + index / 256)`, rounded up.
fn reciprocal(index: usize) -> u64 {
    (1u64 << (RECIPROCAL_BITS + TABLE_BITS)).div_ceil((1 << TABLE_BITS) + index as u64)
}

fn table_entry(graph: &Graph, index: &[Bit], entry: impl Fn(usize) -> BigInt) -> Int {
    tabulate(graph, &Int::unsigned(index.to_vec()), |index| entry(at_most(index, (1 << TABLE_BITS) - 1)))
}

/// Returns the logarithm of a positive number. Its relative error is small even next to one, which a power needs.
pub(super) fn ln(graph: &Graph, argument: ScaledInt) -> Float {
    let ScaledInt { units, scale } = argument;
    let x = Float::from_fixed(graph, units, 0);
    let index = &binary_of_width(graph, &x.mantissa, POINT)[POINT - TABLE_BITS..];
    // Times a reciprocal from the table, the mantissa is one plus a small excess.
    let reduced =
        truncated_product(graph, &x.mantissa, &table_entry(graph, index, |index| reciprocal(index).into()), 0);
    let excess = binary_of_width(graph, &reduced, RECIPROCAL_BITS + POINT - CLOSE_BITS).split_off(RECIPROCAL_BITS);
    let excess = Int::unsigned(excess);

    // Next to one, the exact distance from one takes the place of the table and its excess.
    let distance = units.plus(&-ten_to(scale));
    let reach = (ten_to(scale) - 1) >> CLOSE_BITS;
    let close = distance.between(graph, &-&reach, &reach);
    let distance = Float::from_decimal(graph, argument.with_units(&assume(&distance, -&reach, reach)));
    let small = Int::select(graph, close, &distance.magnitude(graph, 0, POINT), &excess);
    let small = Int::unsigned(binary_of_width(graph, &small, POINT - CLOSE_BITS));
    let below_one = graph.and(close, distance.negative);
    let series = Series { coefficients: &LOGARITHM_SERIES, point: POINT, gain: CLOSE_BITS };
    let factor = series.evaluate(graph, &small, graph.not(below_one));
    let rest = truncated_product(graph, &Int::select(graph, close, &distance.mantissa, &excess), &factor, POINT);

    let far = WeightedSum::default()
        .with(&x.exponent, truncate(&LN_2, POINT))
        .with(&table_entry(graph, index, |index| LOGARITHMS[index].clone()), 1)
        .with(&rest, 1)
        .finish(graph)
        .plus(&-truncate(&(&*LN_10 * scale), POINT));
    let sum = Float::from_fixed(graph, &Int::select(graph, close, &rest, &far), POINT);
    let exponent = sum.exponent.add(graph, &Int::select(graph, close, &distance.exponent, &Int::constant(0)));
    Float { negative: graph.xor(sum.negative, below_one), mantissa: sum.mantissa, exponent }
}

pub(super) fn exp(graph: &Graph, x: &Float) -> Float {
    // `e^x` is `2^y`. The whole part of `y` is the result's exponent, and its fraction gives the mantissa.
    let y = x.times(graph, &Float::reciprocal_of(&LN_2));
    let y = y.magnitude(graph, EXPONENT_BITS, POINT).negate_if(graph, y.negative);
    let fraction = y.word(graph, &0.into(), POINT);
    let (rest, index) = fraction.split_at(POINT - TABLE_BITS);
    let series = Series { coefficients: &POWER_SERIES, point: POINT, gain: TABLE_BITS };
    let rest = series.evaluate(graph, &Int::unsigned(rest.to_vec()), Bit::ZERO);
    let mantissa = truncated_product(graph, &table_entry(graph, index, |index| POWERS[index].clone()), &rest, POINT);
    Float::normalize(graph, Bit::ZERO, &mantissa, WeightedSum::default().with(&y.shift_right(graph, POINT), 1))
}

/// Returns `(e^|x| + sign * e^-|x|) / 2`.
pub(super) fn hyperbolic(graph: &Graph, x: &Float, sign: i32) -> Float {
    let large = exp(graph, &x.clone().with_sign(Bit::ZERO)).magnitude(graph, LIMIT_BITS + 2, POINT);
    let small = exp(graph, &x.clone().with_sign(Bit::ONE)).magnitude(graph, 1, POINT);
    let sum = WeightedSum::default().with(&large, 1).with(&small, sign).finish(graph);
    Float::from_fixed(graph, &sum, POINT + 1)
}

/// Returns `(1 - e^-2|x|) / (1 + e^-2|x|)`, with the sign of `x`.
pub(super) fn tanh(graph: &Graph, x: &Float) -> Float {
    let doubled = Float { negative: Bit::ONE, mantissa: x.mantissa.clone(), exponent: x.exponent.plus(&1.into()) };
    let small = exp(graph, &doubled).magnitude(graph, 1, POINT);
    let dividend = Float::from_fixed(graph, &small.negate(graph).plus(&two_to(POINT)), POINT);
    let divisor = Float::from_fixed(graph, &small.plus(&two_to(POINT)), POINT);
    dividend.divide(graph, &divisor, QUOTIENT_BITS).with_sign(x.negative)
}
