//! The types of expressions, and the conversions that SQL makes without being asked.

use num_bigint::BigInt;
use orq_catalog::{DOUBLE_SCALE, Decimal, MAX_PRECISION, MICROS_PER_DAY, SqlError, SqlType};
use orq_error::{ErrorCode, excerpt};

use super::interval::parse_interval;
use super::parameter::Hole;
use super::steps::in_double_range;
use crate::logical::{Constant, DOUBLE_DIGITS, Expr, Func, Rounding};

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

    /// The most digits before the point.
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

    /// The type as a result shows it. An interval must be turned into text first.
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

    /// The type that holds the values of both.
    fn common(self, other: Type) -> Option<Type> {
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

#[derive(Clone, Debug)]
pub struct Typed {
    pub expr: Expr,
    pub ty: Type,
    /// Set on a parameter that has no type yet.
    pub hole: Option<Hole>,
}

impl Typed {
    pub fn new(expr: impl Into<Expr>, ty: Type) -> Typed {
        Typed { expr: expr.into(), ty, hole: None }
    }

    pub fn boolean(expr: Expr) -> Typed {
        Typed::new(expr, Type::Boolean)
    }

    pub fn null() -> Typed {
        Typed::new(Expr::NULL, Type::Unknown)
    }

    pub fn integer(value: impl Into<BigInt>) -> Typed {
        let value: BigInt = value.into();
        let bits = value.clone().max(-&value - 1).bits() as u32 + 1;
        Typed::new(Expr::integer(value), Type::Integer { bits: bits.max(32), big: bits > 32 })
    }

    pub fn number(text: &str) -> Result<Typed, SqlError> {
        let number: Decimal = text.trim().replace('_', "").parse().map_err(|_| not_a(text, "number"))?;
        if i64::try_from(&number.units).is_ok() && !text.contains(['.', 'e', 'E']) {
            return Ok(Typed::integer(number.units));
        }
        let digits = number.units.magnitude().to_string().len() as u32;
        let ty = Type::decimal(digits.saturating_sub(number.scale), number.scale);
        Ok(Typed::new(number, ty))
    }

    /// A value that may have more digits than a `DOUBLE PRECISION` keeps.
    pub fn double(expr: Expr) -> Typed {
        let rounded = expr.apply(Func::Round { digits: DOUBLE_SCALE as i32, how: Rounding::Nearest });
        Typed::new(in_double_range(rounded), Type::Double)
    }

    pub fn timestamp(micros: i64) -> Typed {
        let expr = match micros % MICROS_PER_DAY {
            0 => Expr::integer(micros / MICROS_PER_DAY).apply(Func::Midnight),
            _ => Expr::integer(micros),
        };
        Typed::new(expr, Type::Timestamp)
    }

    pub fn as_text_constant(&self) -> Option<&str> {
        match &self.expr {
            Expr::Constant(Constant::Text(text)) => Some(text),
            _ => None,
        }
    }

    /// The value of a constant that `place` needs to be whole, cut off at the ends of an `i64`.
    pub fn whole_constant(&self, place: &str) -> Result<i64, SqlError> {
        let value = self.clone().resolve(Type::BIGINT)?;
        let whole = match &value.expr {
            Expr::Constant(Constant::Number(units, scale)) if value.ty.is_number() => {
                Decimal::new(units.clone(), *scale).rescale(0)
            }
            _ => None,
        };
        let whole = whole.ok_or_else(|| SqlError::new(format!("{place} needs a constant whole number")))?.units;
        Ok(i64::try_from(&whole).unwrap_or(if whole > BigInt::ZERO { i64::MAX } else { -i64::MAX }).max(-i64::MAX))
    }

    /// Gives a literal of unknown type the type that `like` has. Any other value stays as it is.
    pub fn resolve(self, like: Type) -> Result<Typed, SqlError> {
        if let Some(hole) = &self.hole {
            return hole.fill(like);
        }
        let Some(text) = self.as_text_constant().filter(|_| self.ty == Type::Unknown) else {
            let ty = if self.ty == Type::Unknown { like } else { self.ty };
            return Ok(Typed::new(self.expr, if ty == Type::Unknown { Type::Text { bytes: 0 } } else { ty }));
        };
        Ok(match like {
            Type::Unknown | Type::Text { .. } => Typed::new(self.expr.clone(), Type::Text { bytes: text.len() as u32 }),
            Type::Boolean => match text.trim().to_lowercase().as_str() {
                "t" | "true" | "y" | "yes" | "on" | "1" => Typed::boolean(Expr::TRUE),
                "f" | "false" | "n" | "no" | "off" | "0" => Typed::boolean(Expr::FALSE),
                _ => return Err(not_a(text, "boolean")),
            },
            Type::Integer { .. } => {
                Some(Typed::number(text)?).filter(|it| it.ty.is_integer()).ok_or_else(|| not_a(text, "whole number"))?
            }
            Type::Decimal { .. } | Type::Double => Typed::number(text)?,
            Type::Date | Type::Timestamp => {
                let micros = orq_catalog::parse_timestamp(text.trim())
                    .or_else(|| orq_catalog::parse_date(text.trim()).map(|days| i64::from(days) * MICROS_PER_DAY))
                    .ok_or_else(|| not_a(text, "date").help("write 'YYYY-MM-DD' or 'YYYY-MM-DD HH:MM:SS'"))?;
                match like {
                    Type::Date => Typed::new(Expr::integer(micros.div_euclid(MICROS_PER_DAY)), Type::Date),
                    _ => Typed::timestamp(micros),
                }
            }
            Type::Interval { .. } => parse_interval(text, None)?,
        })
    }

    /// The value with a type of its own.
    pub fn resolved(self) -> Result<Typed, SqlError> {
        self.resolve(Type::Unknown)
    }

    /// The value as a type that holds all of its own type's values.
    fn widen(self, to: Type) -> Expr {
        match (self.ty, to) {
            (Type::Date, Type::Timestamp) => self.expr.apply(Func::Midnight),
            (Type::INTERVAL, Type::Interval { months: true }) => Expr::integer(0).with(Func::Interval, &self.expr),
            (from, Type::Double) if from.scale() > DOUBLE_SCALE => Typed::double(self.expr).expr,
            _ => self.expr,
        }
    }

    /// The value, which `place` needs to be like `example`.
    pub fn expect(self, example: Type, place: &str) -> Result<Typed, SqlError> {
        let value = self.resolve(example)?;
        let (fits, kind) = match example {
            Type::Integer { .. } => (value.ty.is_integer(), "a whole number".to_owned()),
            Type::Decimal { .. } | Type::Double => (value.ty.is_number(), "a number".to_owned()),
            Type::Text { .. } => (matches!(value.ty, Type::Text { .. }), "text".to_owned()),
            Type::Timestamp => (matches!(value.ty, Type::Date | Type::Timestamp), "a date or timestamp".to_owned()),
            Type::Interval { .. } => (value.ty.is_interval(), "an INTERVAL".to_owned()),
            _ => (value.ty == example, format!("a {example}")),
        };
        if fits { Ok(value) } else { Err(SqlError::new(format!("{place} needs {kind}, not {}", value.ty))) }
    }
}

fn not_a(text: &str, kind: &str) -> SqlError {
    SqlError::new(format!("'{}' is not a {kind}", excerpt(text))).code(ErrorCode::InvalidText)
}

/// The values in one type that holds them all. `place` names what brings them together.
pub fn unify(values: Vec<Typed>, place: &str) -> Result<(Vec<Expr>, Type), SqlError> {
    let common = |values: &[Typed]| {
        values.iter().try_fold(Type::Unknown, |ty, value| {
            let mismatch = || SqlError::new(format!("{place} cannot mix {ty} and {}", value.ty)).help("add a CAST");
            ty.common(value.ty).ok_or_else(mismatch)
        })
    };
    let known = common(&values)?;
    if values.iter().all(|value| value.expr == Expr::NULL) {
        return Ok((vec![Expr::NULL; values.len()], known));
    }
    let values: Vec<Typed> = values.into_iter().map(|value| value.resolve(known)).collect::<Result<_, _>>()?;
    let ty = common(&values)?;
    Ok((values.into_iter().map(|value| value.widen(ty)).collect(), ty))
}
