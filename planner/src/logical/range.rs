//! Interval arithmetic on decimals. Every result holds the true values, however a step rounds them.

use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::{One, Signed, Zero};
use orq_catalog::DOUBLE_SCALE;

use super::constant::power_of_ten;

/// A number with more bits, or with more digits after the point, is far past what a plan may compute.
const MAX_BITS: u64 = 1024;

/// The values of a number, in units of its last digit.
#[derive(Clone, Debug)]
pub struct NumericRange {
    pub low: BigInt,
    pub high: BigInt,
    /// No value has more digits after the point.
    pub scale: u32,
    /// No value but zero is nearer to zero than this, which bounds what dividing by the number can give.
    least: BigInt,
    /// A sum keeps the range of its terms, which bounds their mean.
    pub(super) terms: Option<Box<NumericRange>>,
    /// Whether it rests on the limit of a step's rows. The pairs of a join that are only counted can pass that.
    pub counts_rows: bool,
}

/// A bound on one side of a number, from a comparison with the fraction `numerator / denominator`.
#[derive(Clone, Debug)]
pub struct Limit {
    pub numerator: BigInt,
    pub denominator: BigInt,
    pub is_upper: bool,
    pub is_strict: bool,
}

impl NumericRange {
    pub fn new(low: BigInt, high: BigInt, scale: u32) -> NumericRange {
        let least = low.clone().max(-&high).max(BigInt::one());
        NumericRange { low, high, scale, least, terms: None, counts_rows: false }
    }

    pub fn whole(low: impl Into<BigInt>, high: impl Into<BigInt>) -> NumericRange {
        NumericRange::new(low.into(), high.into(), 0)
    }

    pub fn constant(value: impl Into<BigInt>) -> NumericRange {
        let value = value.into();
        NumericRange::new(value.clone(), value, 0)
    }

    /// Returns the narrowest range that holds all of these. Around none, it holds only zero.
    pub fn around(ranges: impl IntoIterator<Item = Option<NumericRange>>) -> Option<NumericRange> {
        let mut ranges = ranges.into_iter();
        let mut all = ranges.next().unwrap_or_else(|| Some(NumericRange::constant(0)))?;
        for range in ranges {
            all = all.union(&range?);
        }
        Some(all)
    }

    fn union(&self, other: &NumericRange) -> NumericRange {
        let a = self.at_scale(other.scale);
        let b = other.at_scale(self.scale);
        NumericRange {
            low: a.low.min(b.low),
            high: a.high.max(b.high),
            scale: a.scale,
            least: a.least.min(b.least),
            terms: a.terms.zip(b.terms).map(|(a, b)| Box::new(a.union(&b))),
            counts_rows: a.counts_rows || b.counts_rows,
        }
    }

    fn with_least(mut self, least: BigInt) -> NumericRange {
        self.least = self.least.max(least);
        self
    }

    /// Returns the bits of its largest units, without a sign.
    pub fn bits(&self) -> u64 {
        self.magnitude().bits()
    }

    pub(super) fn is_computable(&self) -> bool {
        self.bits().max(self.scale.into()) <= MAX_BITS
    }

    pub fn contains(&self, other: &NumericRange) -> bool {
        let outer = self.at_scale(other.scale);
        let inner = other.at_scale(self.scale);
        outer.low <= inner.low && inner.high <= outer.high
    }

    pub fn magnitude(&self) -> BigInt {
        self.low.abs().max(self.high.abs())
    }

    /// Returns the least whole number that no value passes.
    pub(super) fn ceiling(&self) -> BigInt {
        self.high.div_ceil(&power_of_ten(self.scale))
    }

    pub fn whole_magnitude(&self) -> BigInt {
        self.abs().ceiling()
    }

    /// Returns the same values with at least `scale` digits after the point.
    pub(super) fn at_scale(&self, scale: u32) -> NumericRange {
        let factor = power_of_ten(scale.saturating_sub(self.scale));
        NumericRange {
            low: &self.low * &factor,
            high: &self.high * &factor,
            scale: scale.max(self.scale),
            least: &self.least * factor,
            ..self.clone()
        }
    }

    /// Returns the results of a mathematical function whose true values lie in this range of whole numbers.
    pub(super) fn inexact(&self) -> NumericRange {
        let slack = self.magnitude() + 1;
        let exact = self.at_scale(DOUBLE_SCALE);
        NumericRange::new(exact.low - &slack, exact.high + slack, DOUBLE_SCALE)
    }

    /// Returns the part of the range that is also in `allowed`.
    pub(super) fn cut_to(&self, allowed: &NumericRange) -> NumericRange {
        let allowed = allowed.rounded(self.scale as i32).at_scale(self.scale);
        let low = self.low.clone().clamp(allowed.low.clone(), allowed.high.clone());
        let high = self.high.clone().clamp(allowed.low, allowed.high);
        NumericRange::new(low, high, self.scale).with_least(self.least.clone())
    }

    /// Returns the values that keep the limit. If there is none, the low end is above the high one.
    pub(super) fn limited(mut self, limit: &Limit) -> NumericRange {
        let units = &limit.numerator * power_of_ten(self.scale);
        let below = units.div_floor(&limit.denominator);
        let above = units.div_ceil(&limit.denominator);
        match (limit.is_upper, limit.is_strict) {
            (true, true) => self.high = self.high.min(above - 1),
            (true, false) => self.high = self.high.min(below),
            (false, true) => self.low = self.low.max(below + 1),
            (false, false) => self.low = self.low.max(above),
        }
        self
    }

