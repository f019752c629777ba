//! Geometric and discrete Laplace noise from shared random bits, with no loop and no floating point.
//!
//! A geometric draw is `n` with a chance proportional to `q^n`, where `q = exp(-1 / scale)`. That chance is a product
//! over the bits of `n`, so the bits are independent: bit `i` is set with the chance `1 / (1 + exp(2^i / scale))`
//! (Dwork, Kenthapadi, McSherry, Mironov and Naor, Eurocrypt 2006). Each bit compares a uniform word with that chance.
//! The difference of two geometric draws is discrete Laplace noise.
//!
//! Chances are cut to [`PRECISION`] bits. So a geometric draw of `w` bits is within a total variation distance of
//! `(w + 2) / 2^64` from the ideal one.

use num_bigint::BigInt;
use num_traits::{One, Zero};
use orq_cost::Pattern;
use orq_meter::spend;

use crate::graph::{Bit, Graph};
use crate::int::Int;

/// A chance is a multiple of two to the minus this.
const PRECISION: u64 = 64;

/// Exponentials have this many bits after the point, far more than a chance keeps.
const WORKING_BITS: u64 = 192;

/// The exponential of this is larger than the inverse of any chance that is asked about.
const MAX_EXPONENT: u32 = 128;

/// The scale of noise, which is a sensitivity over an epsilon, as an exact and positive fraction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NoiseScale {
    numerator: BigInt,
    denominator: BigInt,
}

impl NoiseScale {
    pub fn new(numerator: BigInt, denominator: BigInt) -> NoiseScale {
        NoiseScale { numerator: numerator.max(BigInt::one()), denominator: denominator.max(BigInt::one()) }
    }

    /// Gives each row a geometric draw of its own.
    pub fn geometric(&self, graph: &Graph, rows: usize) -> Int {
        let chances = self.chances_of_bits();
        // The draws' bits lie one after another in the same planes, so that one comparator serves them all.
        let mut thresholds = Vec::new();
        let mut uniform = Vec::new();
        for place in 0..PRECISION {
            let of_each_bit = graph.public(chances.iter().map(|chance| chance.bit(place)));
            thresholds.push(graph.take(of_each_bit, Pattern::Repeat { times: rows }));
            uniform.push(graph.random(chances.len() * rows));
        }
        let drawn = graph.less_words(&uniform, &thresholds);
        let bits: Vec<Bit> = (0..chances.len()).map(|bit| graph.slice(drawn, bit * rows, rows)).collect();
        Int::unsigned(bits)
    }

    /// Gives each row a discrete Laplace draw of its own.
    pub fn laplace(&self, graph: &Graph, rows: usize) -> Int {
        self.geometric(graph, rows).subtract(graph, &self.geometric(graph, rows))
    }

    /// Returns the least `n` that a Laplace draw passes with a chance of at most `chance / out_of`.
    pub fn passed_at_most(&self, chance: &BigInt, out_of: &BigInt) -> BigInt {
        // A draw is above `n` with the chance `q^(n + 1) / (1 + q)`.
        let one = BigInt::one() << WORKING_BITS;
        let one_plus_q = &one + (&one << WORKING_BITS) / self.growth(&BigInt::one());
        let is_enough = |n: &BigInt| self.growth(&(n + 1)) * &one_plus_q * chance >= (out_of << (2 * WORKING_BITS));
        let mut low = BigInt::zero();
        let mut high = &self.numerator * MAX_EXPONENT / &self.denominator;
        while low < high {
            let middle: BigInt = (&low + &high) >> 1;
            if is_enough(&middle) {
                high = middle;
            } else {
                low = middle + 1;
            }
        }
        low
    }

    /// Returns the chance of each bit of a geometric draw, lowest first, up to the last that is not cut to zero.
    fn chances_of_bits(&self) -> Vec<BigInt> {
        let one = BigInt::one() << WORKING_BITS;
        let mut chances = Vec::new();
        loop {
            let chance = (&one << PRECISION) / (&one + self.growth(&(BigInt::one() << chances.len())));
            if chance.is_zero() {
                return chances;
            }
            chances.push(chance);
        }
    }

    /// Returns `exp(n / scale)` with [`WORKING_BITS`] bits after the point, by its Taylor series. The exponent stops
    /// growing at [`MAX_EXPONENT`].
    fn growth(&self, n: &BigInt) -> BigInt {
        let exponent = ((n * &self.denominator) << WORKING_BITS) / &self.numerator;
        let exponent = exponent.min(BigInt::from(MAX_EXPONENT) << WORKING_BITS);
        let mut sum = BigInt::zero();
        let mut term = BigInt::one() << WORKING_BITS;
        let mut index = 0u32;
        while !term.is_zero() {
            spend(20);
            sum += &term;
            index += 1;
            term = ((term * &exponent) >> WORKING_BITS) / index;
        }
        sum
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scale(numerator: u64, denominator: u64) -> NoiseScale {
        NoiseScale::new(numerator.into(), denominator.into())
    }

    #[test]
    fn the_chances_of_the_bits_are_those_of_the_formula() {
        for (numerator, denominator) in [(1, 1), (7, 3), (1, 40), (2_000_000, 1), (u64::MAX, 5)] {
            let chances = scale(numerator, denominator).chances_of_bits();
            let ideal =
                |bit: usize| 1.0 / (1.0 + (2f64.powi(bit as i32) * denominator as f64 / numerator as f64).exp());
            for (bit, chance) in chances.iter().enumerate() {
                let found = u64::try_from(chance).unwrap() as f64;
                let wanted = ideal(bit) * 2f64.powi(64);
                assert!((found - wanted).abs() <= 1.0 + wanted * 1e-13, "{numerator}/{denominator}, bit {bit}");
            }
            assert!(ideal(chances.len()) < 2f64.powi(-64));
        }
    }

    #[test]
    fn tails_are_the_least_that_hold() {
        let passed = |scale: NoiseScale, out_of: u64| scale.passed_at_most(&1.into(), &out_of.into());
        assert_eq!(passed(scale(1, 1), 40), 3.into());
        assert_eq!(passed(scale(10, 1), 40), 30.into());
        assert_eq!(passed(scale(2000, 1), 40), 5991.into());
        assert_eq!(passed(scale(2, 1), 100_000_000), 35.into());
        assert_eq!(passed(scale(1, 1000), u64::MAX), 0.into());
    }
}
