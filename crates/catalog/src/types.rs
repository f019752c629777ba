//! SQL types. Everything but text is an integer count of units.

use std::fmt;

use orq_error::ErrorCode;
use serde::{Deserialize, Serialize};
use sqlparser::ast::{CharacterLength, DataType, ExactNumberInfo, TimezoneInfo};

use crate::calendar::{FIRST_DAY, LAST_DAY, MICROS_PER_DAY};
use crate::error::SqlError;
use crate::limits::{MAX_PRECISION, MAX_TEXT_BYTES};

/// `REAL` and `DOUBLE PRECISION` are fixed point with this many fractional digits.
pub const DOUBLE_SCALE: u32 = 12;
const DOUBLE_WHOLE_DIGITS: u32 = 15;

/// The type of a column. It displays as SQL writes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum SqlType {
    /// `BOOLEAN`.
    Boolean,
    /// `SMALLINT`, of 16 bits.
    SmallInt,
    /// `INTEGER`, of 32 bits.
    Integer,
    /// `BIGINT`, of 64 bits.
    BigInt,
    /// `DECIMAL(precision, scale)`.
    Decimal {
        /// The number of digits in all, which is at most 38.
        precision: u32,
        /// The digits after the point.
        scale: u32,
    },
    /// A result past 38 digits. No stored column has this type.
    Numeric {
        /// The digits after the point.
        scale: u32,
    },
    /// `REAL` and `DOUBLE PRECISION`, held in fixed point.
    Double,
    /// `DATE`.
    Date,
    /// `TIMESTAMP`, in microseconds and without a zone.
    Timestamp,
    /// `VARCHAR`, `CHAR` and `TEXT`.
    Text {
        /// The most bytes of UTF-8.
        max_bytes: u32,
    },
}

impl SqlType {
    /// Converts a parsed type. `text_bytes` is the size of text whose type states none.
    #[doc(hidden)]
    pub fn from_ast(ast: &DataType, text_bytes: u32) -> Result<SqlType, SqlError> {
        use DataType as T;
        use TimezoneInfo::{Tz, WithTimeZone};
        Ok(match ast {
            T::Bool | T::Boolean => Self::Boolean,
            T::SmallInt(_) | T::Int2(_) => Self::SmallInt,
            T::Int(_) | T::Int4(_) | T::Integer(_) => Self::Integer,
            T::BigInt(_) | T::Int8(_) => Self::BigInt,
            T::Decimal(digits) | T::Numeric(digits) | T::Dec(digits) => Self::decimal(digits)?,
            T::Real | T::Float(_) | T::Float4 | T::Float8 | T::Double(_) | T::DoublePrecision => Self::Double,
            T::Date => Self::Date,
            T::Timestamp(_, WithTimeZone | Tz) => {
                return Err(SqlError::new("time zones are not supported: use TIMESTAMP").code(ErrorCode::NotSupported));
            }
            T::Timestamp(None | Some(6), _) | T::Datetime(None) => Self::Timestamp,
            T::Timestamp(..) => return Err(SqlError::new("a timestamp always holds microseconds: write TIMESTAMP")),
            T::Char(length) | T::Character(length) => Self::text(length, 1)?,
            T::Varchar(length) | T::CharVarying(length) | T::CharacterVarying(length) | T::Nvarchar(length) => {
                Self::text(length, text_bytes)?
            }
            T::Text => Self::text(&None, text_bytes)?,
            T::Custom(name, modifiers) if modifiers.is_empty() => match name.to_string().to_lowercase().as_str() {
                "smallserial" | "serial2" => Self::SmallInt,
                "serial" | "serial4" => Self::Integer,
                "bigserial" | "serial8" => Self::BigInt,
                "bpchar" => Self::text(&None, text_bytes)?,
                _ => return Err(unsupported(ast)),
            },
            _ => return Err(unsupported(ast)),
        })
    }

