//! Logarithms and powers. A table takes the first bits of the argument, and a short series the rest.

use std::sync::LazyLock;

use num_bigint::BigInt;

use super::constants::{self, LN_2, LN_10, cut};
use super::float::{Float, POINT, Series, product, two_to};
use super::integers::{assume, at_most, binary_of_width, tabulate, ten_to};
use super::{Decimal, LIMIT_BITS, QUOTIENT_BITS};
use crate::graph::{Bit, Graph};
use crate::int::{Int, WeightedSum};

const TABLE_BITS: usize = 8;
/// The bits after the point of the reciprocals that bring a mantissa close to one.
const RECIPROCAL_BITS: usize = 12;
/// Such a mantissa is within `2^-CLOSE_BITS` of one.
const CLOSE_BITS: usize = TABLE_BITS - 1;
/// A power of two whose exponent has more bits is too large, or rounds to zero.
const EXPONENT_BITS: usize = 8;

/// `2^(i / 256)`.
static POWERS: LazyLock<Vec<BigInt>> = LazyLock::new(|| {
    let step: BigInt = constants::exp_terms(&*LN_2 >> TABLE_BITS).sum();
    let powers = std::iter::successors(Some(constants::one()), |power| Some((power * &step) >> constants::POINT));
    powers.take(1 << TABLE_BITS).map(|power| cut(&power, POINT)).collect()
});
/// The series of `2^x`.
static POWER_SERIES: LazyLock<Vec<BigInt>> = LazyLock::new(|| constants::exp_terms(LN_2.clone()).collect());
/// The logarithm of one over each [`reciprocal`].
static LOGARITHMS: LazyLock<Vec<BigInt>> = LazyLock::new(|| {
    (0..1 << TABLE_BITS).map(|index| cut(&constants::ln(1 << RECIPROCAL_BITS, reciprocal(index)), POINT)).collect()
});
/// The series of `-ln(1 - x) / x`.
static LOGARITHM_SERIES: LazyLock<Vec<BigInt>> =
    LazyLock::new(|| (1..=POINT / CLOSE_BITS + 1).map(|index| constants::one() / index).collect());

/// `1 / (1 + index / 256)`, rounded up.
fn reciprocal(index: usize) -> u64 {
    (1u64 << (RECIPROCAL_BITS + TABLE_BITS)).div_ceil((1 << TABLE_BITS) + index as u64)
}

fn by_index(graph: &Graph, index: &[Bit], entry: impl Fn(usize) -> BigInt) -> Int {
    tabulate(graph, &Int::unsigned(index.to_vec()), |index| entry(at_most(index, (1 << TABLE_BITS) - 1)))
}

/// The logarithm of a positive number. Its relative error is small even next to one, which a power needs.
pub(super) fn ln(graph: &Graph, (units, scale): Decimal) -> Float {
    let x = Float::from_fixed(graph, units, 0);
    let index = &binary_of_width(graph, &x.mantissa, POINT)[POINT - TABLE_BITS..];
    let reduced = product(graph, &x.mantissa, &by_index(graph, index, |index| reciprocal(index).into()), 0);
    let excess = binary_of_width(graph, &reduced, RECIPROCAL_BITS + POINT - CLOSE_BITS).split_off(RECIPROCAL_BITS);
    let excess = Int::unsigned(excess);

    // Next to one, the exact distance from one takes the place of the table and its excess.
    let distance = units.plus(&-ten_to(scale));
    let reach = (ten_to(scale) - 1) >> CLOSE_BITS;
    let close = distance.between(graph, &-&reach, &reach);
    let distance = Float::from_decimal(graph, &assume(&distance, -&reach, reach), scale);
    let small = Int::select(graph, close, &distance.magnitude(graph, 0, POINT), &excess);
    let small = Int::unsigned(binary_of_width(graph, &small, POINT - CLOSE_BITS));
    let below_one = graph.and(close, distance.negative);
    let series = Series { coefficients: &LOGARITHM_SERIES, point: POINT, gain: CLOSE_BITS };
    let factor = series.at(graph, &small, graph.not(below_one));
    let rest = product(graph, &Int::select(graph, close, &distance.mantissa, &excess), &factor, POINT);

    let far = WeightedSum::default()
        .with(&x.exponent, cut(&LN_2, POINT))
        .with(&by_index(graph, index, |index| LOGARITHMS[index].clone()), 1)
        .with(&rest, 1)
        .finish(graph)
        .plus(&-cut(&(&*LN_10 * scale), POINT));
    let sum = Float::from_fixed(graph, &Int::select(graph, close, &rest, &far), POINT);
    let exponent = sum.exponent.add(graph, &Int::select(graph, close, &distance.exponent, &Int::constant(0)));
    Float { negative: graph.xor(sum.negative, below_one), mantissa: sum.mantissa, exponent }
}

pub(super) fn exp(graph: &Graph, x: &Float) -> Float {
    let twos = x.times(graph, &Float::reciprocal_of(&LN_2));
    let twos = twos.magnitude(graph, EXPONENT_BITS, POINT).negate_if(graph, twos.negative);
    let fraction = twos.word(graph, &0.into(), POINT);
    let (rest, index) = fraction.split_at(POINT - TABLE_BITS);
    let series = Series { coefficients: &POWER_SERIES, point: POINT, gain: TABLE_BITS };
    let rest = series.at(graph, &Int::unsigned(rest.to_vec()), Bit::ZERO);
    let mantissa = product(graph, &by_index(graph, index, |index| POWERS[index].clone()), &rest, POINT);
    Float::from_wide(graph, Bit::ZERO, &mantissa, WeightedSum::default().with(&twos.shift_right(graph, POINT), 1))
}

/// `(e^|x| + sign * e^-|x|) / 2`.
pub(super) fn hyperbolic(graph: &Graph, x: &Float, sign: i32) -> Float {
    let large = exp(graph, &x.clone().with_sign(Bit::ZERO)).magnitude(graph, LIMIT_BITS + 2, POINT);
    let small = exp(graph, &x.clone().with_sign(Bit::ONE)).magnitude(graph, 1, POINT);
    let sum = WeightedSum::default().with(&large, 1).with(&small, sign).finish(graph);
    Float::from_fixed(graph, &sum, POINT + 1)
}

pub(super) fn tanh(graph: &Graph, x: &Float) -> Float {
    let doubled = Float { negative: Bit::ONE, mantissa: x.mantissa.clone(), exponent: x.exponent.plus(&1.into()) };
    let small = exp(graph, &doubled).magnitude(graph, 1, POINT);
    let [above, below] =
        [small.negate(graph), small].map(|term| Float::from_fixed(graph, &term.plus(&two_to(POINT)), POINT));
    above.over(graph, &below, QUOTIENT_BITS).with_sign(x.negative)
}
