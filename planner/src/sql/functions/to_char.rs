//! `to_char` of dates and timestamps.

use orq_catalog::SqlError;
use orq_circuit::calendar::MONTH_NAMES;
use orq_error::excerpt;

use super::calendar::extract;
use super::text::{concatenate, constant, digits};
use crate::logical::{Expr, Func, Rounding, TextFunc};
use crate::sql::syntax::unsupported;
use crate::sql::types::{Type, Typed};

const DAYS: &str = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday";

#[derive(Clone, Copy)]
enum Spelling {
    Digits(u32),
    /// One of these names, counted from one, cut or padded to this many letters.
    Name(&'static str, usize),
}

/// Each pattern of `to_char` with its field. One that begins another comes after it.
const PATTERNS: [(&str, &str, Spelling); 17] = [
    ("YYYY", "year", Spelling::Digits(4)),
    ("YY", "year", Spelling::Digits(2)),
    ("IYYY", "isoyear", Spelling::Digits(4)),
    ("IW", "week", Spelling::Digits(2)),
    ("ID", "isodow", Spelling::Digits(1)),
    ("Q", "quarter", Spelling::Digits(1)),
    ("MONTH", "month", Spelling::Name(MONTH_NAMES, 9)),
    ("MON", "month", Spelling::Name(MONTH_NAMES, 3)),
    ("MM", "month", Spelling::Digits(2)),
    ("DAY", "isodow", Spelling::Name(DAYS, 9)),
    ("DY", "isodow", Spelling::Name(DAYS, 3)),
    ("DDD", "doy", Spelling::Digits(3)),
    ("DD", "day", Spelling::Digits(2)),
    ("HH24", "hour", Spelling::Digits(2)),
    ("MI", "minute", Spelling::Digits(2)),
    // Seconds into the day. It is refused, and must not be read as the next one twice.
    ("SSSS", "", Spelling::Digits(0)),
    ("SS", "second", Spelling::Digits(2)),
];

/// Returns the last `count` digits of a whole number that is not negative, with zeros before them.
fn padded_digits(whole: &Expr, count: u32) -> Expr {
    let bound = Expr::integer(10_i64.pow(count));
    let led = digits(&whole.with(Func::FloorRest, &bound).with(Func::Add, &bound));
    Expr::call(Func::Text(TextFunc::Substring), [led, Expr::integer(2), Expr::integer(count)])
}

/// Writes a date or timestamp in the format.
pub fn to_char(moment: &Typed, format: &str) -> Result<Typed, SqlError> {
    let mut text = constant("");
    let mut rest = format;
    while let Some(first) = rest.chars().next() {
        let (piece, length) = match first {
            '"' => {
                let quoted = rest[1..].split('"').next().unwrap_or_default();
                (constant(quoted), rest.len().min(quoted.len() + 2))
            }
            _ if first.is_ascii_alphabetic() => pattern(moment, rest)?,
            _ => (constant(&rest[..first.len_utf8()]), first.len_utf8()),
        };
        text = concatenate(text, piece)?;
        rest = &rest[length..];
    }
    Ok(Typed::new(Expr::when(moment.expr.is_present(), text.expr, Expr::NULL), text.ty))
}

/// Returns the field that the start of `format` asks for, and the length of its pattern. `FM` before one drops its
/// padding.
fn pattern(moment: &Typed, format: &str) -> Result<(Typed, usize), SqlError> {
    let starts = |text: &str, start: &str| text.get(..start.len()).is_some_and(|head| head.eq_ignore_ascii_case(start));
    let (unpadded, rest) = if starts(format, "FM") { (true, &format[2..]) } else { (false, format) };
    let known = PATTERNS.iter().find(|(pattern, ..)| starts(rest, pattern)).filter(|(_, field, _)| !field.is_empty());
    let Some(&(pattern, field, spelling)) = known else {
        return Err(unsupported(format!("in to_char, the pattern at '{}'", excerpt(format)))
            .help("the patterns are YYYY YY IYYY IW ID Q Month Mon MM Day Dy DDD DD HH24 MI SS; quote other letters"));
    };
    let number = extract(field, moment.clone())?.expr.apply(Func::Round { digits: 0, how: Rounding::Floor });
    let (text, bytes) = match spelling {
        Spelling::Digits(count) if unpadded => {
            (digits(&number.with(Func::FloorRest, &Expr::integer(10_i64.pow(count)))), count)
        }
        Spelling::Digits(count) => (padded_digits(&number, count), count),
        Spelling::Name(names, letters) => {
            let width = if unpadded { 0 } else { letters };
            let mut branches = Vec::new();
            for (ordinal, name) in (1..).zip(names.split(' ')) {
                let name = format!("{name:width$.letters$}");
                // The name takes the case in which the pattern is written.
                let name = match [0, 1].map(|at| rest.as_bytes()[at].is_ascii_uppercase()) {
                    [true, true] => name.to_uppercase(),
                    [true, false] => name,
                    [false, _] => name.to_lowercase(),
                };
                branches.extend([number.with(Func::Equal, &Expr::integer(ordinal)), Expr::text(name)]);
            }
            (Expr::call(Func::Case, branches), letters as u32)
        }
    };
    Ok((Typed::new(text, Type::Text { bytes }), format.len() - rest.len() + pattern.len()))
}
