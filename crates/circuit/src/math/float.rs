//! Binary floating point, in which the mathematical functions hold their intermediate results.
//!
//! Every step is a function of values alone, never of their ranges, so a constant and a secret get the same digits.

use num_bigint::BigInt;
use num_traits::{One, Signed};

use super::constants;
use super::fixed::truncated_product;
use super::range::{LIMIT_BITS, limit};
use super::scaled::ScaledInt;
use crate::graph::{Bit, Graph};
use crate::int::binary::{assume, binary, binary_of_width, clamp, round_off, shift_down, ten_to, two_to};
use crate::int::{Int, Quotient, WeightedSum};

/// A mantissa, like most fixed-point numbers, has this many bits after the point. The last eight or so are noise.
pub(super) const POINT: usize = 72;
/// A quotient is computed to this many bits.
pub(super) const QUOTIENT_BITS: usize = 56;

/// A sign, and a mantissa that is zero or in `1..2`, times a power of two.
#[derive(Clone)]
pub(super) struct Float {
    pub negative: Bit,
    pub mantissa: Int,
    pub exponent: Int,
}

impl Float {
    /// Converts a number with `point` bits after its point.
    pub fn from_fixed(graph: &Graph, fixed: &Int, point: usize) -> Float {
        let mut word = binary(graph, &fixed.abs(graph));
        let width = word.len();
        // A binary search counts the leading zeros, and shifts them out.
        let mut leading_zeros = Vec::new();
        for step in (0..orq_cost::bits_for(width)).rev().map(|level| 1 << level) {
            let top_is_zero = graph.not(graph.any(word[width - step..].iter().copied()));
            let shifted = [&vec![Bit::ZERO; step], &word[..width - step]].concat();
            word = graph.mux_words(top_is_zero, &shifted, &word);
            leading_zeros.insert(0, top_is_zero);
        }
        let mut mantissa: Vec<Bit> =
            word.into_iter().rev().chain(std::iter::repeat(Bit::ZERO)).take(POINT + 1).collect();
        mantissa.reverse();
        let exponent = Int::unsigned(leading_zeros).negate(graph).plus(&(BigInt::from(width) - 1 - point));
        Float { negative: fixed.is_negative(graph), mantissa: Int::unsigned(mantissa), exponent }
    }

    /// Makes a positive constant fraction.
    pub fn ratio(numerator: &BigInt, denominator: &BigInt) -> Float {
        let point = POINT + 1 + denominator.bits() as usize;
        let fixed: BigInt = (numerator << point) / denominator;
        let top = fixed.bits() as usize - 1;
        let exponent = Int::constant(BigInt::from(top) - point);
        Float { negative: Bit::ZERO, mantissa: Int::constant(fixed >> (top - POINT)), exponent }
    }

    /// Returns one over a positive number from [`constants`].
    pub fn reciprocal_of(constant: &BigInt) -> Float {
        Float::ratio(&constants::one(), constant)
    }

    pub fn from_decimal(graph: &Graph, x: ScaledInt) -> Float {
        Float::from_fixed(graph, x.units, 0).times(graph, &Float::ratio(&BigInt::one(), &ten_to(x.scale)))
    }

    /// Makes a number from a mantissa that is zero or in `1..4`.
    pub fn normalize(graph: &Graph, negative: Bit, mantissa: &Int, exponent: WeightedSum) -> Float {
        let word = binary_of_width(graph, mantissa, POINT + 2);
        let overflows = word[POINT + 1];
        let mantissa = Int::unsigned(graph.mux_words(overflows, &word[1..], &word[..=POINT]));
        Float { negative, mantissa, exponent: exponent.with(&Int::from_bit(overflows), 1).finish(graph) }
    }

    pub fn is_zero(&self, graph: &Graph) -> Bit {
        graph.not(binary_of_width(graph, &self.mantissa, POINT + 1)[POINT])
    }

    pub fn with_sign(self, negative: Bit) -> Float {
        Float { negative, ..self }
    }

