//! Binary fractions with a fixed or a floating point.
//!
//! Every step is a function of values alone, never of their ranges, so a constant and a secret get the same digits.

use num_bigint::BigInt;
use num_traits::{One, Signed};

use super::constants::{self, cut};
use super::integers::{assume, binary, binary_of_width, clamp, round_off, shift_down, ten_to};
use super::{LIMIT_BITS, limit};
use crate::graph::{Bit, Graph};
use crate::int::{Int, Quotient, WeightedSum};

/// The bits after the point of a mantissa, and of most fixed-point numbers. The last eight or so are noise.
pub(super) const POINT: usize = 72;

pub(super) fn two_to(power: usize) -> BigInt {
    BigInt::one() << power
}

/// About `a * b / 2^dropped` and never more, for numbers that are not negative. Products of bits that weigh less than
/// one are left out, which saves half the gates.
pub(super) fn product(graph: &Graph, a: &Int, b: &Int, dropped: usize) -> Int {
    if let (Some(a), Some(b)) = (a.as_constant(), b.as_constant()) {
        let rows = (0..a.bits()).filter(|&index| a.bit(index)).map(|index| (b << index) >> dropped);
        return Int::constant(rows.sum::<BigInt>());
    }
    let most: BigInt = (a.high() * b.high()) >> dropped;
    let mut columns = vec![Vec::new(); most.bits() as usize];
    let b = binary(graph, b);
    for (i, x) in binary(graph, a).into_iter().enumerate() {
        for (j, &y) in b.iter().enumerate().skip(dropped.saturating_sub(i)) {
            if let Some(column) = columns.get_mut(i + j - dropped) {
                column.extend(Some(graph.and(x, y)).filter(|&bit| bit != Bit::ZERO));
            }
        }
    }
    assume(&Int::unsigned(graph.add_columns(columns)), 0, most)
}

/// A power series whose coefficients are positive and at least halve its terms.
pub(super) struct Series<'a> {
    pub coefficients: &'a [BigInt],
    /// The bits after the point of the argument and the sum.
    pub point: usize,
    /// The argument is below `2^-gain`, so each term needs that many bits fewer than the one before it.
    pub gain: usize,
}

impl Series<'_> {
    /// The sum at `x`, or at `-x` where `negative` is set.
    pub fn at(&self, graph: &Graph, x: &Int, negative: Bit) -> Int {
        let points = (0..).map_while(|index| self.point.checked_sub(index * self.gain));
        let coefficients = self.coefficients.iter().zip(points).map(|(coefficient, point)| cut(coefficient, point));
        let coefficients: Vec<BigInt> = coefficients.take_while(|coefficient| coefficient.bits() > 2).collect();
        coefficients.into_iter().rev().fold(Int::constant(0), |sum, coefficient| {
            let term = product(graph, x, &sum, self.point - self.gain);
            // Flipping the bits negates the term, but for one unit.
            let mut word: Vec<Bit> = binary(graph, &term).into_iter().map(|bit| graph.xor(bit, negative)).collect();
            let most = if negative == Bit::ONE { coefficient.clone() } else { &coefficient + term.high() };
            let width = most.bits() as usize;
            word.resize(width, negative);
            let sum = graph.add_words(&word, &Graph::constant_word(&coefficient, width), Bit::ZERO, width);
            assume(&Int::unsigned(sum), 0, most)
        })
    }
}

/// A sign, and a mantissa that is zero or in `1..2`, times a power of two.
#[derive(Clone)]
pub(super) struct Float {
    pub negative: Bit,
    pub mantissa: Int,
    pub exponent: Int,
}

impl Float {
    /// A number with `point` bits after its point.
    pub fn from_fixed(graph: &Graph, fixed: &Int, point: usize) -> Float {
        let mut word = binary(graph, &fixed.abs(graph));
        let width = word.len();
        let mut zeros = Vec::new();
        for step in (0..orq_cost::bits_for(width)).rev().map(|level| 1 << level) {
            let empty = graph.not(graph.any(word[width - step..].iter().copied()));
            word = graph.mux_words(empty, &[&vec![Bit::ZERO; step], &word[..width - step]].concat(), &word);
            zeros.insert(0, empty);
        }
        let mut mantissa: Vec<Bit> =
            word.into_iter().rev().chain(std::iter::repeat(Bit::ZERO)).take(POINT + 1).collect();
        mantissa.reverse();
        let exponent = Int::unsigned(zeros).negate(graph).plus(&(BigInt::from(width) - 1 - point));
        Float { negative: fixed.is_negative(graph), mantissa: Int::unsigned(mantissa), exponent }
    }

    /// A positive constant fraction.
    pub fn ratio(above: &BigInt, below: &BigInt) -> Float {
        let point = POINT + 1 + below.bits() as usize;
        let fixed: BigInt = (above << point) / below;
        let top = fixed.bits() as usize - 1;
        let exponent = Int::constant(BigInt::from(top) - point);
        Float { negative: Bit::ZERO, mantissa: Int::constant(fixed >> (top - POINT)), exponent }
    }

