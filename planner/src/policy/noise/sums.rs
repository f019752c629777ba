//! Counts, sums, means and variances, each from sums with discrete Laplace noise.
//!
//! A cell's sums are chosen so that one row adds a fixed total to them. They then share one sensitivity, and need not
//! split the cell's epsilon. For a mean that is the estimator of Kulesza, Suresh and Wang ("Mean Estimation in the
//! Add-Remove Model of Differential Privacy", 2024), and for a variance the same idea with squares.

use num_bigint::BigInt;
use orq_catalog::Decimal;
use orq_circuit::Quotient;

use super::bounds::{Bounded, clamp};
use crate::logical::{Estimate, Expr, Func, NumericRange, Rounding, power_of_ten};

/// A variance is taken of values whose range has at most this many bits, so that its steps stay within a ring.
pub(super) const VARIANCE_BITS: u64 = 40;

/// Sums over a group's rows that get noise of one scale.
pub(super) struct Sums {
    pub exact: Vec<Expr>,
    /// One row changes the sums by at most this many units in all.
    pub per_row: BigInt,
    /// A unit is the last of these digits after the point.
    pub digits: u32,
}

fn plus(a: &Expr, b: &Expr) -> Expr {
    a.with(Func::Add, b)
}

fn minus(a: &Expr, b: &Expr) -> Expr {
    a.with(Func::Subtract, b)
}

fn times(a: &Expr, b: &Expr) -> Expr {
    a.with(Func::Multiply, b)
}

fn over(a: &Expr, b: &Expr, scale: u32) -> Expr {
    a.with(Func::Divide { scale, how: Quotient::Rounded }, b)
}

/// Gives the exact sum of a term over the cell's rows, which is zero over none.
pub(super) type SumOf<'a> = dyn FnMut(Expr) -> Expr + 'a;

impl Sums {
    pub fn of_count(count: Expr) -> Sums {
        Sums { exact: vec![count], per_row: 1.into(), digits: 0 }
    }

    pub fn of_sum(value: &Bounded, sum_of: &mut SumOf<'_>) -> Sums {
        Sums { exact: vec![sum_of(value.clamped())], per_row: value.range.magnitude(), digits: value.range.scale }
    }

    /// The sums are of each value's distance from its lower bound, and from its upper one.
    pub fn of_mean(value: &Bounded, sum_of: &mut SumOf<'_>) -> Sums {
        let count = sum_of(Expr::integer(1));
        let sum = sum_of(value.clamped());
        let above_low = minus(&sum, &times(&count, &value.constant(&value.range.low)));
        let below_high = minus(&times(&count, &value.constant(&value.range.high)), &sum);
        Sums { exact: vec![above_low, below_high], per_row: value.width(), digits: value.range.scale }
    }

    /// With `t` a value's distance from its lower bound and `u` that from its upper one, the sums are of `t²`, `2tu` and
    /// `u²`. Those add up to the square of the range's width.
    pub fn of_variance(value: &Bounded, sum_of: &mut SumOf<'_>) -> Sums {
        let width = value.constant(&value.width());
        let distance = minus(&value.clamped(), &value.constant(&value.range.low));
        let squares = sum_of(times(&distance, &distance));
        let products = minus(&times(&width, &sum_of(distance)), &squares);
        let all = times(&times(&width, &width), &sum_of(Expr::integer(1)));
        let twice_products = plus(&products, &products);
        let other_squares = minus(&minus(&all, &twice_products), &squares);
        let per_row = value.width() * value.width();
        Sums { exact: vec![squares, twice_products, other_squares], per_row, digits: 2 * value.range.scale }
    }
}

/// Returns the mean from its two noisy sums. It is the middle of the range if neither is positive.
pub(super) fn mean(value: &Bounded, digits: u32, noisy: &[Expr]) -> Expr {
    let NumericRange { low, high, scale, .. } = &value.range;
    let above_low = noisy[0].with(Func::Greatest, &Expr::integer(0));
    let below_high = noisy[1].with(Func::Greatest, &Expr::integer(0));
    let weighted = plus(&times(&above_low, &value.constant(high)), &times(&below_high, &value.constant(low)));
    let quotient = over(&weighted, &plus(&above_low, &below_high), digits);
    let middle = Expr::from(Decimal::new((low + high) * 5, scale + 1));
    let range = value.range.mean(digits);
    clamp(&quotient, &range).with(Func::Coalesce, &clamp(&middle, &range))
}

/// Returns the variance from its three noisy sums. The group is taken to have at least one row, or two for a sample.
pub(super) fn variance(value: &Bounded, is_of_sample: bool, noisy: &[Expr]) -> Expr {
    const DIGITS: u32 = Estimate::VARIANCE_DIGITS;
    let fraction = |low: u32, quarters: u32| {
        NumericRange::new(power_of_ten(DIGITS) * low, power_of_ten(DIGITS) * quarters / 4, DIGITS)
    };
    let rounded = |value: Expr| value.apply(Func::Round { digits: DIGITS as i32, how: Rounding::Nearest });
    if value.width() == BigInt::ZERO {
        return Expr::integer(0);
    }
    let width = value.constant(&value.width());
    let one_row = times(&width, &width);
    let all_rows = plus(&plus(&noisy[0], &noisy[1]), &noisy[2]).with(Func::Greatest, &one_row);

    // The moments are those of the values moved into the range from 0 to 1.
    let mean_square = clamp(&over(&noisy[0], &all_rows, DIGITS), &fraction(0, 4));
    let twice_sum = plus(&plus(&noisy[0], &noisy[0]), &noisy[1]);
    let mean = clamp(&over(&twice_sum, &plus(&all_rows, &all_rows), DIGITS), &fraction(0, 4));
    let mut spread = clamp(&minus(&mean_square, &times(&mean, &mean)), &fraction(0, 1));
    if is_of_sample {
        let all_but_one = minus(&all_rows, &one_row).with(Func::Greatest, &one_row);
        spread = rounded(times(&spread, &clamp(&over(&all_rows, &all_but_one, DIGITS), &fraction(1, 8))));
    }
    rounded(times(&spread, &one_row))
}
