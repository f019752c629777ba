//! Conversions to text, and the functions of text that are written in simpler ones.

use orq_catalog::{MICROS_PER_DAY, SqlError};

use super::calendar::truncated;
use super::date_arithmetic::months_and_micros;
use crate::limits::MAX_COMPUTED_TEXT;
use crate::logical::{Expr, Func, TextFunc};
use crate::sql::types::{Type, Typed};

pub fn constant(text: &str) -> Typed {
    Typed::new(Expr::text(text), Type::Text { bytes: text.len() as u32 })
}

pub fn concatenate(a: Typed, b: Typed) -> Result<Typed, SqlError> {
    let a = to_text(a)?;
    let b = to_text(b)?;
    let ty = Type::Text { bytes: a.ty.bytes().saturating_add(b.ty.bytes()) };
    Ok(Typed::new(a.expr.with(Func::Text(TextFunc::Concat), &b.expr), ty))
}

fn left(text: &Typed, count: Expr) -> Typed {
    Typed::new(text.expr.with(Func::Text(TextFunc::Left), &count), text.ty)
}

fn length(text: &Typed) -> Expr {
    text.expr.apply(Func::Text(TextFunc::Length))
}

/// Returns the texts that are not NULL, with `separator` between them.
pub fn join_texts(separator: Typed, parts: &[Typed]) -> Result<Typed, SqlError> {
    let mut joined = constant("");
    let mut any = Expr::FALSE;
    for part in parts {
        let text = to_text(part.clone())?;
        // As in PostgreSQL, a boolean is joined as `t` or `f`.
        let part = if part.ty == Type::Boolean { left(&text, Expr::integer(1)) } else { text };
        let present = part.expr.is_present();
        let gap = Expr::when(Expr::all([any.clone(), present.clone()]), separator.expr.clone(), Expr::text(""));
        joined = concatenate(joined, Typed::new(gap, separator.ty))?;
        joined = concatenate(joined, Typed::new(part.expr.with(Func::Coalesce, &Expr::text("")), part.ty))?;
        any = Expr::any([any, present]);
    }
    Ok(Typed::new(Expr::when(separator.expr.is_present(), joined.expr, Expr::NULL), joined.ty))
}

fn bounded_count(count: i64, bytes_each: usize) -> Result<usize, SqlError> {
    let count = usize::try_from(count).unwrap_or(0);
    if count.saturating_mul(bytes_each.max(1)) > MAX_COMPUTED_TEXT {
        return Err(SqlError::limit(format!("this text could be over the limit of {MAX_COMPUTED_TEXT} bytes")));
    }
    Ok(count)
}

/// Binds `lpad` and `rpad`.
pub fn pad(text: Typed, characters: i64, fill: &str, before: bool) -> Result<Typed, SqlError> {
    let characters = bounded_count(characters, 1)?;
    let missing =
        Expr::integer(characters).with(Func::Subtract, &length(&text)).with(Func::Greatest, &Expr::integer(0));
    let filling = left(&constant(&String::from_iter(fill.chars().cycle().take(characters))), missing);
    let kept = left(&text, Expr::integer(characters));
    if before { concatenate(filling, kept) } else { concatenate(kept, filling) }
}

pub fn repeat(text: Typed, times: i64) -> Result<Typed, SqlError> {
    match (bounded_count(times, text.ty.bytes() as usize)?, text.as_text_constant()) {
        (times, Some(piece)) => Ok(constant(&piece.repeat(times))),
        (0, _) => Ok(left(&text, Expr::integer(0))),
        (1, _) => Ok(text),
        _ => concatenate(repeat(text.clone(), times / 2)?, repeat(text, times - times / 2)?),
    }
}

/// Returns the text with `count` characters from place `from` replaced, or as many as the replacement has.
pub fn overlay(text: Typed, replacement: Typed, from: &Expr, count: Option<Expr>) -> Result<Typed, SqlError> {
    let after = from.with(Func::Add, &count.unwrap_or_else(|| length(&replacement)));
    let part = |args: &[Expr]| {
        let args = [std::slice::from_ref(&text.expr), args].concat();
        Typed::new(Expr::call(Func::Text(TextFunc::Substring), args), text.ty)
    };
    let head = part(&[Expr::integer(1), from.with(Func::Subtract, &Expr::integer(1))]);
    concatenate(concatenate(head, replacement)?, part(&[after]))
}

pub fn to_text(value: Typed) -> Result<Typed, SqlError> {
    let value = value.resolved()?;
    let converted = |func: TextFunc| value.expr.apply(Func::Text(func));
    let number = converted(TextFunc::FromNumber { scale: value.ty.scale() });
    let number_bytes = value.ty.whole_digits() + value.ty.scale() + 3;
    let (expr, bytes) = match value.ty {
        Type::Text { .. } | Type::Unknown => return Ok(value),
        Type::Boolean => {
            let otherwise = Expr::when(value.expr.negated(), Expr::text("false"), Expr::NULL);
            (Expr::when(value.expr.clone(), Expr::text("true"), otherwise), 5)
        }
        Type::Integer { .. } | Type::Decimal { .. } => (number, number_bytes),
        Type::Double => {
            let trim = Func::Text(TextFunc::Trim { leading: false, trailing: true });
            (number.with(trim, &Expr::text("0")).with(trim, &Expr::text(".")), number_bytes)
        }
        Type::Date => (converted(TextFunc::FromDate), 10),
        Type::Timestamp => (converted(TextFunc::FromTimestamp), 26),
        Type::Interval { .. } => return spelled_interval(&value),
    };
    Ok(Typed::new(expr, Type::Text { bytes }))
}

pub fn digits(whole: &Expr) -> Expr {
    whole.apply(Func::Text(TextFunc::FromNumber { scale: 0 }))
}

/// Writes an interval as `1 year 2 mons 3 days 04:05:06.5`, without the parts that are zero.
fn spelled_interval(value: &Typed) -> Result<Typed, SqlError> {
    let (months, micros) = months_and_micros(value);
    let (years, months) = truncated(&months, 12);
    let (days, time) = truncated(&micros, MICROS_PER_DAY);
    let is = |number: &Expr, whole: i32| number.with(Func::Equal, &Expr::integer(whole));
    let joined = |a: &Expr, b: &Expr| a.with(Func::Text(TextFunc::Concat), b);
    let counted = |count: &Expr, unit: &str| {
        let unit = Expr::when(is(count, 1), Expr::text(format!(" {unit}")), Expr::text(format!(" {unit}s")));
        Expr::when(is(count, 0), Expr::NULL, joined(&digits(count), &unit))
    };
    let first_day = time.apply(Func::Abs).apply(Func::Text(TextFunc::FromTimestamp));
    let clock = Expr::call(Func::Text(TextFunc::Substring), [first_day, Expr::integer(12), Expr::integer(15)]);
    let sign = Expr::when(time.with(Func::Less, &Expr::integer(0)), Expr::text("-"), Expr::text(""));
    let is_needless =
        Expr::all([is(&time, 0), Expr::all([&years, &months, &days].map(|count| is(count, 0))).negated()]);
    let mut parts = vec![counted(&years, "year"), counted(&months, "mon"), counted(&days, "day")];
    parts.push(Expr::when(is_needless, Expr::NULL, joined(&sign, &clock)));
    let parts = Vec::from_iter(parts.into_iter().map(|part| Typed::new(part, Type::Text { bytes: 24 })));
    let text = join_texts(constant(" "), &parts)?;
    Ok(Typed::new(Expr::when(value.expr.is_present(), text.expr, Expr::NULL), text.ty))
}
