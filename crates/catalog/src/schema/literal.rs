//! The constants that a `CHECK` compares a column with.

use num_bigint::{BigInt, Sign};
use sqlparser::ast::{self, Expr, UnaryOperator};

use super::intervals::UNBOUNDED;
use crate::calendar::{MICROS_PER_DAY, parse_date, parse_timestamp};
use crate::decimal::Decimal;
use crate::limits::MAX_TEXT_BYTES;
use crate::types::SqlType;
use crate::value::Value;

/// Evaluates a constant that stands beside a value of type `context`. Returns `None` for NULL, for other expressions,
/// and for a cast that would change its operand: the engine evaluates those.
pub(super) fn fold_constant(expr: &Expr, context: SqlType) -> Option<Value> {
    match expr {
        Expr::Nested(inner) => fold_constant(inner, context),
        Expr::Value(literal) => literal_value(&literal.value, context),
        Expr::TypedString(typed) => {
            let ty = SqlType::from_ast(&typed.data_type, MAX_TEXT_BYTES).ok()?;
            unchanged_by(ty, literal_value(&typed.value.value, ty)?)
        }
        Expr::Cast { expr, data_type, .. } => match SqlType::from_ast(data_type, MAX_TEXT_BYTES) {
            Ok(ty) => unchanged_by(ty, fold_constant(expr, ty)?),
            Err(_) if matches!(data_type, ast::DataType::Numeric(ast::ExactNumberInfo::None)) => {
                fold_constant(expr, SqlType::Double).filter(|value| matches!(value, Value::Number(_)))
            }
            Err(_) => None,
        },
        Expr::UnaryOp { op, expr } => match (op, fold_constant(expr, context)?) {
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

/// Returns the value, if the cast leaves it as it is.
fn unchanged_by(cast: SqlType, value: Value) -> Option<Value> {
    let fits = match (&value, cast) {
        (Value::Text(text), SqlType::Text { max_bytes }) => text.len() <= max_bytes as usize,
        _ => {
            let NearestUnits { floor, ceiling } = nearest_units(&value, cast)?;
            let (low, high) = cast.unit_range()?;
            floor == ceiling && (low..=high).contains(&floor)
        }
    };
    fits.then_some(value)
}

/// The units at or below a value, and those at or above it. They are equal if the value is exact.
#[derive(Clone, Copy)]
pub(super) struct NearestUnits {
    pub floor: i128,
    pub ceiling: i128,
}

/// Rounds a value down and up to units of `ty`. A very large value stops just outside every column's range.
pub(super) fn nearest_units(value: &Value, ty: SqlType) -> Option<NearestUnits> {
    let exact = |units: i128| Some(NearestUnits { floor: units, ceiling: units });
    let day = i128::from(MICROS_PER_DAY);
    match (value, ty) {
        (Value::Number(number), _) if ty.is_numeric() => {
            let (floor, ceiling) = number.floor_and_ceiling(ty.scale());
            Some(NearestUnits { floor: saturate(&floor), ceiling: saturate(&ceiling) })
        }
        (Value::Boolean(truth), SqlType::Boolean) => exact(i128::from(*truth)),
        (Value::Date(days), SqlType::Date) => exact(i128::from(*days)),
        (Value::Date(days), SqlType::Timestamp) => exact(i128::from(*days) * day),
        (Value::Timestamp(micros), SqlType::Timestamp) => exact(i128::from(*micros)),
        (Value::Timestamp(micros), SqlType::Date) => {
            let micros = i128::from(*micros);
            Some(NearestUnits { floor: micros.div_euclid(day), ceiling: (micros + day - 1).div_euclid(day) })
        }
        _ => None,
    }
}

fn saturate(units: &BigInt) -> i128 {
    match i128::try_from(units) {
        Ok(units) => units.clamp(-UNBOUNDED, UNBOUNDED),
        Err(_) if units.sign() == Sign::Minus => -UNBOUNDED,
        Err(_) => UNBOUNDED,
    }
}
