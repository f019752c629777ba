//! One value in the clear: a literal, an owner's cell or a cell of a result.

use std::fmt;

use num_bigint::BigInt;

use crate::calendar::{write_date, write_timestamp};
use crate::decimal::{Decimal, ParseDecimalError};
use crate::types::SqlType;

/// One cell of a row. It displays as the command line prints it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Value {
    /// SQL's NULL.
    Null,
    /// True or false.
    Boolean(bool),
    /// A number of any type, exactly.
    Number(Decimal),
    /// Days since 1970-01-01.
    Date(i32),
    /// Microseconds since 1970-01-01 00:00.
    Timestamp(i64),
    /// Text without NUL.
    Text(String),
}

impl Value {
    /// Returns the value that `units` counts. Text has no units, and a date past the calendar no value: both give NULL.
    #[doc(hidden)]
    pub fn from_units(ty: SqlType, units: BigInt) -> Value {
        let in_calendar = || {
            let (low, high) = ty.unit_range()?;
            i128::try_from(&units).ok().filter(|units| (low..=high).contains(units))
        };
        match ty {
            SqlType::Boolean => Self::Boolean(units != BigInt::ZERO),
            SqlType::Date => in_calendar().map_or(Self::Null, |days| Self::Date(days as i32)),
            SqlType::Timestamp => in_calendar().map_or(Self::Null, |micros| Self::Timestamp(micros as i64)),
            SqlType::Text { .. } => Self::Null,
            SqlType::Double => Self::Number(Decimal::new(units, ty.scale()).trimmed()),
            _ => Self::Number(Decimal::new(units, ty.scale())),
        }
    }

    /// Returns whether it is NULL.
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }
}

impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => out.write_str("NULL"),
            Self::Boolean(truth) => write!(out, "{truth}"),
            Self::Number(number) => write!(out, "{number}"),
            Self::Date(days) => write_date(out, *days),
            Self::Timestamp(micros) => write_timestamp(out, *micros),
            Self::Text(text) => out.write_str(text),
        }
    }
}

macro_rules! value_from {
    ($($source:ty),+ => $convert:expr) => {$(
        impl From<$source> for Value {
            fn from(source: $source) -> Self {
                $convert(source)
            }
        }
    )+};
}

value_from!(i8, i16, i32, i64, i128, u8, u16, u32, u64, usize => |whole| Value::Number(Decimal::new(whole, 0)));
value_from!(bool => Value::Boolean);
value_from!(Decimal => Value::Number);
value_from!(String => Value::Text);
value_from!(&str => |text| Value::Text(String::from(text)));

/// Gives the shortest decimal that reads back as this float. NaN and the infinities have none.
impl TryFrom<f64> for Value {
    type Error = ParseDecimalError;

    fn try_from(float: f64) -> Result<Self, Self::Error> {
        float.to_string().parse().map(Self::Number)
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}
