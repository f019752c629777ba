//! Division by a constant and by a secret.

use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::{One, Signed, Zero};

use super::integer::{Int, width_of};
use super::sum::WeightedSum;
use crate::graph::{Bit, Graph, bit_at};

/// Where rounds are very costly, a step of a division finds this many bits, by trying all their values at once.
const DIGIT_BITS: usize = 4;
/// High-radix division takes this many times the usual extra gates for the rounds that it saves.
const HIGH_RADIX_FACTOR: usize = 8000;

/// How a quotient is rounded to an integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Quotient {
    /// Rounds towards zero.
    Truncated,
    /// Rounds to the nearest, and half away from zero.
    Rounded,
    /// Rounds to the odd one of its two neighbours, unless it is exact. It then compares with every even number as the
    /// true quotient does.
    Odd,
}

impl Int {
    /// Divides by `2^power`, and rounds down.
    pub fn shift_right(&self, graph: &Graph, power: usize) -> Int {
        let base: BigInt = &self.offset >> power;
        let word = self.word_above(graph, &(&base << power));
        Int::new(base, word.into_iter().skip(power).collect()).within(&(&self.low >> power), &(&self.high >> power))
    }

    /// Divides by a positive constant, and rounds down.
    pub fn floor_divide(&self, graph: &Graph, divisor: &BigInt) -> Int {
        let twos = divisor.trailing_zeros().unwrap_or(0) as usize;
        if twos > 0 {
            return self.shift_right(graph, twos).floor_divide(graph, &(divisor >> twos));
        }
        let low = self.low.div_floor(divisor);
        let high = self.high.div_floor(divisor);
        if low == high {
            return Int::constant(low);
        }
        if divisor.is_one() {
            return self.clone();
        }
        // Multiplying by a reciprocal that is rounded up is exact while its error, times the dividend, stays below
        // one unit (Granlund and Montgomery, 1994).
        let dividend = self.plus(&-(&low * divisor));
        let mut power = divisor.bits() as usize;
        let reciprocal = loop {
            let unit = BigInt::one() << power;
            let reciprocal = unit.div_ceil(divisor);
            if (&reciprocal * divisor - &unit) * &dividend.high < unit {
                break reciprocal;
            }
            power += 1;
        };
        let dividend = Int::unsigned(dividend.word_above(graph, &BigInt::zero())).within(&dividend.low, &dividend.high);
        dividend.times(graph, &reciprocal).shift_right(graph, power).plus(&low).within(&low, &high)
    }

    /// Divides by a positive constant. Returns the quotient, rounded down, and the remainder in `0..divisor`.
    pub fn floor_divide_with_rest(&self, graph: &Graph, divisor: &BigInt) -> (Int, Int) {
        let quotient = self.floor_divide(graph, divisor);
        let remainder = WeightedSum::default().with(self, 1).with(&quotient, -divisor);
        (quotient, remainder.finish_within(graph, &BigInt::zero(), &(divisor - 1)))
    }

    /// Divides two numbers. The quotient means nothing where the divisor is zero. A caller who knows that its absolute
    /// value is at most `bound` saves a step for each bit that this rules out.
    pub fn divide(&self, graph: &Graph, divisor: &Int, rounding: Quotient, bound: Option<&BigInt>) -> Int {
        let dividend = self.abs(graph);
        let by = divisor.abs(graph);
        let magnitude = match rounding {
            Quotient::Truncated => dividend.divide_unsigned(graph, &by, bound).quotient,
            Quotient::Rounded => {
                let bound = bound.map(|bound| bound * 2 + 1);
                let doubled = dividend.times(graph, &BigInt::from(2));
                let halves = doubled.divide_unsigned(graph, &by, bound.as_ref()).quotient;
                halves.plus(&BigInt::one()).shift_right(graph, 1)
            }
            Quotient::Odd => {
                let Division { quotient, remainder } = dividend.divide_unsigned(graph, &by, bound);
                let mut word = quotient.word_above(graph, &BigInt::zero());
                word.resize(word.len().max(1), Bit::ZERO);
                word[0] = graph.or(word[0], graph.not(remainder.is_zero(graph)));
                Int::unsigned(word).within(&quotient.low, &(&quotient.high | BigInt::one()))
            }
        };
        let signs_differ = graph.xor(self.is_negative(graph), divisor.is_negative(graph));
        magnitude.negate_if(graph, signs_differ)
    }

    /// Returns what a truncated division leaves, which has the dividend's sign.
    pub fn remainder(&self, graph: &Graph, divisor: &Int) -> Int {
        let division = self.abs(graph).divide_unsigned(graph, &divisor.abs(graph), None);
        division.remainder.negate_if(graph, self.is_negative(graph))
    }

