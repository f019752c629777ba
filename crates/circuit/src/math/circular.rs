//! The sine, its kin and their inverses.

use std::sync::LazyLock;

use num_bigint::BigInt;
use num_integer::Integer;

use super::constants::{self, PI, cut};
use super::float::{Float, Series, product, two_to};
use super::integers::{assume, at_most, binary, binary_of_width, tabulate, ten_to};
use super::{Decimal, QUOTIENT_BITS, floor_sqrt};
use crate::graph::{Bit, Graph};
use crate::int::{Int, Quotient, WeightedSum};

/// The bits after the point. No later step magnifies an error here, so they are fewer than a logarithm's.
const POINT: usize = 56;
/// The bits after the point of an angle whose sine is wanted.
pub(super) const COARSE: usize = POINT + 8;
/// The same for a tangent, which must stay accurate at `10^-24` from a pole.
pub(super) const FINE: usize = 140;
const TABLE_BITS: usize = 6;

/// The series of `sin(x pi / 2) / x` in `-x^2`.
static SINE_SERIES: LazyLock<Vec<BigInt>> =
    LazyLock::new(|| constants::exp_terms(&*PI >> 1).skip(1).step_by(2).collect());
/// The series of `atan(x) / x` in `-x^2`.
static ARCTANGENT_SERIES: LazyLock<Vec<BigInt>> =
    LazyLock::new(|| (0..POINT / TABLE_BITS).map(|index| constants::one() / (2 * index + 1)).collect());
/// `atan(i / 64)`.
static ARCTANGENTS: LazyLock<Vec<BigInt>> =
    LazyLock::new(|| (0..=1 << TABLE_BITS).map(|index| cut(&constants::atan(index, 1 << TABLE_BITS), POINT)).collect());

/// An angle as a sign, a number of quarter turns below four, and a fraction of a quarter turn.
pub(super) struct Angle {
    negative: Bit,
    odd_quarter: Bit,
    second_half: Bit,
    fraction: Vec<Bit>,
}

impl Angle {
    /// Each bit of the argument adds its own constant part of a turn, so whole turns never appear.
    pub fn new(graph: &Graph, (units, scale): Decimal, point: usize) -> Angle {
        let unit = two_to(2 * constants::POINT + 1) / &*PI;
        let turn = two_to(point + 2);
        let divisor = ten_to(scale);
        let mut sum = WeightedSum::default();
        for (place, bit) in
            binary(graph, &units.abs(graph)).into_iter().enumerate().filter(|(_, bit)| *bit != Bit::ZERO)
        {
            sum = sum.with(&Int::from_bit(bit), cut(&((&unit << place) / &divisor), point).mod_floor(&turn));
        }
        let mut fraction = sum.finish(graph).word(graph, &0.into(), point + 2);
        let quarters = fraction.split_off(point);
        Angle { negative: units.is_negative(graph), odd_quarter: quarters[0], second_half: quarters[1], fraction }
    }

    pub fn sine(&self, graph: &Graph) -> Float {
        self.wave(graph, self.odd_quarter).with_sign(graph.xor(self.second_half, self.negative))
    }

    pub fn cosine(&self, graph: &Graph) -> Float {
        self.wave(graph, graph.not(self.odd_quarter)).with_sign(graph.xor(self.second_half, self.odd_quarter))
    }

    /// The sine of the fraction, or of what it leaves of a quarter turn where `falling` is set.
    fn wave(&self, graph: &Graph, falling: Bit) -> Float {
        let word: Vec<Bit> = self.fraction.iter().map(|&bit| graph.xor(bit, falling)).collect();
        let x = Int::unsigned(word[word.len() - POINT..].to_vec());
        let series = Series { coefficients: &SINE_SERIES, point: POINT, gain: 0 };
        let factor = series.at(graph, &product(graph, &x, &x, POINT), Bit::ONE);
        let point = word.len();
        Float::from_fixed(graph, &Int::unsigned(word), point).times(graph, &Float::from_fixed(graph, &factor, POINT))
    }
}

/// The arctangent of a number in `0..=1`: `atan(c) + atan((x - c) / (1 + x c))`, where `c` is its first bits.
fn arctangent(graph: &Graph, x: &Int) -> Int {
    let word = binary_of_width(graph, x, POINT + 1);
    let (rest, first) = word.split_at(POINT - TABLE_BITS);
    let first = assume(&Int::unsigned(first.to_vec()), 0, 1 << TABLE_BITS);
    let divisor = product(graph, x, &first, TABLE_BITS).plus(&two_to(POINT));
    let rest =
        Int::unsigned(rest.to_vec()).times(graph, &two_to(POINT)).divide(graph, &divisor, Quotient::Truncated, None);
    let series = Series { coefficients: &ARCTANGENT_SERIES, point: POINT, gain: 2 * TABLE_BITS };
    let factor = series.at(graph, &product(graph, &rest, &rest, POINT), Bit::ONE);
    let coarse = tabulate(graph, &first, |index| ARCTANGENTS[at_most(index, 1 << TABLE_BITS)].clone());
    coarse.add(graph, &product(graph, &rest, &factor, POINT))
}

/// The angle of the point `(x, y)`, in `-pi..=pi`. That of the origin is zero.
pub(super) fn direction(graph: &Graph, y: &Int, x: &Int) -> Float {
    let rise = y.abs(graph);
    let run = x.abs(graph);
    let steep = run.less(graph, &rise);
    let side = |a: &Int, b: &Int| Float::from_fixed(graph, &Int::select(graph, steep, a, b), 0);
    let slope = side(&run, &rise).over(graph, &side(&rise, &run), QUOTIENT_BITS).magnitude(graph, 1, POINT);
    let mirror = |angle: Int, condition: Bit, sum: BigInt| {
        Int::select(graph, condition, &angle.negate(graph).plus(&sum), &angle)
    };
    let angle = mirror(arctangent(graph, &assume(&slope, 0, two_to(POINT))), steep, cut(&PI, POINT - 1));
    let angle = mirror(angle, x.is_negative(graph), cut(&PI, POINT));
    Float::from_fixed(graph, &angle, POINT).with_sign(y.is_negative(graph))
}

/// A number in `-1..=1` and the root of one minus its square, with the same point.
pub(super) fn legs(graph: &Graph, (units, scale): Decimal) -> (Int, Int) {
    let [less, more] =
        [units.negate(graph), units.clone()].map(|term| Float::from_fixed(graph, &term.plus(&ten_to(scale)), 0));
    let square = less.times(graph, &more).times(graph, &Float::ratio(&1.into(), &ten_to(2 * scale)));
    let x = Float::from_decimal(graph, units, scale);
    (
        x.magnitude(graph, 1, POINT).negate_if(graph, x.negative),
        floor_sqrt(graph, &square.magnitude(graph, 1, 2 * POINT)),
    )
}
