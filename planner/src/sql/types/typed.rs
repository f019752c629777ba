//! A bound expression with its type.

use std::cell::Cell;
use std::rc::Rc;

use num_bigint::BigInt;
use orq_catalog::{Decimal, MICROS_PER_DAY, SqlError};
use orq_error::{ErrorCode, excerpt};

use super::expr_type::Type;
use crate::logical::{Constant, Expr, Func};

/// An expression of the logical plan, with the SQL type that only the binder knows.
#[derive(Clone, Debug)]
pub struct Typed {
    pub expr: Expr,
    pub ty: Type,
    /// This is set on a parameter that has no type yet.
    pub unbound: Option<UnboundParameter>,
}

impl Typed {
    pub fn new(expr: impl Into<Expr>, ty: Type) -> Typed {
        Typed { expr: expr.into(), ty, unbound: None }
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
}

pub fn not_a(text: &str, kind: &str) -> SqlError {
    SqlError::new(format!("'{}' is not a {kind}", excerpt(text))).code(ErrorCode::InvalidText)
}

/// A parameter without a value. Its clones share the type that the first place to ask for one gives it.
#[derive(Clone, Debug)]
pub struct UnboundParameter {
    pub ty: Rc<Cell<Option<Type>>>,
    /// This stands in for a value of text.
    pub text: &'static str,
}
