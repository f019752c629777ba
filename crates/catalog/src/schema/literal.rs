//! The constants that a `CHECK` compares a column with.

use num_bigint::{BigInt, Sign};
use sqlparser::ast::{self, Expr, UnaryOperator};

use crate::calendar::{MICROS_PER_DAY, parse_date, parse_timestamp};
use crate::decimal::Decimal;
use crate::limits::MAX_TEXT_BYTES;
use crate::types::SqlType;
use crate::value::Value;

pub(super) fn comparable(left: SqlType, right: SqlType) -> bool {
    let temporal = |ty| matches!(ty, SqlType::Date | SqlType::Timestamp);
    let both = |kind: fn(SqlType) -> bool| kind(left) && kind(right);
    left == right || both(SqlType::is_numeric) || both(SqlType::is_text) || both(temporal)
}

/// The value of a constant that stands beside a value of type `context`. `None` for NULL, for other expressions, and
/// for a cast that would change its operand: the engine evaluates those.
pub(super) fn constant(expr: &Expr, context: SqlType) -> Option<Value> {
    match expr {
        Expr::Nested(inner) => constant(inner, context),
        Expr::Value(literal) => literal_value(&literal.value, context),
        Expr::TypedString(typed) => {
            let ty = SqlType::from_ast(&typed.data_type, MAX_TEXT_BYTES).ok()?;
            unchanged_by(ty, literal_value(&typed.value.value, ty)?)
        }
        Expr::Cast { expr, data_type, .. } => match SqlType::from_ast(data_type, MAX_TEXT_BYTES) {
            Ok(ty) => unchanged_by(ty, constant(expr, ty)?),
            Err(_) if matches!(data_type, ast::DataType::Numeric(ast::ExactNumberInfo::None)) => {
                constant(expr, SqlType::Double).filter(|value| matches!(value, Value::Number(_)))
            }
            Err(_) => None,
        },
        Expr::UnaryOp { op, expr } => match (op, constant(expr, context)?) {
            (UnaryOperator::Minus, Value::Number(number)) => Some(Decimal::new(-number.units, number.scale).into()),
            (UnaryOperator::Plus, number @ Value::Number(_)) => Some(number),
            _ => None,
        },
        _ => None,
    }
}

fn literal_value(literal: &ast::Value, context: SqlType) -> Option<Value> {
    match literal {
        ast::Value::Number(digits, _) => digits.parse().ok().map(Value::Number),
        ast::Value::Boolean(truth) => Some(Value::Boolean(*truth)),
        ast::Value::SingleQuotedString(text) | ast::Value::EscapedStringLiteral(text) => match context {
            SqlType::Text { .. } => Some(Value::Text(text.clone())),
            SqlType::Date => parse_date(text).map(Value::Date),
            SqlType::Timestamp => parse_timestamp(text).map(Value::Timestamp),
            SqlType::Boolean => text.parse().ok().map(Value::Boolean),
            _ => text.parse().ok().map(Value::Number),
        },
        _ => None,
    }
}

fn unchanged_by(cast: SqlType, value: Value) -> Option<Value> {
    let fits = match (&value, cast) {
        (Value::Text(text), SqlType::Text { max_bytes }) => text.len() <= max_bytes as usize,
        _ => {
            let (floor, ceiling) = neighbours(&value, cast)?;
            let (low, high) = cast.unit_range()?;
            floor == ceiling && (low..=high).contains(&floor)
        }
    };
    fits.then_some(value)
}

/// The units of `ty` at or below, and at or above, a value. Far values stop just outside every column's range.
pub(super) fn neighbours(value: &Value, ty: SqlType) -> Option<(i128, i128)> {
    let exact = |units: i128| Some((units, units));
    let day = i128::from(MICROS_PER_DAY);
    match (value, ty) {
        (Value::Number(number), _) if ty.is_numeric() => {
            let (floor, ceiling) = number.neighbours(ty.scale());
            Some((saturate(&floor), saturate(&ceiling)))
        }
        (Value::Boolean(truth), SqlType::Boolean) => exact(i128::from(*truth)),
        (Value::Date(days), SqlType::Date) => exact(i128::from(*days)),
        (Value::Date(days), SqlType::Timestamp) => exact(i128::from(*days) * day),
        (Value::Timestamp(micros), SqlType::Timestamp) => exact(i128::from(*micros)),
        (Value::Timestamp(micros), SqlType::Date) => {
            let micros = i128::from(*micros);
            Some((micros.div_euclid(day), (micros + day - 1).div_euclid(day)))
        }
        _ => None,
    }
}

/// More than any column's units, with room to step past it.
pub(super) const FAR: i128 = i128::MAX - 2;

fn saturate(units: &BigInt) -> i128 {
    i128::try_from(units).unwrap_or(if units.sign() == Sign::Minus { -FAR } else { FAR }).clamp(-FAR, FAR)
}
