//! The functions of one argument.

use num_bigint::BigInt;
use num_traits::{One, Zero};

use super::constants::{self, LN_2, LN_10, PI};
use super::exponential::{self, POWER_BITS, exp, ln};
use super::float::{Float, QUOTIENT_BITS};
use super::range::{always_faulty, bounded, check_limit, critical_points, restrict, tabulated};
use super::scaled::ScaledInt;
use super::sqrt::floor_sqrt;
use super::trigonometric::{ReducedAngle, SINE_POINT, TANGENT_POINT, polar_angle, unit_triangle_legs};
use crate::graph::{Bit, Graph};
use crate::int::Int;
use crate::int::binary::{round_off, ten_to};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Function {
    Sqrt,
    Cbrt,
    Ln,
    Log10,
    Log2,
    Exp,
    Sin,
    Cos,
    Tan,
    Cot,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Degrees,
    Radians,
}

/// Applies the function to `x` units of `10^-scale`.
pub fn apply(graph: &Graph, function: Function, x: &Int, scale: u32, out_scale: u32) -> (Int, Bit) {
    if let Some(table) = tabulated(graph, x, |x| apply(graph, function, x, scale, out_scale)) {
        return table;
    }
    let (low, high) = match function {
        Function::Sqrt => (BigInt::zero(), x.high().clone()),
        Function::Ln | Function::Log10 | Function::Log2 => (BigInt::one(), x.high().clone()),
        Function::Asin | Function::Acos => (-ten_to(scale), ten_to(scale)),
        _ => (x.low().clone(), x.high().clone()),
    };
    let Some((units, outside_domain)) = restrict(graph, x, low, high) else { return always_faulty() };
    let x = ScaledInt { units: &units, scale };
    let (mut value, fault) = evaluate(graph, function, x, out_scale);
    if value.as_constant().is_none() {
        value = bounded(graph, value, &extremes(graph, function, x, out_scale), out_scale);
    }
    (value, graph.or(outside_domain, fault))
}

/// Lists results between which all of the function's values over the range of `x` lie. A function with poles has none.
fn extremes(graph: &Graph, function: Function, x: ScaledInt, out_scale: u32) -> Vec<BigInt> {
    match function {
        Function::Tan | Function::Cot => Vec::new(),
        Function::Sin | Function::Cos => vec![-ten_to(out_scale), ten_to(out_scale)],
        // The others are monotone on each side of zero.
        _ => {
            let mut extremes = Vec::new();
            for point in critical_points(x.units, &[BigInt::zero()]) {
                let (value, _) = evaluate(graph, function, x.with_units(&point), out_scale);
                extremes.push(value.low().clone());
            }
            extremes
        }
    }
}

/// Applies the function to an argument inside its domain.
fn evaluate(graph: &Graph, function: Function, x: ScaledInt, out_scale: u32) -> (Int, Bit) {
    let ScaledInt { units, scale } = x;
    let float = || Float::from_decimal(graph, x);
    let mut at_pole = Bit::ZERO;
    let result = match function {
        Function::Sqrt => return square_root(graph, x, out_scale),
        Function::Cbrt => cube_root(graph, x),
        Function::Ln => ln(graph, x),
        Function::Log10 => ln(graph, x).times(graph, &Float::reciprocal_of(&LN_10)),
        Function::Log2 => ln(graph, x).times(graph, &Float::reciprocal_of(&LN_2)),
        Function::Exp => exp(graph, &float()),
        Function::Sin => ReducedAngle::new(graph, x, SINE_POINT).sine(graph),
        Function::Cos => ReducedAngle::new(graph, x, SINE_POINT).cosine(graph),
        Function::Tan | Function::Cot => {
            let angle = ReducedAngle::new(graph, x, TANGENT_POINT);
            let sine = angle.sine(graph);
            let cosine = angle.cosine(graph);
            let (dividend, divisor) = if function == Function::Tan { (sine, cosine) } else { (cosine, sine) };
            at_pole = divisor.is_zero(graph);
            dividend.divide(graph, &divisor, QUOTIENT_BITS)
        }
        Function::Asin => {
            let (sine, cosine) = unit_triangle_legs(graph, x);
            polar_angle(graph, &sine, &cosine)
        }
        Function::Acos => {
            let (cosine, sine) = unit_triangle_legs(graph, x);
            polar_angle(graph, &sine, &cosine)
        }
        Function::Atan => polar_angle(graph, units, &Int::constant(ten_to(scale))),
        Function::Sinh => exponential::hyperbolic(graph, &float(), -1).with_sign(units.is_negative(graph)),
        Function::Cosh => exponential::hyperbolic(graph, &float(), 1),
        Function::Tanh => exponential::tanh(graph, &float()),
        Function::Degrees | Function::Radians => {
            let half_turn = constants::one() * 180;
            let (to, from) = if function == Function::Degrees { (&half_turn, &*PI) } else { (&*PI, &half_turn) };
            Float::from_fixed(graph, units, 0).times(graph, &Float::ratio(to, &(from * ten_to(scale))))
        }
    };
    let (value, too_large) = result.to_decimal(graph, out_scale);
    (value, graph.or(too_large, at_pole))
}

/// Computes the root exactly, in halves of a unit, and then rounds it.
fn square_root(graph: &Graph, x: ScaledInt, out_scale: u32) -> (Int, Bit) {
    let scaled_up = x.units.times(graph, &(ten_to((2 * out_scale).saturating_sub(x.scale)) * 4));
    let square = scaled_up.floor_divide(graph, &ten_to(x.scale.saturating_sub(2 * out_scale)));
    let halves = floor_sqrt(graph, &square);
    check_limit(graph, &round_off(graph, &halves, 1), out_scale)
}

fn cube_root(graph: &Graph, x: ScaledInt) -> Float {
    let logarithm = ln(graph, x.with_units(&x.units.abs(graph)));
    let third = logarithm.times(graph, &Float::ratio(&1.into(), &3.into()));
    let root = exp(graph, &third).rounded(graph, POWER_BITS);
    let mantissa = Int::select(graph, x.units.is_zero(graph), &Int::constant(0), &root.mantissa);
    Float { negative: x.units.is_negative(graph), mantissa, ..root }
}
