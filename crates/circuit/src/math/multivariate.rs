//! The functions of several arguments: powers, logarithms to a base, `atan2` and the correlation coefficient.

use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::{One, Signed, ToPrimitive, Zero};

use super::constants::{self, PI};
use super::exponential::{POWER_BITS, exp, ln};
use super::float::{Float, QUOTIENT_BITS};
use super::range::{LIMIT_BITS, always_faulty, bounded, critical_pairs, limit, restrict, tabulated_pair};
use super::scaled::ScaledInt;
use super::sqrt::floor_sqrt;
use super::trigonometric::polar_angle;
use crate::graph::{Bit, Graph};
use crate::int::binary::{assume, clamp, round_off, ten_to};
use crate::int::{Int, Quotient};

/// A whole power is exact while it has this many digits after the point, and its reciprocal for a quarter as many.
const EXACT_DIGITS: u64 = 48;

/// Raises `base` to `exponent`. It is a fault if the base is negative and the exponent not whole, or the base zero and
/// the exponent negative.
pub fn power(graph: &Graph, base: ScaledInt<'_>, exponent: ScaledInt<'_>, out_scale: u32) -> (Int, Bit) {
    let table = tabulated_pair(graph, base, exponent, |base, exponent| power(graph, base, exponent, out_scale));
    if let Some(table) = table {
        return table;
    }
    let (whole_part, fraction) = exponent.units.floor_divide_with_rest(graph, &ten_to(exponent.scale));
    let is_whole = fraction.is_zero(graph);
    if is_whole == Bit::ONE
        && let Some(count) = whole_part.as_constant().and_then(BigInt::to_i32)
        && let Some(exact) = whole_power(graph, base, count, out_scale)
    {
        return exact;
    }
    let base_is_negative = base.units.is_negative(graph);
    let base_is_zero = base.units.is_zero(graph);
    let magnitude = assume(&base.units.abs(graph), 1, base.units.magnitude());
    let (value, too_large) = positive_power(graph, base.with_units(&magnitude), exponent, out_scale);

    let power_of_zero = Int::from_bit(exponent.units.is_zero(graph)).times(graph, &ten_to(out_scale));
    let is_odd = graph.parity(whole_part.word(graph, &BigInt::zero(), 1));
    let signed = value.negate_if(graph, graph.and(base_is_negative, is_odd));
    let value = Int::select(graph, base_is_zero, &power_of_zero, &signed);
    let fault = graph.or(too_large, graph.and_not(base_is_negative, is_whole));
    (value, graph.mux(base_is_zero, exponent.units.is_negative(graph), fault))
}

/// Raises a positive base to any exponent, as `exp(exponent * ln(base))`.
fn positive_power(graph: &Graph, base: ScaledInt, exponent: ScaledInt, out_scale: u32) -> (Int, Bit) {
    let evaluate = |base: ScaledInt, exponent: ScaledInt| {
        let logarithm = ln(graph, base).times(graph, &Float::from_decimal(graph, exponent));
        exp(graph, &logarithm).rounded(graph, POWER_BITS).to_decimal(graph, out_scale)
    };
    let (value, too_large) = evaluate(base, exponent);
    if value.as_constant().is_some() {
        return (value, too_large);
    }
    let mut extremes = Vec::new();
    for (base_units, exponent_units) in critical_pairs(base.units, &[], exponent.units) {
        let (extreme, _) = evaluate(base.with_units(&base_units), exponent.with_units(&exponent_units));
        extremes.push(extreme.low().clone());
    }
    (bounded(graph, value, &extremes, out_scale), too_large)
}

/// Computes `base^count` by exact multiplication, if that stays narrow enough.
fn whole_power(graph: &Graph, base: ScaledInt, count: i32, out_scale: u32) -> Option<(Int, Bit)> {
    let times = count.unsigned_abs();
    let most_digits = if count < 0 { EXACT_DIGITS / 4 } else { EXACT_DIGITS };
    if times as usize > LIMIT_BITS || u64::from(times) * u64::from(base.scale) > most_digits {
        return None;
    }
    if count == 0 {
        return Some((Int::constant(ten_to(out_scale)), Bit::ZERO));
    }
    let magnitude = base.units.abs(graph);
    let digits = times * base.scale;
    let (value, fault) = if count > 0 {
        let largest_base = limit(digits).nth_root(times);
        let Some((magnitude, fault)) = restrict(graph, &magnitude, BigInt::zero(), largest_base) else {
            return Some(always_faulty());
        };
        let exact = square_and_multiply(graph, &magnitude, times);
        let doubled = exact.times(graph, &(ten_to(out_scale.saturating_sub(digits)) * 2));
        let halves = doubled.floor_divide(graph, &ten_to(digits.saturating_sub(out_scale)));
        (round_off(graph, &halves, 1), fault)
    } else {
        let dividend = ten_to(digits + out_scale);
        // From this magnitude on, the reciprocal rounds to zero.
        let magnitude = clamp(graph, &magnitude, (&dividend * 2u32).nth_root(times) + 1);
        let divisor = square_and_multiply(graph, &magnitude, times);
        let reciprocal = Int::constant(dividend).divide(graph, &divisor, Quotient::Rounded, None);
        (reciprocal, base.units.is_zero(graph))
    };
    let value = if times.is_odd() { value.negate_if(graph, base.units.is_negative(graph)) } else { value };
    Some((value, fault))
}

