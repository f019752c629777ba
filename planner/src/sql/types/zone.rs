//! Literals of dates and timestamps, which may name a time zone. Every timestamp is in UTC.

use orq_catalog::{MICROS_PER_DAY, SqlError, SqlType, parse_timestamp};
use orq_error::{ErrorCode, excerpt};

use super::expr_type::Type;
use super::interval::{HOUR, MINUTE};
use super::typed::{Typed, not_a};
use crate::logical::Expr;

/// No zone is this far from UTC.
const MAX_OFFSET_HOURS: i64 = 16;

pub fn is_utc(zone: &str) -> bool {
    ["utc", "z", "gmt", "etc/utc"].contains(&zone.to_ascii_lowercase().as_str())
}

/// Reads a literal as a date or timestamp, whichever `ty` is.
///
/// PostgreSQL would drop an offset here without a word, which is seldom meant. So only UTC's is taken.
pub fn parse_moment(text: &str, ty: Type) -> Result<Typed, SqlError> {
    let (micros, offset) = local_time_and_offset(text)?;
    if offset != 0 {
        let error = SqlError::new(format!("'{}' is not in UTC", excerpt(text))).code(ErrorCode::InvalidText);
        return Err(error.help("write TIMESTAMPTZ before it to have it converted"));
    }
    Ok(match ty {
        Type::Date => Typed::new(Expr::integer(micros.div_euclid(MICROS_PER_DAY)), Type::Date),
        _ => Typed::timestamp(micros),
    })
}

/// Reads a literal of `TIMESTAMP WITH TIME ZONE`, and converts it to UTC.
pub fn parse_zoned(text: &str) -> Result<Typed, SqlError> {
    let (local, offset) = local_time_and_offset(text)?;
    let micros = local - offset;
    let fits = SqlType::Timestamp.unit_range().is_some_and(|(first, last)| (first..=last).contains(&micros.into()));
    if fits { Ok(Typed::timestamp(micros)) } else { Err(not_a(text, "timestamp of the years 1 to 9999")) }
}

/// Both numbers are in microseconds.
fn local_time_and_offset(text: &str) -> Result<(i64, i64), SqlError> {
    if text.trim().eq_ignore_ascii_case("epoch") {
        return Ok((0, 0));
    }
    let with_zone = || {
        let text = text.trim();
        let after_date = text.find([' ', 'T'])? + 1;
        let starts_zone = |character: char| matches!(character, '+' | '-') || character.is_ascii_alphabetic();
        let (local, zone) = text.split_at(after_date + text[after_date..].find(starts_zone)?);
        Some((parse_timestamp(local)?, offset_of(zone)?))
    };
    let read = parse_timestamp(text).map(|micros| (micros, 0)).or_else(with_zone);
    read.ok_or_else(|| not_a(text, "date").help("write 'YYYY-MM-DD' or 'YYYY-MM-DD HH:MM:SS'"))
}

/// Reads `Z`, `UTC`, `+02`, `-0330` or `+05:45`.
fn offset_of(zone: &str) -> Option<i64> {
    if is_utc(zone) {
        return Some(0);
    }
    let digits = zone.strip_prefix(['+', '-'])?;
    let (hours, minutes) = digits.split_once(':').or_else(|| digits.split_at_checked(2)).unwrap_or((digits, ""));
    let number = |text: &str| text.parse::<u8>().ok().map(i64::from).filter(|_| !text.starts_with('+'));
    let hours = number(hours).filter(|&hours| hours < MAX_OFFSET_HOURS)?;
    let minutes = if minutes.is_empty() { 0 } else { number(minutes).filter(|&minutes| minutes < 60)? };
    let offset = hours * HOUR + minutes * MINUTE;
    Some(if zone.starts_with('-') { -offset } else { offset })
}
