//! Arithmetic and comparisons on typed values.

use num_bigint::BigInt;
use orq_catalog::{DOUBLE_SCALE, SqlError};
use orq_circuit::Quotient;
use orq_error::ErrorCode;
use sqlparser::ast::BinaryOperator;

use super::date_arithmetic::{add_or_subtract, length, scale_interval};
use crate::limits::MAX_SCALE;
use crate::logical::{Expr, Func};
use crate::sql::types::{Type, Typed, in_double_range, unify, without_calendar_check};

/// How many more digits after the point the type of a quotient has than that of its dividend.
pub const QUOTIENT_DIGITS: u32 = 6;

pub fn is_comparison(op: &BinaryOperator) -> bool {
    use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    matches!(op, Eq | NotEq | Lt | LtEq | Gt | GtEq)
}

/// Two values in one type, for a comparison.
pub fn comparable(a: Typed, b: Typed) -> Result<(Expr, Expr), SqlError> {
    let (mut both, ty) = unify(vec![without_calendar_check(&a), without_calendar_check(&b)], "a comparison")?;
    let mut next = || if ty.is_interval() { length(&Typed::new(both.remove(0), ty)) } else { both.remove(0) };
    Ok((next(), next()))
}

pub fn compare(op: &BinaryOperator, a: Typed, b: Typed) -> Result<Expr, SqlError> {
    let (a, b) = comparable(a, b)?;
    Ok(match op {
        BinaryOperator::Eq => a.with(Func::Equal, &b),
        BinaryOperator::NotEq => a.with(Func::Equal, &b).negated(),
        BinaryOperator::Lt => a.with(Func::Less, &b),
        BinaryOperator::GtEq => a.with(Func::Less, &b).negated(),
        BinaryOperator::Gt => b.with(Func::Less, &a),
        BinaryOperator::LtEq => b.with(Func::Less, &a).negated(),
        _ => return Err(SqlError::new(format!("{op} is not a comparison"))),
    })
}

/// Compares two rows, field by field from the left.
pub fn compare_rows(op: &BinaryOperator, a: &[Typed], b: &[Typed]) -> Result<Expr, SqlError> {
    if a.len() != b.len() || a.is_empty() {
        return Err(SqlError::new(format!("cannot compare {} values with {}", a.len(), b.len()))
            .code(ErrorCode::UndefinedFunction));
    }
    let field = |op: &BinaryOperator, index: usize| compare(op, a[index].clone(), b[index].clone());
    let strict = match op {
        BinaryOperator::Eq | BinaryOperator::NotEq => {
            let fields: Vec<Expr> = (0..a.len()).map(|index| field(op, index)).collect::<Result<_, _>>()?;
            return Ok(if *op == BinaryOperator::Eq { Expr::all(fields) } else { Expr::any(fields) });
        }
        BinaryOperator::Lt | BinaryOperator::LtEq => BinaryOperator::Lt,
        _ => BinaryOperator::Gt,
    };
    // The first pair that is not equal decides, and a NULL there makes the answer NULL.
    let mut result = field(op, a.len() - 1)?;
    for index in (0..a.len() - 1).rev() {
        result = Expr::when(field(&BinaryOperator::Eq, index)?, result, field(&strict, index)?);
    }
    Ok(result)
}

/// Binds `+`, `-`, `*`, `/` or `%`.
pub fn arithmetic(op: &BinaryOperator, a: Typed, b: Typed) -> Result<Typed, SqlError> {
    // A quoted literal takes its type from the other operand.
    let beside = |other: Type| match (other, op) {
        (Type::Unknown, _) => Type::INTEGER,
        (Type::Date | Type::Timestamp, BinaryOperator::Plus) => Type::INTERVAL,
        (Type::Interval { .. }, BinaryOperator::Multiply | BinaryOperator::Divide) => Type::Double,
        _ => other,
    };
    let moment_minus_length = |value: &Typed| {
        a.ty == Type::Timestamp && value.as_text_constant().is_some_and(|text| text.ends_with(char::is_alphabetic))
    };
    let b_like = if moment_minus_length(&b) { Type::INTERVAL } else { beside(a.ty) };
    let a = a.clone().resolve(beside(b.ty))?;
    let b = b.resolve(b_like)?;
    let result = match op {
        _ if a.ty.is_number() && b.ty.is_number() => numeric(op, &a, &b),
        BinaryOperator::Plus => add_or_subtract(Func::Add, &a, &b),
        BinaryOperator::Minus => add_or_subtract(Func::Subtract, &a, &b),
        BinaryOperator::Multiply if b.ty.is_interval() => scale_interval(&b, &a, false),
        BinaryOperator::Multiply | BinaryOperator::Divide if a.ty.is_interval() => {
            scale_interval(&a, &b, *op == BinaryOperator::Divide)
        }
        _ => None,
    };
    let result = result.ok_or_else(|| {
        SqlError::new(format!("there is no operator {} {op} {}", a.ty, b.ty)).code(ErrorCode::UndefinedFunction)
    })?;
    if result.ty.scale() > MAX_SCALE {
        let message = format!("this needs over {MAX_SCALE} digits after the point, past the limit of 256 bits");
        return Err(SqlError::limit(message).help("round a part of it"));
    }
    Ok(result)
}

