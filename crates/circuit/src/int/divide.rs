//! Division by a constant and by a secret.

use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::{One, Signed, Zero};

use super::sum::WeightedSum;
use super::{Int, width_of};
use crate::graph::{Bit, Graph};

/// Where rounds are very dear, a step of a division finds this many bits, by trying all their values at once.
const DIGIT_BITS: usize = 4;
const WIDE_DIGIT_FACTOR: usize = 8000;

/// How a quotient becomes an integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Quotient {
    /// Towards zero.
    Truncated,
    /// To the nearest, and half away from zero.
    Rounded,
    /// To the odd one of its two neighbours, unless it is exact. It then compares with every even number as the true
    /// quotient does.
    Odd,
}

impl Int {
    /// The number divided by `2^power`, rounded down.
    pub fn shift_right(&self, graph: &Graph, power: usize) -> Int {
        let base: BigInt = &self.offset >> power;
        let word = self.word_above(graph, &(&base << power));
        Int::new(base, word.into_iter().skip(power).collect()).within(&(&self.low >> power), &(&self.high >> power))
    }

    /// The number divided by a positive constant, rounded down.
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
        let rest = self.plus(&-(&low * divisor));
        let mut power = divisor.bits() as usize;
        let reciprocal = loop {
            let unit = BigInt::one() << power;
            let reciprocal = unit.div_ceil(divisor);
            if (&reciprocal * divisor - &unit) * &rest.high < unit {
                break reciprocal;
            }
            power += 1;
        };
        let rest = Int::unsigned(rest.word_above(graph, &BigInt::zero())).within(&rest.low, &rest.high);
        rest.times(graph, &reciprocal).shift_right(graph, power).plus(&low).within(&low, &high)
    }

    /// The quotient rounded down, and the remainder in `0..divisor`, for a positive constant divisor.
    pub fn floor_divide_with_rest(&self, graph: &Graph, divisor: &BigInt) -> (Int, Int) {
        let quotient = self.floor_divide(graph, divisor);
        let rest = WeightedSum::default().with(self, 1).with(&quotient, -divisor);
        (quotient, rest.finish_within(graph, &BigInt::zero(), &(divisor - 1)))
    }

    /// The quotient of two numbers; anything where the divisor is zero. A caller who knows that the quotient's
    /// absolute value is at most `bound` saves a step for each bit that this rules out.
    pub fn divide(&self, graph: &Graph, divisor: &Int, how: Quotient, bound: Option<&BigInt>) -> Int {
        let dividend = self.abs(graph);
        let by = divisor.abs(graph);
        let magnitude = match how {
            Quotient::Truncated => dividend.divide_unsigned(graph, &by, bound).0,
            Quotient::Rounded => {
                let bound = bound.map(|bound| bound * 2 + 1);
                let twice = dividend.times(graph, &BigInt::from(2)).divide_unsigned(graph, &by, bound.as_ref()).0;
                twice.plus(&BigInt::one()).shift_right(graph, 1)
            }
            Quotient::Odd => {
                let (quotient, rest) = dividend.divide_unsigned(graph, &by, bound);
                let mut word = quotient.word_above(graph, &BigInt::zero());
                word.resize(word.len().max(1), Bit::ZERO);
                word[0] = graph.or(word[0], graph.not(rest.is_zero(graph)));
                Int::unsigned(word).within(&quotient.low, &(&quotient.high | BigInt::one()))
            }
        };
        magnitude.negate_if(graph, graph.xor(self.is_negative(graph), divisor.is_negative(graph)))
    }

    /// What a truncated division leaves, with the dividend's sign.
    pub fn remainder(&self, graph: &Graph, divisor: &Int) -> Int {
        let (_, rest) = self.abs(graph).divide_unsigned(graph, &divisor.abs(graph), None);
        rest.negate_if(graph, self.is_negative(graph))
    }

    fn divide_unsigned(&self, graph: &Graph, divisor: &Int, bound: Option<&BigInt>) -> (Int, Int) {
        let zero = BigInt::zero();
        match divisor.as_constant() {
            Some(divisor) if divisor.is_positive() => return self.floor_divide_with_rest(graph, divisor),
            _ if divisor.high.is_zero() => return (Int::constant(0), Int::constant(0)),
            _ => {}
        }
        let most = &self.high / divisor.low.clone().max(BigInt::one());
        let most = bound.map_or(&most, |bound| bound.min(&most));
        let steps = width_of(most);
        let largest_rest = self.high.clone().min(&divisor.high - 1);
        let dividend = self.word_above(graph, &zero);
        let by = divisor.word_above(graph, &zero);
        if graph.prefers_shallow(dividend.iter().chain(&by).copied(), WIDE_DIGIT_FACTOR) {
            let (quotient, rest) = divide_by_digits(graph, &dividend, &by, steps);
            return (Int::unsigned(quotient).within(&zero, most), Int::unsigned(rest).within(&zero, &largest_rest));
        }
        // Non-restoring division: the rest stays in -divisor..divisor, and its sign says whether the next step adds
        // or subtracts. It starts as the bits above the quotient's, which are less than the divisor.
        let width = by.len() + 1;
        let mut rest: Vec<Bit> = dividend.iter().copied().skip(steps).take(by.len()).collect();
        let mut fits = Bit::ONE;
        let mut quotient = vec![Bit::ZERO; steps];
        for step in (0..steps).rev() {
            rest.insert(0, dividend[step]);
            let signed: Vec<Bit> = by.iter().map(|&bit| graph.xor(bit, fits)).chain([fits]).collect();
            rest = graph.add_words(&rest, &signed, fits, width);
            fits = graph.not(rest[width - 1]);
            quotient[step] = fits;
        }
        let correction: Vec<Bit> = by.iter().map(|&bit| graph.and_not(bit, fits)).collect();
        let rest = Int::unsigned(graph.add_words(&rest, &correction, Bit::ZERO, by.len()));
        (Int::unsigned(quotient).within(&zero, most), rest.within(&zero, &largest_rest))
    }
}

