//! The types of expressions, which are finer than the catalog's types of columns.

use orq_catalog::{DOUBLE_SCALE, MAX_PRECISION, SqlType};

use crate::logical::DOUBLE_DIGITS;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    /// `NULL` or a quoted literal, which takes the type that its place asks for.
    Unknown,
    Boolean,
    /// `bits` grows as arithmetic needs. `big` is whether PostgreSQL calls it `BIGINT`, which it sums as a decimal.
    Integer {
        bits: u32,
        big: bool,
    },
    Decimal {
        precision: u32,
        scale: u32,
    },
    Double,
    Date,
    Timestamp,
    /// Microseconds, or with `months` the one number that [`Func::Interval`] makes.
    Interval {
        months: bool,
    },
    Text {
        bytes: u32,
    },
}

impl Type {
    pub const INTEGER: Type = Type::Integer { bits: 32, big: false };
    pub const BIGINT: Type = Type::Integer { bits: 64, big: true };
    pub const INTERVAL: Type = Type::Interval { months: false };

    pub fn is_interval(self) -> bool {
        matches!(self, Type::Interval { .. })
    }

    pub fn bytes(self) -> u32 {
        if let Type::Text { bytes } = self { bytes } else { 0 }
    }

    pub fn is_number(self) -> bool {
        matches!(self, Type::Integer { .. } | Type::Decimal { .. } | Type::Double)
    }

    pub fn is_integer(self) -> bool {
        matches!(self, Type::Integer { .. })
    }

    pub fn scale(self) -> u32 {
        match self {
            Type::Decimal { scale, .. } => scale,
            Type::Double => DOUBLE_SCALE,
            _ => 0,
        }
    }

    /// Returns the most digits before the point.
    pub fn whole_digits(self) -> u32 {
        match self {
            Type::Integer { bits, .. } => (u64::from(bits - 1) * 30_103 / 100_000) as u32 + 1,
            Type::Decimal { precision, scale } => precision.saturating_sub(scale),
            _ => DOUBLE_DIGITS + 1,
        }
    }

    pub fn decimal(whole_digits: u32, scale: u32) -> Type {
        // Types far past any ring are all refused alike, so they need not grow further.
        Type::Decimal { precision: (whole_digits.min(1000) + scale).max(1), scale }
    }

    /// Returns the type as a result shows it. An interval must be turned into text first.
    pub fn shown(self) -> SqlType {
        match self {
            Type::Boolean => SqlType::Boolean,
            Type::Integer { bits: ..=16, big: false } => SqlType::SmallInt,
            Type::Integer { bits: ..=32, big: false } => SqlType::Integer,
            Type::Integer { bits: ..=64, .. } => SqlType::BigInt,
            Type::Integer { .. } | Type::Decimal { .. } => match (self.whole_digits() + self.scale(), self.scale()) {
                (precision @ ..=MAX_PRECISION, scale) => SqlType::Decimal { precision, scale },
                (_, scale) => SqlType::Numeric { scale },
            },
            Type::Double => SqlType::Double,
            Type::Date => SqlType::Date,
            Type::Timestamp => SqlType::Timestamp,
            Type::Text { bytes } => SqlType::Text { max_bytes: bytes.max(1) },
            Type::Unknown | Type::Interval { .. } => SqlType::Text { max_bytes: 1 },
        }
    }

    /// Returns the type that holds the values of both.
    pub(super) fn common(self, other: Type) -> Option<Type> {
        Some(match (self, other) {
            (Type::Unknown, known) | (known, Type::Unknown) => known,
            (Type::Integer { bits: a, big: x }, Type::Integer { bits: b, big: y }) => {
                Type::Integer { bits: a.max(b), big: x || y }
            }
            (Type::Double, number) | (number, Type::Double) if number.is_number() => Type::Double,
            (a, b) if a.is_number() && b.is_number() => {
                Type::decimal(a.whole_digits().max(b.whole_digits()), a.scale().max(b.scale()))
            }
            (Type::Date, Type::Timestamp) | (Type::Timestamp, Type::Date) => Type::Timestamp,
            (Type::Interval { months: a }, Type::Interval { months: b }) => Type::Interval { months: a || b },
            (Type::Text { bytes: a }, Type::Text { bytes: b }) => Type::Text { bytes: a.max(b) },
            (a, b) => return (a == b).then_some(a),
        })
    }
}

impl From<SqlType> for Type {
    fn from(ty: SqlType) -> Type {
        match ty {
            SqlType::Boolean => Type::Boolean,
            SqlType::SmallInt => Type::Integer { bits: 16, big: false },
            SqlType::Integer => Type::INTEGER,
            SqlType::BigInt => Type::BIGINT,
            SqlType::Decimal { precision, scale } => Type::Decimal { precision, scale },
            SqlType::Numeric { scale } => Type::decimal(77, scale),
            SqlType::Double => Type::Double,
            SqlType::Date => Type::Date,
            SqlType::Timestamp => Type::Timestamp,
            SqlType::Text { max_bytes } => Type::Text { bytes: max_bytes },
            other => unreachable!("the binder lacks the catalog's type {other}"),
        }
    }
}

impl std::fmt::Display for Type {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Type::Unknown => f.write_str("text"),
            Type::Interval { .. } => f.write_str("INTERVAL"),
            _ => self.shown().fmt(f),
        }
    }
}
