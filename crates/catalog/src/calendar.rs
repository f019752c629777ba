//! Reading and writing dates, which count days since 1970-01-01, and timestamps, which count microseconds.

use std::fmt;

use chrono::{Datelike, NaiveDate};

pub const MICROS_PER_DAY: i64 = 86_400_000_000;
/// The first day is 0001-01-01.
pub(crate) const FIRST_DAY: i32 = -719_162;
/// The last day is 9999-12-31.
pub(crate) const LAST_DAY: i32 = 2_932_896;

/// Returns the days since 1970-01-01, if there is such a day in the years 1 to 9999.
pub fn date_from_parts(year: u32, month: u32, day: u32) -> Option<i32> {
    if !(1..=9999).contains(&year) {
        return None;
    }
    Some(NaiveDate::from_ymd_opt(year as i32, month, day)?.num_days_from_ce() + FIRST_DAY - 1)
}

/// Returns the day of its month, from 1, for a date in days since 1970-01-01.
pub fn day_of_month(days: i32) -> Option<u32> {
    Some(NaiveDate::from_num_days_from_ce_opt(days.checked_sub(FIRST_DAY - 1)?)?.day())
}

/// Reads `2024-02-29`.
pub fn parse_date(text: &str) -> Option<i32> {
    let mut parts = text.trim().split('-');
    let year = parts.next()?;
    let month = parts.next()?;
    let day = parts.next()?;
    if year.len() != 4 || parts.next().is_some() {
        return None;
    }
    date_from_parts(digits(year, 4)?, digits(month, 2)?, digits(day, 2)?)
}

/// Reads `2024-02-29`, `2024-02-29 13:00` or `2024-02-29T13:00:00.25`. Nothing is rounded.
pub fn parse_timestamp(text: &str) -> Option<i64> {
    let text = text.trim();
    let (date, micros) = match text.split_once([' ', 'T']) {
        Some((date, time)) => (date, time_of_day(time.trim_start())?),
        None => (text, 0),
    };
    Some(i64::from(parse_date(date)?) * MICROS_PER_DAY + micros)
}

fn time_of_day(text: &str) -> Option<i64> {
    let mut parts = text.splitn(3, ':');
    let hour = digits(parts.next()?, 2)?;
    let minute = digits(parts.next()?, 2)?;
    let seconds = parts.next().unwrap_or("0");
    let (second, fraction) = seconds.split_once('.').unwrap_or((seconds, ""));
    let second = digits(second, 2)?;
    let fraction = fraction.trim_end_matches('0');
    let micros = if fraction.is_empty() { 0 } else { digits(fraction, 6)? * 10u32.pow(6 - fraction.len() as u32) };
    if hour >= 24 || minute >= 60 || second >= 60 {
        return None;
    }
    Some(i64::from(hour * 3600 + minute * 60 + second) * 1_000_000 + i64::from(micros))
}

/// Reads a number of at most so many digits, with no sign.
fn digits(text: &str, at_most: usize) -> Option<u32> {
    if text.len() > at_most || !text.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    text.parse().ok()
}

pub(crate) fn write_date(out: &mut fmt::Formatter<'_>, days: i32) -> fmt::Result {
    match days.checked_sub(FIRST_DAY - 1).and_then(NaiveDate::from_num_days_from_ce_opt) {
        Some(date) => write!(out, "{:04}-{:02}-{:02}", date.year(), date.month(), date.day()),
        None => write!(out, "1970-01-01 {days:+} days"),
    }
}

pub(crate) fn write_timestamp(out: &mut fmt::Formatter<'_>, micros: i64) -> fmt::Result {
    write_date(out, micros.div_euclid(MICROS_PER_DAY) as i32)?;
    let time = micros.rem_euclid(MICROS_PER_DAY);
    let seconds = time / 1_000_000;
    let fraction = time % 1_000_000;
    write!(out, " {:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)?;
    if fraction != 0 {
        out.write_str(format!(".{fraction:06}").trim_end_matches('0'))?;
    }
    Ok(())
}