    pub(super) fn negated(&self) -> NumericRange {
        NumericRange::new(-&self.high, -&self.low, self.scale).with_least(self.least.clone())
    }

    pub(super) fn abs(&self) -> NumericRange {
        let low = self.low.clone().max(-&self.high).max(BigInt::zero());
        NumericRange::new(low, self.magnitude(), self.scale).with_least(self.least.clone())
    }

    pub(super) fn plus(&self, other: &NumericRange) -> NumericRange {
        let a = self.at_scale(other.scale);
        let b = other.at_scale(self.scale);
        let sum = NumericRange::new(&a.low + &b.low, &a.high + &b.high, a.scale);
        if a.magnitude().is_zero() { sum.with_least(b.least) } else { sum }
    }

    /// Returns the range of the difference of any two values.
    pub(super) fn differences(&self) -> NumericRange {
        NumericRange::new(&self.low - &self.high, &self.high - &self.low, self.scale)
    }

    pub(super) fn times(&self, other: &NumericRange) -> NumericRange {
        let mut corners =
            [&self.low * &other.low, &self.low * &other.high, &self.high * &other.low, &self.high * &other.high];
        corners.sort();
        let [low, _, _, high] = corners;
        NumericRange::new(low, high, self.scale + other.scale).with_least(&self.least * &other.least)
    }

    /// Returns the quotients with `scale` digits after the point, by all values of the divisor but zero.
    pub(super) fn divided(&self, divisor: &NumericRange, scale: u32) -> NumericRange {
        let up = power_of_ten(scale + divisor.scale);
        let down = power_of_ten(self.scale);
        let mut divisors = Vec::new();
        if divisor.high.is_positive() {
            divisors.extend([divisor.least.clone(), divisor.high.clone()]);
        }
        if divisor.low.is_negative() {
            divisors.extend([-&divisor.least, divisor.low.clone()]);
        }
        let mut ends = Vec::new();
        for by in divisors {
            for dividend in [&self.low, &self.high] {
                ends.push((dividend * &up).div_floor(&(&by * &down)));
                ends.push((dividend * &up).div_ceil(&(&by * &down)));
            }
        }
        let low = ends.iter().min().cloned().unwrap_or_default();
        let high = ends.iter().max().cloned().unwrap_or_default();
        let least = &self.least * up / (divisor.magnitude().max(BigInt::one()) * down);
        NumericRange::new(low, high, scale).with_least(least)
    }

    /// Returns the quotients of whole numbers by a positive constant, rounded down.
    pub(super) fn floor_divided(&self, divisor: &BigInt) -> NumericRange {
        NumericRange::whole(self.low.div_floor(divisor), self.high.div_floor(divisor))
    }

    pub(super) fn remainder(&self, divisor: &NumericRange) -> NumericRange {
        let dividend = self.at_scale(divisor.scale);
        let most = (divisor.at_scale(self.scale).magnitude() - 1_u8).max(BigInt::zero());
        let low = dividend.low.clamp(-&most, BigInt::zero());
        let high = dividend.high.clamp(BigInt::zero(), most);
        NumericRange::new(low, high, dividend.scale)
    }

    /// Returns the values rounded to `digits` digits after the point. Negative `digits` clear some before it.
    pub(super) fn rounded(&self, digits: i32) -> NumericRange {
        let Ok(dropped @ 1..) = u32::try_from(i64::from(self.scale) - i64::from(digits)) else { return self.clone() };
        let unit = power_of_ten(dropped);
        let kept = NumericRange::new(self.low.div_floor(&unit), self.high.div_ceil(&unit), digits.max(0) as u32);
        let cleared = NumericRange::constant(power_of_ten(digits.min(0).unsigned_abs()));
        kept.with_least(&self.least / unit).times(&cleared)
    }

    pub(super) fn square_root(&self, scale: u32) -> NumericRange {
        let square = self.rounded(2 * scale as i32).at_scale(2 * scale);
        let root = |units: BigInt| units.max(BigInt::zero()).sqrt();
        let least = self.least.clone() * power_of_ten(2 * scale) / power_of_ten(self.scale);
        NumericRange::new(root(square.low), root(square.high) + 1, scale).with_least(root(least))
    }

    /// Returns the sums of the values of at most so many rows.
    pub(super) fn summed(&self, rows: &BigInt) -> NumericRange {
        let sums = self.times(&NumericRange::whole(0, rows.clone()));
        let may_cancel = self.low.is_negative() && self.high.is_positive();
        let least = if may_cancel { BigInt::one() } else { self.least.clone() };
        NumericRange { least, terms: Some(Box::new(self.clone())), counts_rows: true, ..sums }
    }

    /// Returns the quotients of a sum by the count of its terms.
    pub(super) fn averaged(&self, count: &NumericRange, scale: u32) -> NumericRange {
        let quotients = self.divided(count, scale);
        match &self.terms {
            Some(terms) => {
                NumericRange { counts_rows: terms.counts_rows, ..terms.mean(scale).with_least(quotients.least) }
            }
            None => NumericRange { counts_rows: true, ..quotients },
        }
    }

    /// Returns the means of any rows' values, with `scale` digits after the point.
    pub fn mean(&self, scale: u32) -> NumericRange {
        let ends = self.rounded(scale as i32).at_scale(scale);
        NumericRange::new(ends.low, ends.high, scale)
    }
}
