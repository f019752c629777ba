//! Values as text: casts, and `to_char`.

use orq_catalog::{MICROS_PER_DAY, SqlError};
use orq_error::excerpt;

use super::calendar::{extract, truncated};
use super::interval::months_and_micros;
use super::text::{concatenate, constant, join_texts};
use super::types::{Type, Typed};
use crate::logical::{Expr, Func, Rounding, TextFunc};

const MONTHS: &str = "January February March April May June July August September October November December";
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
    ("MONTH", "month", Spelling::Name(MONTHS, 9)),
    ("MON", "month", Spelling::Name(MONTHS, 3)),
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

fn digits(whole: &Expr) -> Expr {
    whole.apply(Func::Text(TextFunc::FromNumber { scale: 0 }))
}

/// The last `count` digits of a whole number that is not negative, with zeros before them.
fn padded_digits(whole: &Expr, count: u32) -> Expr {
    let bound = Expr::integer(10_i64.pow(count));
    let led = digits(&whole.with(Func::FloorRest, &bound).with(Func::Add, &bound));
    Expr::call(Func::Text(TextFunc::Substring), [led, Expr::integer(2), Expr::integer(count)])
}

/// `1 year 2 mons 3 days 04:05:06.5`, without the parts that are zero.
fn spelled_interval(value: &Typed) -> Result<Typed, SqlError> {
    let (months, micros) = months_and_micros(value);
    let (years, months) = truncated(&months, 12);
    let (days, time) = truncated(&micros, MICROS_PER_DAY);
    let is = |number: &Expr, whole: i32| number.with(Func::Equal, &Expr::integer(whole));
    let joined = |a: &Expr, b: &Expr| a.with(Func::Text(TextFunc::Concat), b);
    let counted = |(count, unit): (&Expr, &str)| {
        let unit = Expr::when(is(count, 1), Expr::text(format!(" {unit}")), Expr::text(format!(" {unit}s")));
        Expr::when(is(count, 0), Expr::NULL, joined(&digits(count), &unit))
    };
    let first_day = time.apply(Func::Abs).apply(Func::Text(TextFunc::FromTimestamp));
    let clock = Expr::call(Func::Text(TextFunc::Substring), [first_day, Expr::integer(12), Expr::integer(15)]);
    let sign = Expr::when(time.with(Func::Less, &Expr::integer(0)), Expr::text("-"), Expr::text(""));
    let is_needless = Expr::all([is(&time, 0), Expr::all([&years, &months, &days].map(|it| is(it, 0))).negated()]);
    let mut parts = Vec::from([(&years, "year"), (&months, "mon"), (&days, "day")].map(counted));
    parts.push(Expr::when(is_needless, Expr::NULL, joined(&sign, &clock)));
    let parts = Vec::from_iter(parts.into_iter().map(|part| Typed::new(part, Type::Text { bytes: 24 })));
    let text = join_texts(constant(" "), &parts)?;
    Ok(Typed::new(Expr::when(value.expr.is_present(), text.expr, Expr::NULL), text.ty))
}

/// `to_char` of a date or timestamp.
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

/// The field that the start of `format` asks for, and the length of its pattern. `FM` before one drops its padding.
fn pattern(moment: &Typed, format: &str) -> Result<(Typed, usize), SqlError> {
    let starts = |text: &str, start: &str| text.get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start));
    let (unpadded, rest) = if starts(format, "FM") { (true, &format[2..]) } else { (false, format) };
    let known = PATTERNS.iter().find(|(pattern, ..)| starts(rest, pattern)).filter(|(_, field, _)| !field.is_empty());
    let Some(&(pattern, field, spelling)) = known else {
        return Err(super::unsupported(format!("in to_char, the pattern at '{}'", excerpt(format)))
            .help("the patterns are YYYY YY IYYY IW ID Q Month Mon MM Day Dy DDD DD HH24 MI SS; quote other letters"));
    };
    let number = extract(field, moment.clone())?.expr.apply(Func::Round { digits: 0, how: Rounding::Floor });
    let (text, bytes) = match spelling {
        Spelling::Digits(count) if unpadded => {
            (digits(&number.with(Func::FloorRest, &Expr::integer(10_i64.pow(count)))), count)
        }
        Spelling::Digits(count) => (padded_digits(&number, count), count),
        Spelling::Name(names, letters) => {
            let branch = |(place, name): (i32, &str)| {
                let name = format!("{name:width$.letters$}", width = if unpadded { 0 } else { letters });
                let name = match [0, 1].map(|at| rest.as_bytes()[at].is_ascii_uppercase()) {
                    [true, true] => name.to_uppercase(),
                    [true, false] => name,
                    [false, _] => name.to_lowercase(),
                };
                [number.with(Func::Equal, &Expr::integer(place)), Expr::text(name)]
            };
            (Expr::call(Func::Case, Vec::from_iter((1..).zip(names.split(' ')).flat_map(branch))), letters as u32)
        }
    };
    Ok((Typed::new(text, Type::Text { bytes }), format.len() - rest.len() + pattern.len()))
}