/// Raises `base` to a public exponent of at least one.
fn square_and_multiply(graph: &Graph, base: &Int, exponent: u32) -> Int {
    let mut power = base.clone();
    for bit in (0..exponent.ilog2()).rev() {
        power = power.multiply(graph, &power);
        if exponent >> bit & 1 == 1 {
            power = power.multiply(graph, base);
        }
    }
    power
}

/// Returns the angle of the point `(x, y)`, from `-pi` to `pi`.
pub fn atan2(graph: &Graph, y: ScaledInt<'_>, x: ScaledInt<'_>, out_scale: u32) -> Int {
    if let Some((table, _)) = tabulated_pair(graph, y, x, |y, x| (atan2(graph, y, x, out_scale), Bit::ZERO)) {
        return table;
    }
    let common_scale = y.scale.max(x.scale);
    let rise = y.units.times(graph, &ten_to(common_scale - y.scale));
    let run = x.units.times(graph, &ten_to(common_scale - x.scale));
    let (angle, _) = polar_angle(graph, &rise, &run).to_decimal(graph, out_scale);
    // In the right half-plane, the angle is at most half of pi.
    let halvings = usize::from(!run.low().is_negative());
    let widest = (&*PI * ten_to(out_scale)) >> (constants::POINT + halvings);
    bounded(graph, angle, &[-&widest - 1, widest + 1], out_scale)
}

/// Returns the logarithm of `x` to any positive base but one.
pub fn log(graph: &Graph, base: ScaledInt<'_>, x: ScaledInt<'_>, out_scale: u32) -> (Int, Bit) {
    if let Some(table) = tabulated_pair(graph, base, x, |base, x| log(graph, base, x, out_scale)) {
        return table;
    }
    let positive_base = restrict(graph, base.units, BigInt::one(), base.units.high().clone());
    let positive_x = restrict(graph, x.units, BigInt::one(), x.units.high().clone());
    let Some((base_units, bad_base)) = positive_base else { return always_faulty() };
    let Some((x_units, bad_x)) = positive_x else { return always_faulty() };
    let evaluate = |base_units: &Int, x_units: &Int| {
        let dividend = ln(graph, x.with_units(x_units));
        let divisor = ln(graph, base.with_units(base_units));
        dividend.divide(graph, &divisor, QUOTIENT_BITS).to_decimal(graph, out_scale)
    };
    let one = ten_to(base.scale);
    let (mut value, too_large) = evaluate(&base_units, &x_units);
    if value.as_constant().is_none() {
        // The function has a pole at a base of one, so its extremes lie on both sides of that.
        let mut extremes = Vec::new();
        for (base_units, x_units) in critical_pairs(&base_units, &[&one - 1, &one + 1], &x_units) {
            if *base_units.low() != one {
                let (extreme, _) = evaluate(&base_units, &x_units);
                extremes.push(extreme.low().clone());
            }
        }
        value = bounded(graph, value, &extremes, out_scale);
    }
    let base_is_one = base_units.equal(graph, &Int::constant(one));
    (value, graph.any([bad_base, bad_x, base_is_one, too_large]))
}

/// Computes `xy / sqrt(xx * yy)` from the `moments` `[xy, xx, yy]`, where that is known to lie from -1 to 1. It is a
/// fault if `xx` or `yy` is zero.
pub fn correlation(graph: &Graph, moments: [ScaledInt<'_>; 3], out_scale: u32) -> (Int, Bit) {
    const ROOT_BITS: usize = 46;
    let [xy, xx, yy] = moments;
    let covariance = Float::from_fixed(graph, xy.units, 0);
    let x_variance = Float::from_fixed(graph, xx.units, 0);
    let y_variance = Float::from_fixed(graph, yy.units, 0);
    let rescaling = Float::ratio(&ten_to(2 * xy.scale), &ten_to(xx.scale + yy.scale));
    let variances = x_variance.times(graph, &y_variance).times(graph, &rescaling);
    let square = covariance.times(graph, &covariance).divide(graph, &variances, QUOTIENT_BITS);
    let root = floor_sqrt(graph, &square.magnitude(graph, 1, 2 * ROOT_BITS));
    let magnitude = round_off(graph, &root.times(graph, &ten_to(out_scale)), ROOT_BITS);
    let value = assume(&magnitude, 0, ten_to(out_scale)).negate_if(graph, covariance.negative);
    (value, graph.or(x_variance.is_zero(graph), y_variance.is_zero(graph)))
}
