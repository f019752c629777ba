//! `CAST` and `TRY_CAST`.

use orq_catalog::{DOUBLE_SCALE, MAX_TEXT_BYTES, SqlError, SqlType};
use orq_error::ErrorCode;
use sqlparser::ast::{DataType, ExactNumberInfo, TimezoneInfo};

use super::calendar;
use super::date_arithmetic::day_and_time;
use super::text::to_text;
use crate::logical::{Expr, FallibleStep, Func, Rounding, TextFunc};
use crate::sql::types::{Type, Typed, null_past_range, parse_zoned, within_double, within_type};

/// What becomes of a value that does not fit.
#[derive(Clone, Copy, PartialEq)]
pub enum OnMisfit {
    /// The query fails, as with `CAST`.
    Fails,
    /// The value becomes NULL, as with `TRY_CAST`.
    IsNull,
}

/// Casts to a type as SQL writes it.
pub fn cast_to(mut value: Typed, to: &DataType, misfit: OnMisfit) -> Result<Typed, SqlError> {
    if misfit == OnMisfit::IsNull {
        value.expr = null_past_range(&value.expr);
    }
    match to {
        DataType::Interval { .. } => read_literal(value, Type::INTERVAL, misfit)?.expect(Type::INTERVAL, "this CAST"),
        DataType::Timestamp(None | Some(6), TimezoneInfo::WithTimeZone | TimezoneInfo::Tz) => {
            match value.as_text_constant().filter(|_| value.unbound.is_none()).map(parse_zoned) {
                Some(Err(_)) if misfit == OnMisfit::IsNull => Ok(Typed::new(Expr::NULL, Type::Timestamp)),
                Some(moment) => moment,
                None => cast(value, SqlType::Timestamp, misfit),
            }
        }
        DataType::Text | DataType::Varchar(None) | DataType::CharacterVarying(None) => to_text(value),
        DataType::Numeric(ExactNumberInfo::None)
        | DataType::Decimal(ExactNumberInfo::None)
        | DataType::Dec(ExactNumberInfo::None) => {
            let value = read_literal(value, Type::Double, misfit)?;
            let number = if value.ty.is_number() { value } else { cast(value, SqlType::Double, misfit)? };
            Ok(Typed::new(number.expr, Type::decimal(number.ty.whole_digits(), number.ty.scale())))
        }
        DataType::Char(_) | DataType::Character(_) => {
            // Spaces at the end of such a text mean nothing.
            let text = cast(value, SqlType::from_ast(to, MAX_TEXT_BYTES)?, misfit)?;
            let trim = Func::Text(TextFunc::Trim { leading: false, trailing: true });
            Ok(match text.as_text_constant() {
                Some(constant) => Typed::new(Expr::text(constant.trim_end_matches(' ')), text.ty),
                None => Typed::new(text.expr.with(trim, &Expr::text(" ")), text.ty),
            })
        }
        _ => cast(value, SqlType::from_ast(to, MAX_TEXT_BYTES)?, misfit),
    }
}

/// Reads constant text as a value like `target`.
fn read_literal(value: Typed, target: Type, misfit: OnMisfit) -> Result<Typed, SqlError> {
    let value = if value.as_text_constant().is_some() { Typed { ty: Type::Unknown, ..value } } else { value };
    match value.resolve(target) {
        Err(error) if misfit == OnMisfit::IsNull && error.code == ErrorCode::InvalidText => {
            Ok(Typed::new(Expr::NULL, target))
        }
        read => read,
    }
}

/// Casts to a type of the catalog.
pub fn cast(value: Typed, to: SqlType, misfit: OnMisfit) -> Result<Typed, SqlError> {
    let target = Type::from(to);
    let value = read_literal(value, target, misfit)?;
    let test = |step: FallibleStep| if misfit == OnMisfit::Fails { Func::Fit(step) } else { Func::Within };
    let expr = match (value.ty, target) {
        (_, Type::Text { bytes: characters }) => return Ok(shortened(to_text(value)?, characters)),
        (Type::Text { .. }, _) => match misfit {
            OnMisfit::Fails => from_text(&value.expr, to).with(Func::Checked(FallibleStep::Cast(to)), &value.expr),
            OnMisfit::IsNull => from_text(&value.expr, to),
        },
        (from, Type::Double) if from.is_number() => {
            within_double(test(FallibleStep::Cast(to)), rounded(&value.expr, DOUBLE_SCALE))
        }
        (Type::Double, Type::Integer { .. }) => {
            let whole = value.expr.apply(Func::Round { digits: 0, how: Rounding::NearestEven });
            within_type(test(FallibleStep::Cast(to)), whole, to)
        }
        (from, _) if from.is_number() && target.is_number() => {
            within_type(test(FallibleStep::Cast(to)), rounded(&value.expr, to.scale()), to)
        }
        (Type::Boolean, Type::Integer { .. }) => Expr::when(
            value.expr.is_present(),
            Expr::when(value.expr.clone(), Expr::integer(1), Expr::integer(0)),
            Expr::NULL,
        ),
        (Type::Integer { .. }, Type::Boolean) => value.expr.with(Func::Equal, &Expr::integer(0)).negated(),
        (Type::Timestamp, Type::Date) => day_and_time(&value).0,
        (Type::Date, Type::Timestamp) => value.expr.apply(Func::Midnight),
        (from, _) if from == target => value.expr,
        (from, _) => return Err(SqlError::new(format!("cannot cast {from} to {to}")).code(ErrorCode::CannotCast)),
    };
    Ok(Typed::new(expr, target))
}

fn rounded(number: &Expr, scale: u32) -> Expr {
    number.apply(Func::Round { digits: scale as i32, how: Rounding::Nearest })
}

/// Returns the number as a column of the type would hold it, or NULL if none can.
pub fn fitted(number: &Expr, to: SqlType) -> Expr {
    within_type(Func::Within, rounded(number, to.scale()), to)
}

fn shortened(text: Typed, characters: u32) -> Typed {
    match text.ty {
        Type::Text { bytes } if bytes > characters => Typed::new(
            text.expr.with(Func::Text(TextFunc::Left), &Expr::integer(characters)),
            Type::Text { bytes: bytes.min(characters.saturating_mul(4)) },
        ),
        _ => text,
    }
}

/// Returns the value that a text spells, or NULL if it spells none of the type.
fn from_text(text: &Expr, to: SqlType) -> Expr {
    let target = Type::from(to);
    match target {
        Type::Date => calendar::from_text(text).0,
        Type::Timestamp => {
            let (days, time) = calendar::from_text(text);
            within_type(Func::Within, days.apply(Func::Midnight).with(Func::Add, &time), to)
        }
        Type::Boolean => {
            let trim = Func::Text(TextFunc::Trim { leading: true, trailing: true });
            let word = text.apply(Func::Text(TextFunc::Lower)).with(trim, &Expr::text(" "));
            let among = |words: [&str; 6]| Expr::any(words.map(|text| word.with(Func::Equal, &Expr::text(text))));
            let otherwise = Expr::when(among(["f", "false", "n", "no", "off", "0"]), Expr::FALSE, Expr::NULL);
            Expr::when(among(["t", "true", "y", "yes", "on", "1"]), Expr::TRUE, otherwise)
        }
        _ => {
            let scale = target.scale();
            let read = TextFunc::ToNumber { scale, digits: target.whole_digits() + scale, point: !target.is_integer() };
            let number = text.apply(Func::Text(read));
            if target == Type::Double { within_double(Func::Within, number) } else { fitted(&number, to) }
        }
    }
}
