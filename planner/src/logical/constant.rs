//! Constant values, and the bounds on how numbers are encoded.

use std::hash::Hash;

use num_bigint::BigInt;
use orq_meter::spend;

/// An interval has fewer than half as many months, in either direction.
pub const MONTHS_RADIX: i64 = 1 << 20;

/// A computed `DOUBLE PRECISION` is at most ten to this power, so that a product of two stays within a ring.
pub const DOUBLE_DIGITS: u32 = 24;

/// Dates, timestamps and intervals are numbers: days, or microseconds.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Constant {
    Null,
    Boolean(bool),
    /// A decimal number: its units, and how many of their digits follow the point.
    Number(BigInt, u32),
    Text(String),
}

impl Constant {
    /// Returns the steps of planning that it takes to copy, hash or compare it.
    pub fn copying_steps(&self) -> usize {
        match self {
            Constant::Text(text) => 8 + text.len() / 16,
            _ => 8,
        }
    }
}

pub fn power_of_ten(exponent: u32) -> BigInt {
    spend(8 + exponent as usize);
    BigInt::from(10).pow(exponent)
}
