//! Interval arithmetic on decimals. Every result holds the true values, however a step rounds them.

use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::{One, Signed, Zero};
use orq_catalog::DOUBLE_SCALE;
use orq_cost::MAX_ROWS;

use super::constant::power_of_ten;

/// A number with more bits, or with more digits after the point, is far past what a plan may compute.
const MAX_BITS: u64 = 1024;

/// The values of a number, in units of its last digit.
#[derive(Clone, Debug)]
pub struct Range {
    pub low: BigInt,
    pub high: BigInt,
    /// The most digits after the point.
    pub scale: u32,
    /// No value but zero is nearer to zero than this, which bounds what dividing by the number can give.
    least: BigInt,
    /// For a sum, the range of its terms.
    pub(super) terms: Option<Box<Range>>,
    /// Whether it rests on the limit of a step's rows. The pairs of a join that are only counted can pass that.
    pub counts_rows: bool,
}

impl Range {
    pub fn new(low: BigInt, high: BigInt, scale: u32) -> Range {
        let least = low.clone().max(-&high).max(BigInt::one());
        Range { low, high, scale, least, terms: None, counts_rows: false }
    }

    pub fn whole(low: impl Into<BigInt>, high: impl Into<BigInt>) -> Range {
        Range::new(low.into(), high.into(), 0)
    }

    pub fn constant(value: impl Into<BigInt>) -> Range {
        let value = value.into();
        Range::new(value.clone(), value, 0)
    }

    /// The narrowest range that holds all of these. Around none, it holds only zero.
    pub fn around(ranges: impl IntoIterator<Item = Option<Range>>) -> Option<Range> {
        let mut ranges = ranges.into_iter();
        let mut all = ranges.next().unwrap_or_else(|| Some(Range::constant(0)))?;
        for range in ranges {
            all = all.or(&range?);
        }
        Some(all)
    }

    fn or(&self, other: &Range) -> Range {
        let a = self.at_scale(other.scale);
        let b = other.at_scale(self.scale);
        Range {
            low: a.low.min(b.low),
            high: a.high.max(b.high),
            scale: a.scale,
            least: a.least.min(b.least),
            terms: a.terms.zip(b.terms).map(|(a, b)| Box::new(a.or(&b))),
            counts_rows: a.counts_rows || b.counts_rows,
        }
    }

    fn with_least(mut self, least: BigInt) -> Range {
        self.least = self.least.max(least);
        self
    }

    /// The bits of its largest units, without a sign.
    pub fn bits(&self) -> u64 {
        self.magnitude().bits()
    }

    pub(super) fn is_computable(&self) -> bool {
        self.bits().max(self.scale.into()) <= MAX_BITS
    }

    pub fn contains(&self, other: &Range) -> bool {
        let outer = self.at_scale(other.scale);
        let inner = other.at_scale(self.scale);
        outer.low <= inner.low && inner.high <= outer.high
    }

    fn magnitude(&self) -> BigInt {
        self.low.abs().max(self.high.abs())
    }

    /// The least whole number that no value passes.
    pub(super) fn ceiling(&self) -> BigInt {
        self.high.div_ceil(&power_of_ten(self.scale))
    }

    pub(super) fn whole_magnitude(&self) -> BigInt {
        self.abs().ceiling()
    }

    /// The same values with at least `scale` digits after the point.
    pub(super) fn at_scale(&self, scale: u32) -> Range {
        let factor = power_of_ten(scale.saturating_sub(self.scale));
        Range {
            low: &self.low * &factor,
            high: &self.high * &factor,
            scale: scale.max(self.scale),
            least: &self.least * factor,
            ..self.clone()
        }
    }

    /// The results of a mathematical function whose true values lie in this range of whole numbers.
    pub(super) fn inexact(&self) -> Range {
        let slack = self.magnitude() + 1;
        let exact = self.at_scale(DOUBLE_SCALE);
        Range::new(exact.low - &slack, exact.high + slack, DOUBLE_SCALE)
    }

    pub(super) fn cut_to(&self, allowed: &Range) -> Range {
        let allowed = allowed.rounded(self.scale as i32).at_scale(self.scale);
        let low = self.low.clone().clamp(allowed.low.clone(), allowed.high.clone());
        let high = self.high.clone().clamp(allowed.low, allowed.high);
        Range::new(low, high, self.scale).with_least(self.least.clone())
    }

