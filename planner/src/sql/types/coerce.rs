//! Implicit conversions: literals take the type that their context asks for, and mixed values get a common type.

use num_bigint::BigInt;
use orq_catalog::{DOUBLE_SCALE, Decimal, SqlError};

use super::expr_type::Type;
use super::interval::parse_interval;
use super::typed::{Typed, UnboundParameter, not_a};
use super::zone::parse_moment;
use crate::logical::{Constant, Expr, Func};

impl Typed {
    /// Returns the value of a constant that `place` needs to be whole, cut off at the ends of an `i64`.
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
        if let Some(unbound) = &self.unbound {
            return unbound.fill(like);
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
                let number = Typed::number(text)?;
                if !number.ty.is_integer() {
                    return Err(not_a(text, "whole number"));
                }
                number
            }
            Type::Decimal { .. } | Type::Double => Typed::number(text)?,
            Type::Date | Type::Timestamp => parse_moment(text, like)?,
            Type::Interval { .. } => parse_interval(text, None)?,
        })
    }

    /// Returns the value with a type of its own.
    pub fn resolved(self) -> Result<Typed, SqlError> {
        self.resolve(Type::Unknown)
    }

    /// Returns the value as a type that holds all of its own type's values.
    fn widen(self, to: Type) -> Expr {
        match (self.ty, to) {
            (Type::Date, Type::Timestamp) => self.expr.apply(Func::Midnight),
            (Type::INTERVAL, Type::Interval { months: true }) => Expr::integer(0).with(Func::Interval, &self.expr),
            (from, Type::Double) if from.scale() > DOUBLE_SCALE => Typed::double(self.expr).expr,
            _ => self.expr,
        }
    }

    /// Returns the value, or an error if it is not of the kind of `example`. `place` names what needs that.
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

/// Returns the values in one type that holds them all. `place` names what brings them together.
pub fn unify(values: Vec<Typed>, place: &str) -> Result<(Vec<Expr>, Type), SqlError> {
    let known = common_type(&values, place)?;
    if values.iter().all(|value| value.expr == Expr::NULL) {
        return Ok((vec![Expr::NULL; values.len()], known));
    }
    let values: Vec<Typed> = values.into_iter().map(|value| value.resolve(known)).collect::<Result<_, _>>()?;
    let ty = common_type(&values, place)?;
    Ok((values.into_iter().map(|value| value.widen(ty)).collect(), ty))
}

impl UnboundParameter {
    /// Returns some value of the type, and records that type if the parameter has none yet.
    pub fn fill(&self, like: Type) -> Result<Typed, SqlError> {
        let ty = if like == Type::Unknown { Type::Text { bytes: self.text.len() as u32 } } else { like };
        self.ty.set(self.ty.get().or(Some(ty)));
        Ok(match ty {
            Type::Text { .. } => Typed::new(Expr::text(self.text), ty),
            Type::Boolean => Typed::boolean(Expr::TRUE),
            Type::Interval { .. } => parse_interval("1 day", None)?,
            _ => Typed::new(Expr::integer(1), ty),
        })
    }

    pub fn value(&self) -> Result<Typed, SqlError> {
        match self.ty.get() {
            // Text is a quoted literal, which each place reads anew.
            None | Some(Type::Text { .. }) => {
                Ok(Typed { unbound: Some(self.clone()), ..Typed::new(Expr::text(self.text), Type::Unknown) })
            }
            Some(ty) => self.fill(ty),
        }
    }
}

fn common_type(values: &[Typed], place: &str) -> Result<Type, SqlError> {
    let mut ty = Type::Unknown;
    for value in values {
        let Some(common) = ty.common(value.ty) else {
            return Err(SqlError::new(format!("{place} cannot mix {ty} and {}", value.ty)).help("add a CAST"));
        };
        ty = common;
    }
    Ok(ty)
}