/// Long division that gives `steps` bits of the quotient, and the rest.
fn divide_by_digits(graph: &Graph, dividend: &[Bit], by: &[Bit], steps: usize) -> (Vec<Bit>, Vec<Bit>) {
    let width = by.len() + DIGIT_BITS + 1;
    let complement = |factor: usize| {
        let multiple = Int::unsigned(by.to_vec()).times(graph, &factor.into()).word_above(graph, &BigInt::zero());
        Vec::from_iter((0..width).map(|bit| graph.not(multiple.get(bit).copied().unwrap_or(Bit::ZERO))))
    };
    let complements: Vec<Vec<Bit>> = (0..1 << DIGIT_BITS).map(complement).collect();
    let mut rest: Vec<Bit> = dividend.iter().copied().skip(steps).take(by.len()).collect();
    let mut quotient = Vec::new();
    for bits in dividend[..steps].rchunks(DIGIT_BITS) {
        rest.splice(0..0, bits.iter().copied());
        let less = |complement: &Vec<Bit>| graph.add_words(&rest, complement, Bit::ONE, width);
        let differences: Vec<Vec<Bit>> = complements[..1 << bits.len()].iter().map(less).collect();
        // The digit is the last value whose multiple still fits.
        let too_large = |digit: usize| differences.get(digit).map_or(Bit::ONE, |difference| difference[width - 1]);
        let chosen =
            Vec::from_iter((0..differences.len()).map(|digit| graph.xor(too_large(digit), too_large(digit + 1))));
        let of_digit =
            |bit: usize| graph.parity((0..chosen.len()).filter(|digit| digit >> bit & 1 == 1).map(|it| chosen[it]));
        quotient.splice(0..0, (0..bits.len()).map(of_digit));
        let of_rest =
            |bit: usize| graph.and_sum(chosen.iter().zip(&differences).map(|(&chosen, it)| (chosen, it[bit])));
        rest = (0..by.len()).map(of_rest).collect();
    }
    (quotient, rest)
}