    fn divide_unsigned(&self, graph: &Graph, divisor: &Int, bound: Option<&BigInt>) -> Division {
        if let Some(divisor) = divisor.as_constant()
            && divisor.is_positive()
        {
            let (quotient, remainder) = self.floor_divide_with_rest(graph, divisor);
            return Division { quotient, remainder };
        }
        if divisor.high.is_zero() {
            return Division { quotient: Int::constant(0), remainder: Int::constant(0) };
        }
        let by_ranges = &self.high / divisor.low.clone().max(BigInt::one());
        let largest_quotient = bound.map_or(&by_ranges, |bound| bound.min(&by_ranges));
        let largest_remainder = self.high.clone().min(&divisor.high - 1);
        let quotient_bits = width_of(largest_quotient);

        let zero = BigInt::zero();
        let dividend = self.word_above(graph, &zero);
        let divisor = divisor.word_above(graph, &zero);
        let division = if graph.prefers_shallow(dividend.iter().chain(&divisor).copied(), HIGH_RADIX_FACTOR) {
            divide_high_radix(graph, &dividend, &divisor, quotient_bits)
        } else {
            divide_non_restoring(graph, &dividend, &divisor, quotient_bits)
        };
        Division {
            quotient: division.quotient.within(&zero, largest_quotient),
            remainder: division.remainder.within(&zero, &largest_remainder),
        }
    }
}

struct Division {
    quotient: Int,
    remainder: Int,
}

/// Returns the partial remainder that a long division starts with: the bits above the quotient's, which are less than
/// the divisor.
fn initial_remainder(dividend: &[Bit], divisor: &[Bit], quotient_bits: usize) -> Vec<Bit> {
    dividend.iter().copied().skip(quotient_bits).take(divisor.len()).collect()
}

/// Finds one bit of the quotient a step. The partial remainder stays in `-divisor..divisor`, and its sign says whether
/// the next step adds or subtracts.
fn divide_non_restoring(graph: &Graph, dividend: &[Bit], divisor: &[Bit], quotient_bits: usize) -> Division {
    let width = divisor.len() + 1;
    let mut remainder = initial_remainder(dividend, divisor, quotient_bits);
    let mut fits = Bit::ONE;
    let mut quotient = vec![Bit::ZERO; quotient_bits];
    for step in (0..quotient_bits).rev() {
        remainder.insert(0, dividend[step]);
        let signed_divisor: Vec<Bit> = divisor.iter().map(|&bit| graph.xor(bit, fits)).chain([fits]).collect();
        remainder = graph.add_words(&remainder, &signed_divisor, fits, width);
        fits = graph.not(remainder[width - 1]);
        quotient[step] = fits;
    }
    let correction: Vec<Bit> = divisor.iter().map(|&bit| graph.and_not(bit, fits)).collect();
    let remainder = graph.add_words(&remainder, &correction, Bit::ZERO, divisor.len());
    Division { quotient: Int::unsigned(quotient), remainder: Int::unsigned(remainder) }
}

/// Finds [`DIGIT_BITS`] bits of the quotient a step, by subtracting all multiples of the divisor side by side.
fn divide_high_radix(graph: &Graph, dividend: &[Bit], divisor: &[Bit], quotient_bits: usize) -> Division {
    let width = divisor.len() + DIGIT_BITS + 1;
    let mut complements: Vec<Vec<Bit>> = Vec::new();
    for digit in 0..1usize << DIGIT_BITS {
        let multiple = Int::unsigned(divisor.to_vec()).times(graph, &digit.into()).word_above(graph, &BigInt::zero());
        complements.push((0..width).map(|bit| graph.not(bit_at(&multiple, bit))).collect());
    }
    let mut remainder = initial_remainder(dividend, divisor, quotient_bits);
    let mut quotient = Vec::new();
    for next_bits in dividend[..quotient_bits].rchunks(DIGIT_BITS) {
        remainder = [next_bits, &remainder].concat();
        let digits = 1 << next_bits.len();
        let subtract = |complement: &Vec<Bit>| graph.add_words(&remainder, complement, Bit::ONE, width);
        let differences: Vec<Vec<Bit>> = complements[..digits].iter().map(subtract).collect();

        // The digit is the last value whose multiple still fits.
        let too_large = |digit: usize| differences.get(digit).map_or(Bit::ONE, |difference| difference[width - 1]);
        let selectors: Vec<Bit> = (0..digits).map(|digit| graph.xor(too_large(digit), too_large(digit + 1))).collect();

        let mut digit_word = Vec::new();
        for bit in 0..next_bits.len() {
            let digits_with_bit = (0..digits).filter(|digit| digit >> bit & 1 == 1);
            digit_word.push(graph.parity(digits_with_bit.map(|digit| selectors[digit])));
        }
        quotient = [digit_word, quotient].concat();

        remainder.clear();
        for bit in 0..divisor.len() {
            let choices = selectors.iter().zip(&differences).map(|(&selector, difference)| (selector, difference[bit]));
            remainder.push(graph.and_sum(choices));
        }
    }
    Division { quotient: Int::unsigned(quotient), remainder: Int::unsigned(remainder) }
}