    fn decimal(digits: &ExactNumberInfo) -> Result<Self, SqlError> {
        let (precision, scale) = match *digits {
            ExactNumberInfo::None => return Err(SqlError::new("DECIMAL and NUMERIC need (p,s), as in DECIMAL(15,2)")),
            ExactNumberInfo::Precision(precision) => (precision, 0),
            ExactNumberInfo::PrecisionAndScale(precision, scale) => (precision, scale),
        };
        if precision > u64::from(MAX_PRECISION) {
            return Err(SqlError::limit(format!(
                "a precision of {precision} is past the limit of {MAX_PRECISION} digits"
            )));
        }
        if precision == 0 || !(0..=precision as i64).contains(&scale) {
            return Err(SqlError::new(format!(
                "DECIMAL({precision},{scale}) needs a precision of 1 or more and a scale from 0 to it"
            )));
        }
        Ok(Self::Decimal { precision: precision as u32, scale: scale as u32 })
    }

    fn text(length: &Option<CharacterLength>, unstated: u32) -> Result<Self, SqlError> {
        let bytes = match length {
            Some(CharacterLength::IntegerLength { length, .. }) => *length,
            Some(CharacterLength::Max) | None => u64::from(unstated),
        };
        match u32::try_from(bytes) {
            Ok(0) => Err(SqlError::new("a text type needs a length of 1 or more")),
            Ok(max_bytes @ ..=MAX_TEXT_BYTES) => Ok(Self::Text { max_bytes }),
            _ => Err(SqlError::limit(format!("text of {bytes} bytes is past the limit of {MAX_TEXT_BYTES}"))),
        }
    }

    /// Returns the number of digits after the point. A unit is `10^-scale`.
    pub fn scale(self) -> u32 {
        match self {
            Self::Decimal { scale, .. } | Self::Numeric { scale } => scale,
            Self::Double => DOUBLE_SCALE,
            _ => 0,
        }
    }

    /// Returns the least and greatest count of units, or `None` for text. `Numeric` has no bound, and gives all of
    /// `i128`.
    #[doc(hidden)]
    pub fn unit_range(self) -> Option<(i128, i128)> {
        let symmetric = |high: i128| (-high, high);
        let day = i128::from(MICROS_PER_DAY);
        Some(match self {
            Self::Boolean => (0, 1),
            Self::SmallInt => (i16::MIN.into(), i16::MAX.into()),
            Self::Integer => (i32::MIN.into(), i32::MAX.into()),
            Self::BigInt => (i64::MIN.into(), i64::MAX.into()),
            Self::Decimal { precision, .. } => symmetric(10i128.saturating_pow(precision) - 1),
            Self::Numeric { .. } => (i128::MIN, i128::MAX),
            Self::Double => symmetric(10i128.pow(DOUBLE_WHOLE_DIGITS + DOUBLE_SCALE)),
            Self::Date => (FIRST_DAY.into(), LAST_DAY.into()),
            Self::Timestamp => (i128::from(FIRST_DAY) * day, i128::from(LAST_DAY + 1) * day - 1),
            Self::Text { .. } => return None,
        })
    }

    /// Returns whether its values are numbers.
    pub fn is_numeric(self) -> bool {
        !matches!(self, Self::Boolean | Self::Date | Self::Timestamp | Self::Text { .. })
    }

    /// Returns whether its values are text.
    pub fn is_text(self) -> bool {
        matches!(self, Self::Text { .. })
    }
}

fn unsupported(ast: &DataType) -> SqlError {
    let message = format!(
        "the type {} is not supported; the types are BOOLEAN, SMALLINT, INTEGER, BIGINT, DECIMAL(p,s), \
         DOUBLE PRECISION, DATE, TIMESTAMP, VARCHAR(n) and TEXT",
        orq_error::excerpt(&ast.to_string())
    );
    SqlError::new(message).code(ErrorCode::NotSupported)
}

impl fmt::Display for SqlType {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Boolean => "BOOLEAN",
            Self::SmallInt => "SMALLINT",
            Self::Integer => "INTEGER",
            Self::BigInt => "BIGINT",
            Self::Decimal { precision, scale } => return write!(out, "DECIMAL({precision},{scale})"),
            Self::Numeric { .. } => "NUMERIC",
            Self::Double => "DOUBLE PRECISION",
            Self::Date => "DATE",
            Self::Timestamp => "TIMESTAMP",
            Self::Text { max_bytes } => return write!(out, "VARCHAR({max_bytes})"),
        })
    }
}