/// Binds arithmetic on two numbers, in a type that holds every result.
fn numeric(op: &BinaryOperator, a: &Typed, b: &Typed) -> Option<Typed> {
    if let Type::Integer { bits: a_bits, big: is_a_big } = a.ty
        && let Type::Integer { bits: b_bits, big: is_b_big } = b.ty
    {
        let (func, bits) = match op {
            BinaryOperator::Plus => (Func::Add, a_bits.max(b_bits) + 1),
            BinaryOperator::Minus => (Func::Subtract, a_bits.max(b_bits) + 1),
            BinaryOperator::Multiply => (Func::Multiply, a_bits + b_bits),
            BinaryOperator::Modulo => (Func::Remainder, a_bits.min(b_bits)),
            BinaryOperator::Divide => (Func::Divide { scale: 0, how: Quotient::Truncated }, a_bits + 1),
            _ => return None,
        };
        let ty = Type::Integer { bits: bits.min(4000), big: is_a_big || is_b_big };
        return Some(Typed::new(a.expr.with(func, &b.expr), ty));
    }
    let double = a.ty == Type::Double || b.ty == Type::Double;
    let a_digits = a.ty.whole_digits();
    let b_digits = b.ty.whole_digits();
    let a_scale = a.ty.scale();
    let b_scale = b.ty.scale();
    let (func, digits, scale) = match op {
        BinaryOperator::Plus => (Func::Add, a_digits.max(b_digits) + 1, a_scale.max(b_scale)),
        BinaryOperator::Minus => (Func::Subtract, a_digits.max(b_digits) + 1, a_scale.max(b_scale)),
        BinaryOperator::Multiply => (Func::Multiply, a_digits + b_digits, a_scale + b_scale),
        BinaryOperator::Modulo => (Func::Remainder, a_digits.min(b_digits), a_scale.max(b_scale)),
        BinaryOperator::Divide => {
            let scale = if double { DOUBLE_SCALE } else { a_scale + QUOTIENT_DIGITS };
            (Func::Divide { scale, how: Quotient::Rounded }, a_digits + b_scale, scale)
        }
        _ => return None,
    };
    let expr = a.expr.with(func, &b.expr);
    Some(if !double {
        Typed::new(expr, Type::decimal(digits, scale))
    } else if *op == BinaryOperator::Divide {
        Typed::new(in_double_range(expr), Type::Double)
    } else {
        Typed::double(expr)
    })
}

/// Binds `&`, `|`, `#`, and shifts by a constant.
pub fn bitwise(op: &BinaryOperator, a: Typed, b: Typed) -> Result<Typed, SqlError> {
    let place = format!("the operator {op}");
    let a = a.expect(Type::INTEGER, &place)?;
    let b = b.expect(Type::INTEGER, &place)?;
    let func = match op {
        BinaryOperator::BitwiseAnd => Func::BitAnd,
        BinaryOperator::BitwiseOr => Func::BitOr,
        BinaryOperator::PGBitwiseXor => Func::BitXor,
        _ => {
            let places @ 0..64 = b.whole_constant(&place)? else {
                return Err(SqlError::new(format!("{place} shifts by 0 to 63 places")));
            };
            let factor = Typed::integer(BigInt::from(1) << places);
            return match op {
                BinaryOperator::PGBitwiseShiftLeft => arithmetic(&BinaryOperator::Multiply, a, factor),
                _ => Ok(Typed::new(a.expr.with(Func::FloorDivide, &factor.expr), a.ty)),
            };
        }
    };
    let (both, ty) = unify(vec![a, b], &place)?;
    Ok(Typed::new(Expr::call(func, both), ty))
}

pub fn negate(value: Typed) -> Result<Typed, SqlError> {
    if value.ty.is_interval() {
        return arithmetic(&BinaryOperator::Multiply, value, Typed::integer(-1));
    }
    let value = value.expect(Type::Double, "a minus sign")?;
    let expr = Expr::integer(0).with(Func::Subtract, &value.expr);
    Ok(Typed::new(expr, if value.expr.is_constant() { value.ty } else { with_negatives(value.ty) }))
}

/// Returns a type that also holds the negation of each value.
pub fn with_negatives(ty: Type) -> Type {
    match ty {
        Type::Integer { bits, big } => Type::Integer { bits: bits + 1, big },
        _ => ty,
    }
}