    pub(super) fn negated(&self) -> Range {
        Range::new(-&self.high, -&self.low, self.scale).with_least(self.least.clone())
    }

    pub(super) fn abs(&self) -> Range {
        let low = self.low.clone().max(-&self.high).max(BigInt::zero());
        Range::new(low, self.magnitude(), self.scale).with_least(self.least.clone())
    }

    pub(super) fn plus(&self, other: &Range) -> Range {
        let a = self.at_scale(other.scale);
        let b = other.at_scale(self.scale);
        let sum = Range::new(&a.low + &b.low, &a.high + &b.high, a.scale);
        if a.magnitude().is_zero() { sum.with_least(b.least) } else { sum }
    }

    /// What one value less another can be.
    pub(super) fn differences(&self) -> Range {
        Range::new(&self.low - &self.high, &self.high - &self.low, self.scale)
    }

    pub(super) fn times(&self, other: &Range) -> Range {
        let mut corners =
            [&self.low * &other.low, &self.low * &other.high, &self.high * &other.low, &self.high * &other.high];
        corners.sort();
        let [low, _, _, high] = corners;
        Range::new(low, high, self.scale + other.scale).with_least(&self.least * &other.least)
    }

    /// The quotients with `scale` digits after the point, by all values of the divisor but zero.
    pub(super) fn divided(&self, divisor: &Range, scale: u32) -> Range {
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
        Range::new(low, high, scale).with_least(least)
    }

    /// The quotients of whole numbers by a positive constant, rounded down.
    pub(super) fn floor_divided(&self, divisor: &BigInt) -> Range {
        Range::whole(self.low.div_floor(divisor), self.high.div_floor(divisor))
    }

    pub(super) fn remainder(&self, divisor: &Range) -> Range {
        let dividend = self.at_scale(divisor.scale);
        let most = (divisor.at_scale(self.scale).magnitude() - 1_u8).max(BigInt::zero());
        let low = dividend.low.clamp(-&most, BigInt::zero());
        let high = dividend.high.clamp(BigInt::zero(), most);
        Range::new(low, high, dividend.scale)
    }

    /// With `digits` digits after the point, or with some cleared before it if `digits` is negative.
    pub(super) fn rounded(&self, digits: i32) -> Range {
        let Ok(dropped @ 1..) = u32::try_from(i64::from(self.scale) - i64::from(digits)) else { return self.clone() };
        let unit = power_of_ten(dropped);
        let kept = Range::new(self.low.div_floor(&unit), self.high.div_ceil(&unit), digits.max(0) as u32);
        let cleared = Range::constant(power_of_ten(digits.min(0).unsigned_abs()));
        kept.with_least(&self.least / unit).times(&cleared)
    }

    pub(super) fn square_root(&self, scale: u32) -> Range {
        let square = self.rounded(2 * scale as i32).at_scale(2 * scale);
        let root = |units: BigInt| units.max(BigInt::zero()).sqrt();
        let least = self.least.clone() * power_of_ten(2 * scale) / power_of_ten(self.scale);
        Range::new(root(square.low), root(square.high) + 1, scale).with_least(root(least))
    }

    /// The sums of any rows' values.
    pub(super) fn summed(&self) -> Range {
        let sums = self.times(&Range::whole(0, MAX_ROWS));
        let may_cancel = self.low.is_negative() && self.high.is_positive();
        let least = if may_cancel { BigInt::one() } else { self.least.clone() };
        Range { least, terms: Some(Box::new(self.clone())), counts_rows: true, ..sums }
    }

    /// The quotients of a sum by the count of its terms.
    pub(super) fn averaged(&self, count: &Range, scale: u32) -> Range {
        let quotients = self.divided(count, scale);
        match &self.terms {
            Some(terms) => Range { counts_rows: terms.counts_rows, ..terms.mean(scale).with_least(quotients.least) },
            None => Range { counts_rows: true, ..quotients },
        }
    }

    /// The means of any rows' values, with `scale` digits after the point.
    pub(super) fn mean(&self, scale: u32) -> Range {
        let ends = self.rounded(scale as i32).at_scale(scale);
        Range::new(ends.low, ends.high, scale)
    }
}
