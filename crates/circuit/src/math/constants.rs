//! Mathematical constants, computed with integers so that every machine gets the same bits.

use std::sync::LazyLock;

use num_bigint::BigInt;
use num_traits::{One, Zero};

/// Every number here has this many bits after the point, which is enough to reduce an angle of 256 bits.
pub(super) const POINT: usize = 448;

/// Pi, by Machin's formula.
pub(super) static PI: LazyLock<BigInt> = LazyLock::new(|| atan(1, 5) * 16 - atan(1, 239) * 4);
pub(super) static LN_2: LazyLock<BigInt> = LazyLock::new(|| ln(2, 1));
pub(super) static LN_10: LazyLock<BigInt> = LazyLock::new(|| &*LN_2 * 3 + ln(5, 4));

pub(super) fn one() -> BigInt {
    BigInt::one() << POINT
}

/// Keeps only `point` bits after the point.
pub(super) fn truncate(value: &BigInt, point: usize) -> BigInt {
    value >> (POINT - point)
}

/// Yields `first`, then each term made from the one before it and its own index, until they vanish.
fn terms(first: BigInt, next: impl Fn(BigInt, u64) -> BigInt) -> impl Iterator<Item = BigInt> {
    let mut next_term = first;
    let mut index = 0;
    std::iter::from_fn(move || {
        if next_term.is_zero() {
            return None;
        }
        let term = next_term.clone();
        index += 1;
        next_term = next(term.clone(), index);
        Some(term)
    })
}

/// Yields `x^k / k!` for each `k` from zero.
pub(super) fn exp_terms(x: BigInt) -> impl Iterator<Item = BigInt> {
    terms(one(), move |term, index| ((term * &x) >> POINT) / index)
}

/// Returns the logarithm of `a / b` in `1..=2`, as `2 atanh((a - b) / (a + b))`.
pub(super) fn ln(a: u64, b: u64) -> BigInt {
    let powers = terms(one() * 2 * (a - b) / (a + b), |term, _| term * (a - b).pow(2) / (a + b).pow(2));
    powers.zip((1u64..).step_by(2)).map(|(power, odd)| power / odd).sum()
}

/// Returns the arctangent of `a / b` in `0..=1`, by Euler's series.
pub(super) fn atan(a: u64, b: u64) -> BigInt {
    let norm = a * a + b * b;
    terms(one() * a * b / norm, |term, index| term * (2 * index * a * a) / ((2 * index + 1) * norm)).sum()
}
