//! The trigonometric functions and their inverses, by range reduction and power series.

use std::sync::LazyLock;

use num_bigint::BigInt;
use num_integer::Integer;

use super::constants::{self, PI, truncate};
use super::fixed::{Series, truncated_product};
use super::float::{Float, QUOTIENT_BITS};
use super::scaled::ScaledInt;
use super::sqrt::floor_sqrt;
use crate::graph::{Bit, Graph};
use crate::int::binary::{assume, at_most, binary, binary_of_width, ten_to, two_to};
use crate::int::lookup::tabulate;
use crate::int::{Int, Quotient, WeightedSum};

/// Numbers here have this many bits after the point. No later step magnifies an error, so they are fewer than a
/// logarithm's.
const POINT: usize = 56;
/// An angle whose sine or cosine is wanted has this many bits after the point.
pub(super) const SINE_POINT: usize = POINT + 8;
/// An angle whose tangent is wanted has more, since that must stay accurate at `10^-24` from a pole.
pub(super) const TANGENT_POINT: usize = 140;
const TABLE_BITS: usize = 6;

/// The series of `sin(x pi / 2) / x` in `-x^2`.
static SINE_SERIES: LazyLock<Vec<BigInt>> =
    LazyLock::new(|| constants::exp_terms(&*PI >> 1).skip(1).step_by(2).collect());
/// The series of `atan(x) / x` in `-x^2`.
static ARCTANGENT_SERIES: LazyLock<Vec<BigInt>> =
    LazyLock::new(|| (0..POINT / TABLE_BITS).map(|index| constants::one() / (2 * index + 1)).collect());
/// The table of `atan(i / 64)`.
static ARCTANGENTS: LazyLock<Vec<BigInt>> = LazyLock::new(|| {
    (0..=1 << TABLE_BITS).map(|index| truncate(&constants::atan(index, 1 << TABLE_BITS), POINT)).collect()
});

/// An angle as a sign, a number of quarter turns below four, and a fraction of a quarter turn.
pub(super) struct ReducedAngle {
    negative: Bit,
    odd_quarter: Bit,
    second_half: Bit,
    fraction: Vec<Bit>,
}

impl ReducedAngle {
    /// Each bit of the argument adds its own constant part of a turn, so whole turns never appear.
    pub fn new(graph: &Graph, radians: ScaledInt, point: usize) -> ReducedAngle {
        let ScaledInt { units, scale } = radians;
        let quarters_per_radian = two_to(2 * constants::POINT + 1) / &*PI;
        let turn = two_to(point + 2);
        let divisor = ten_to(scale);
        let mut sum = WeightedSum::default();
        for (place, bit) in binary(graph, &units.abs(graph)).into_iter().enumerate() {
            if bit != Bit::ZERO {
                let quarters = truncate(&((&quarters_per_radian << place) / &divisor), point);
                sum = sum.with(&Int::from_bit(bit), quarters.mod_floor(&turn));
            }
        }
        let mut fraction = sum.finish(graph).word(graph, &0.into(), point + 2);
        let quarters = fraction.split_off(point);
        ReducedAngle {
            negative: units.is_negative(graph),
            odd_quarter: quarters[0],
            second_half: quarters[1],
            fraction,
        }
    }

    pub fn sine(&self, graph: &Graph) -> Float {
        self.quarter_wave(graph, self.odd_quarter).with_sign(graph.xor(self.second_half, self.negative))
    }

    pub fn cosine(&self, graph: &Graph) -> Float {
        self.quarter_wave(graph, graph.not(self.odd_quarter)).with_sign(graph.xor(self.second_half, self.odd_quarter))
    }