    pub fn times(&self, graph: &Graph, other: &Float) -> Float {
        let mantissa = truncated_product(graph, &self.mantissa, &other.mantissa, POINT);
        let exponent = WeightedSum::default().with(&self.exponent, 1).with(&other.exponent, 1);
        Float::normalize(graph, graph.xor(self.negative, other.negative), &mantissa, exponent)
    }

    /// Returns the quotient, good to `bits` bits. A divisor of zero counts as some power of two.
    pub fn divide(&self, graph: &Graph, divisor: &Float, bits: usize) -> Float {
        let mut by = binary_of_width(graph, &divisor.mantissa, POINT + 1).split_off(POINT - bits);
        by[bits] = Bit::ONE;
        let dividend = self.mantissa.shift_right(graph, POINT - bits).times(graph, &two_to(bits + 1));
        let twice = dividend.divide(graph, &Int::unsigned(by), Quotient::Truncated, None);
        let exponent = WeightedSum::default().with(&self.exponent.plus(&(-1).into()), 1).with(&divisor.exponent, -1);
        let negative = graph.xor(self.negative, divisor.negative);
        Float::normalize(graph, negative, &twice.times(graph, &two_to(POINT - bits)), exponent)
    }

    /// Rounds to `bits` significant bits, which removes the noise from a result that has no more.
    pub fn rounded(&self, graph: &Graph, bits: usize) -> Float {
        let dropped = POINT + 1 - bits;
        let mantissa = round_off(graph, &self.mantissa, dropped).times(graph, &two_to(dropped));
        Float::normalize(graph, self.negative, &mantissa, WeightedSum::default().with(&self.exponent, 1))
    }

    /// Returns the absolute value with `point` bits after its point. From `2^whole` on, it is some number at least that
    /// large.
    pub fn magnitude(&self, graph: &Graph, whole: usize, point: usize) -> Int {
        let (mut word, too_large) = self.to_fixed(graph, &self.mantissa, whole, point);
        word.resize(whole + point, Bit::ZERO);
        word.push(too_large);
        Int::unsigned(word)
    }

    /// Returns units of `10^-scale`, and whether they pass the limit.
    pub fn to_decimal(&self, graph: &Graph, scale: u32) -> (Int, Bit) {
        let (halves, too_large) = self.to_fixed(graph, &self.mantissa.times(graph, &ten_to(scale)), LIMIT_BITS, 1);
        let units = round_off(graph, &Int::unsigned(halves), 1);
        let limit = limit(scale);
        let fault = graph.or(too_large, Int::constant(limit.clone()).less(graph, &units));
        // A constant that is too large still bounds the values beside it.
        let units = if fault == Bit::ONE { Int::constant(limit) } else { assume(&units, 0, limit) };
        (units.negate_if(graph, self.negative), fault)
    }

    /// Returns `mantissa` under this exponent with `point` bits after its point, and whether this number reaches
    /// `2^whole`.
    fn to_fixed(&self, graph: &Graph, mantissa: &Int, whole: usize, point: usize) -> (Vec<Bit>, Bit) {
        let top = self.exponent.high().min(&(BigInt::from(whole) - 1)).clone();
        let too_large = graph.and_not(Int::constant(top.clone()).less(graph, &self.exponent), self.is_zero(graph));
        // The word is placed for the largest exponent, and then shifted down by what the exponent lacks of that.
        let places_up = &top + point - POINT;
        let word = binary(graph, mantissa);
        let at_top = match usize::try_from(places_up.abs()) {
            Ok(places) if places_up.is_positive() => [vec![Bit::ZERO; places], word].concat(),
            Ok(places) => word.into_iter().skip(places).collect(),
            Err(_) => Vec::new(),
        };
        let down = clamp(graph, &self.exponent.negate(graph).plus(&top), at_top.len());
        (shift_down(graph, &at_top, &down, 1), too_large)
    }
}