    /// One over a positive number from [`constants`].
    pub fn reciprocal_of(constant: &BigInt) -> Float {
        Float::ratio(&constants::one(), constant)
    }

    pub fn from_decimal(graph: &Graph, units: &Int, scale: u32) -> Float {
        Float::from_fixed(graph, units, 0).times(graph, &Float::ratio(&BigInt::one(), &ten_to(scale)))
    }

    /// From a mantissa that is zero or in `1..4`.
    pub fn from_wide(graph: &Graph, negative: Bit, mantissa: &Int, exponent: WeightedSum) -> Float {
        let word = binary_of_width(graph, mantissa, POINT + 2);
        let wide = word[POINT + 1];
        let mantissa = Int::unsigned(graph.mux_words(wide, &word[1..], &word[..=POINT]));
        Float { negative, mantissa, exponent: exponent.with(&Int::from_bit(wide), 1).finish(graph) }
    }

    pub fn is_zero(&self, graph: &Graph) -> Bit {
        graph.not(binary_of_width(graph, &self.mantissa, POINT + 1)[POINT])
    }

    pub fn with_sign(self, negative: Bit) -> Float {
        Float { negative, ..self }
    }

    pub fn times(&self, graph: &Graph, other: &Float) -> Float {
        let mantissa = product(graph, &self.mantissa, &other.mantissa, POINT);
        let exponent = WeightedSum::default().with(&self.exponent, 1).with(&other.exponent, 1);
        Float::from_wide(graph, graph.xor(self.negative, other.negative), &mantissa, exponent)
    }

    /// The quotient, good to `bits` bits. A divisor of zero counts as some power of two.
    pub fn over(&self, graph: &Graph, divisor: &Float, bits: usize) -> Float {
        let mut by = binary_of_width(graph, &divisor.mantissa, POINT + 1).split_off(POINT - bits);
        by[bits] = Bit::ONE;
        let dividend = self.mantissa.shift_right(graph, POINT - bits).times(graph, &two_to(bits + 1));
        let twice = dividend.divide(graph, &Int::unsigned(by), Quotient::Truncated, None);
        let exponent = WeightedSum::default().with(&self.exponent.plus(&(-1).into()), 1).with(&divisor.exponent, -1);
        let negative = graph.xor(self.negative, divisor.negative);
        Float::from_wide(graph, negative, &twice.times(graph, &two_to(POINT - bits)), exponent)
    }

    /// Rounded to `bits` significant bits, which removes the noise from a result that has no more.
    pub fn rounded(&self, graph: &Graph, bits: usize) -> Float {
        let dropped = POINT + 1 - bits;
        let mantissa = round_off(graph, &self.mantissa, dropped).times(graph, &two_to(dropped));
        Float::from_wide(graph, self.negative, &mantissa, WeightedSum::default().with(&self.exponent, 1))
    }

    /// The absolute value with `point` bits after its point. From `2^whole` on, it is some number at least that large.
    pub fn magnitude(&self, graph: &Graph, whole: usize, point: usize) -> Int {
        let (mut word, too_large) = self.scaled(graph, &self.mantissa, whole, point);
        word.resize(whole + point, Bit::ZERO);
        word.push(too_large);
        Int::unsigned(word)
    }

    /// Units of `10^-scale`, and whether they pass the limit.
    pub fn to_decimal(&self, graph: &Graph, scale: u32) -> (Int, Bit) {
        let (halves, too_large) = self.scaled(graph, &self.mantissa.times(graph, &ten_to(scale)), LIMIT_BITS, 1);
        let units = round_off(graph, &Int::unsigned(halves), 1);
        let limit = limit(scale);
        let fault = graph.or(too_large, Int::constant(limit.clone()).less(graph, &units));
        // A constant that is too large still bounds the values beside it.
        let units = if fault == Bit::ONE { Int::constant(limit) } else { assume(&units, 0, limit) };
        (units.negate_if(graph, self.negative), fault)
    }

    /// `mantissa` under this exponent with `point` bits after its point, and whether this number reaches `2^whole`.
    fn scaled(&self, graph: &Graph, mantissa: &Int, whole: usize, point: usize) -> (Vec<Bit>, Bit) {
        let top = self.exponent.high().min(&(BigInt::from(whole) - 1)).clone();
        let too_large = graph.and_not(Int::constant(top.clone()).less(graph, &self.exponent), self.is_zero(graph));
        let up = &top + point - POINT;
        let at_top = match usize::try_from(up.abs()) {
            Ok(places) if up.is_positive() => [vec![Bit::ZERO; places], binary(graph, mantissa)].concat(),
            places => binary(graph, mantissa).into_iter().skip(places.unwrap_or(usize::MAX)).collect(),
        };
        let down = clamp(graph, &self.exponent.negate(graph).plus(&top), at_top.len());
        (shift_down(graph, &at_top, &down, 1), too_large)
    }
}