    /// Returns the sine of the fraction, or of what it leaves of a quarter turn where `falling` is set.
    fn quarter_wave(&self, graph: &Graph, falling: Bit) -> Float {
        let word: Vec<Bit> = self.fraction.iter().map(|&bit| graph.xor(bit, falling)).collect();
        let x = Int::unsigned(word[word.len() - POINT..].to_vec());
        let series = Series { coefficients: &SINE_SERIES, point: POINT, gain: 0 };
        let factor = series.evaluate(graph, &truncated_product(graph, &x, &x, POINT), Bit::ONE);
        let point = word.len();
        Float::from_fixed(graph, &Int::unsigned(word), point).times(graph, &Float::from_fixed(graph, &factor, POINT))
    }
}

/// Returns the arctangent of a number in `0..=1`, as `atan(c) + atan((x - c) / (1 + x c))`, where `c` is its first
/// bits.
fn arctangent(graph: &Graph, x: &Int) -> Int {
    let word = binary_of_width(graph, x, POINT + 1);
    let (rest, first) = word.split_at(POINT - TABLE_BITS);
    let first = assume(&Int::unsigned(first.to_vec()), 0, 1 << TABLE_BITS);
    let divisor = truncated_product(graph, x, &first, TABLE_BITS).plus(&two_to(POINT));
    let dividend = Int::unsigned(rest.to_vec()).times(graph, &two_to(POINT));
    let rest = dividend.divide(graph, &divisor, Quotient::Truncated, None);
    let series = Series { coefficients: &ARCTANGENT_SERIES, point: POINT, gain: 2 * TABLE_BITS };
    let factor = series.evaluate(graph, &truncated_product(graph, &rest, &rest, POINT), Bit::ONE);
    let coarse = tabulate(graph, &first, |index| ARCTANGENTS[at_most(index, 1 << TABLE_BITS)].clone());
    coarse.add(graph, &truncated_product(graph, &rest, &factor, POINT))
}

/// Returns the angle of the point `(x, y)`, in `-pi..=pi`. That of the origin is zero.
pub(super) fn polar_angle(graph: &Graph, y: &Int, x: &Int) -> Float {
    let rise = y.abs(graph);
    let run = x.abs(graph);
    // The point is reflected into the first octant, where the slope is at most one.
    let is_steep = run.less(graph, &rise);
    let shorter = Float::from_fixed(graph, &Int::select(graph, is_steep, &run, &rise), 0);
    let longer = Float::from_fixed(graph, &Int::select(graph, is_steep, &rise, &run), 0);
    let slope = shorter.divide(graph, &longer, QUOTIENT_BITS).magnitude(graph, 1, POINT);
    let angle = arctangent(graph, &assume(&slope, 0, two_to(POINT)));
    let angle = reflect_if(graph, is_steep, &angle, &truncate(&PI, POINT - 1));
    let angle = reflect_if(graph, x.is_negative(graph), &angle, &truncate(&PI, POINT));
    Float::from_fixed(graph, &angle, POINT).with_sign(y.is_negative(graph))
}

/// Returns `whole - angle` where `condition` is set, and `angle` elsewhere.
fn reflect_if(graph: &Graph, condition: Bit, angle: &Int, whole: &BigInt) -> Int {
    Int::select(graph, condition, &angle.negate(graph).plus(whole), angle)
}

/// Returns a number in `-1..=1` and the root of one minus its square, in the same fixed point.
pub(super) fn unit_triangle_legs(graph: &Graph, x: ScaledInt) -> (Int, Int) {
    let one = ten_to(x.scale);
    let one_minus_x = Float::from_fixed(graph, &x.units.negate(graph).plus(&one), 0);
    let one_plus_x = Float::from_fixed(graph, &x.units.plus(&one), 0);
    let square = one_minus_x.times(graph, &one_plus_x).times(graph, &Float::ratio(&1.into(), &ten_to(2 * x.scale)));
    let x = Float::from_decimal(graph, x);
    let given_leg = x.magnitude(graph, 1, POINT).negate_if(graph, x.negative);
    let other_leg = floor_sqrt(graph, &square.magnitude(graph, 1, 2 * POINT));
    (given_leg, other_leg)
}
