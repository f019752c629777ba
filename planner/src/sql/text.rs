//! Functions of text that are written in simpler ones.

use orq_catalog::SqlError;

use super::format::to_text;
use super::types::{Type, Typed};
use crate::limits::MAX_COMPUTED_TEXT;
use crate::logical::{Expr, Func, TextFunc};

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

/// The texts that are not NULL, with `separator` between them.
pub fn join_texts(separator: Typed, parts: &[Typed]) -> Result<Typed, SqlError> {
    let mut joined = constant("");
    let mut any = Expr::FALSE;
    for part in parts {
        let mut text = to_text(part.clone())?;
        if part.ty == Type::Boolean {
            text = left(&text, Expr::integer(1));
        }
        let part = text;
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

/// `lpad` and `rpad`.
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

/// The text with `count` characters from place `from` replaced, or as many as the replacement has.
pub fn overlay(text: Typed, replacement: Typed, from: &Expr, count: Option<Expr>) -> Result<Typed, SqlError> {
    let after = from.with(Func::Add, &count.unwrap_or_else(|| length(&replacement)));
    let part = |args: &[Expr]| {
        Typed::new(
            Expr::call(Func::Text(TextFunc::Substring), [std::slice::from_ref(&text.expr), args].concat()),
            text.ty,
        )
    };
    let head = part(&[Expr::integer(1), from.with(Func::Subtract, &Expr::integer(1))]);
    concatenate(concatenate(head, replacement)?, part(&[after]))
}
