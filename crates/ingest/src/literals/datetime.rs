//! Parses dates, with or without a time of day.

use orq_catalog::date_from_parts;

/// A date, in days since 1970-01-01.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Day {
    Certain(i32),
    /// A date that ends in its year has a reading under each order. At least one of the two exists.
    ByOrder {
        day_first: Option<i32>,
        month_first: Option<i32>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct DateTime {
    pub day: Day,
    pub time: Time,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Time {
    /// The time from the day's start, to the nearest microsecond.
    pub micros: i64,
    /// Whether the time was written with digits past the microsecond.
    pub is_rounded: bool,
    /// The microseconds ahead of UTC, if a zone is written.
    pub offset: Option<i64>,
}

/// The rest of a sentence that starts with the value.
type Complaint = &'static str;

const NOT_A_DATE: Complaint = "is not a date; write it as 2024-02-29";
const NO_SUCH_DAY: Complaint = "is not a day of the calendar";
const SHORT_YEAR: Complaint = "leaves its century open; save years with four digits";
const BAD_TIME: Complaint = "has no valid time of day; write it as 2024-02-29 13:00:00";

/// Parses the usual case, `2024-02-29`, into days.
#[inline]
pub(crate) fn iso_date(text: &[u8]) -> Option<i32> {
    let [y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1] = *text else { return None };
    date_from_parts(parse_digits(&[y0, y1, y2, y3])?, parse_digits(&[m0, m1])?, parse_digits(&[d0, d1])?)
}

/// Parses one to nine digits.
#[inline]
fn parse_digits(digits: &[u8]) -> Option<u32> {
    if !(1..=9).contains(&digits.len()) {
        return None;
    }
    let mut sum = 0;
    for digit in digits {
        if !digit.is_ascii_digit() {
            return None;
        }
        sum = sum * 10 + u32::from(digit - b'0');
    }
    Some(sum)
}

pub(crate) fn parse(text: &str) -> Result<DateTime, Complaint> {
    let mut rest = text;
    let mut first = next_token(&mut rest);
    if position_in(&WEEKDAYS, first).is_some() {
        first = next_token(&mut rest);
    }
    let day = match first.len() {
        8 if is_number(first) => year_first(&first[..4], &first[4..6], &first[6..])?,
        5 if is_number(first) => {
            return Err("is not a date, but may be a spreadsheet's day number; format it as a date");
        }
        _ => parse_day(first, next_token(&mut rest), next_token(&mut rest))?,
    };
    let time = rest.trim_start_matches([' ', ',', 'T']);
    Ok(DateTime { day, time: if time.is_empty() { Time::default() } else { parse_time_of_day(time)? } })
}

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// Finds a word among the names. Its first three letters or more stand for a whole name.
fn position_in(names: &[&str], word: &str) -> Option<usize> {
    let starts = |name: &&str| name.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
    if word.len() < 3 || is_number(word) { None } else { names.iter().position(starts) }
}

fn is_number(token: &str) -> bool {
    token.starts_with(|c: char| c.is_ascii_digit())
}

/// Takes the next run of digits or of letters off `rest`.
fn next_token<'a>(rest: &mut &'a str) -> &'a str {
    let text = rest.trim_start_matches([' ', '-', '/', '.', ',', '\u{a0}']);
    let numeric = is_number(text);
    let same_kind = |byte: &u8| if numeric { byte.is_ascii_digit() } else { byte.is_ascii_alphabetic() };
    let (token, after) = text.split_at(text.bytes().take_while(same_kind).count());
    *rest = ["st", "nd", "rd", "th"].iter().find_map(|ordinal| after.strip_prefix(ordinal)).unwrap_or(after);
    token
}

fn parse_day(first: &str, second: &str, third: &str) -> Result<Day, Complaint> {
    if first.len() == 4 && is_number(first) {
        return year_first(first, second, third);
    }
    if !is_number(third) || month(first).is_none() || month(second).is_none() {
        return Err(NOT_A_DATE);
    }
    match (third.len(), is_number(first), is_number(second)) {
        (4, true, true) => match (days(third, second, first), days(third, first, second)) {
            (None, None) => Err(NO_SUCH_DAY),
            (day_first, month_first) => Ok(Day::ByOrder { day_first, month_first }),
        },
        (4, true, false) => year_first(third, second, first),
        (4, false, true) => year_first(third, first, second),
        (2, ..) => Err(SHORT_YEAR),
        _ => Err(NOT_A_DATE),
    }
}

fn year_first(year: &str, month_token: &str, day: &str) -> Result<Day, Complaint> {
    if month(month_token).is_none() || !is_number(day) || day.len() > 2 {
        return Err(NOT_A_DATE);
    }
    days(year, month_token, day).map(Day::Certain).ok_or(NO_SUCH_DAY)
}

/// Parses a month's name, or any number of up to two digits.
fn month(token: &str) -> Option<u32> {
    match position_in(&MONTHS, token) {
        Some(index) => Some(index as u32 + 1),
        None if token.len() <= 2 => parse_digits(token.as_bytes()),
        None => None,
    }
}

fn days(year: &str, month_token: &str, day: &str) -> Option<i32> {
    date_from_parts(parse_digits(year.as_bytes())?, month(month_token)?, parse_digits(day.as_bytes())?)
}

fn parse_time_of_day(text: &str) -> Result<Time, Complaint> {
    let clock_end = text.find(|c: char| !c.is_ascii_digit() && !matches!(c, ':' | '.' | ',')).unwrap_or(text.len());
    let clock = &text[..clock_end];
    let suffix = text[clock_end..].trim();
    let (clock, fraction) = clock.split_once(['.', ',']).unwrap_or((clock, ""));
    let mut parts = clock.splitn(3, ':').map(|part| parse_digits(part.as_bytes()).filter(|number| *number < 60));
    let hour = parts.next().flatten().ok_or(BAD_TIME)?;
    let minute = parts.next().flatten().ok_or(BAD_TIME)?;
    let second = match parts.next() {
        Some(second) => second.ok_or(BAD_TIME)?,
        None if fraction.is_empty() => 0,
        None => return Err(BAD_TIME),
    };
    if !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(BAD_TIME);
    }
    let digits = fraction.bytes().chain(std::iter::repeat(b'0')).take(7);
    let tenths_of_micros = digits.fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0'));
    let after = |words: [&str; 2]| {
        let starts = |word: &&str| suffix.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
        words.into_iter().find(starts).map(|word| suffix[word.len()..].trim_start())
    };
    let (hour, zone) = match (hour, after(["am", "a.m."]), after(["pm", "p.m."])) {
        (1..=12, Some(zone), _) => (hour % 12, zone),
        (1..=12, _, Some(zone)) => (hour % 12 + 12, zone),
        (0..24, None, None) => (hour, suffix),
        _ => return Err(BAD_TIME),
    };
    Ok(Time {
        micros: i64::from((hour * 60 + minute) * 60 + second) * 1_000_000 + (tenths_of_micros + 5) / 10,
        is_rounded: fraction.trim_end_matches('0').len() > 6,
        offset: if zone.is_empty() { None } else { Some(offset(zone)?) },
    })
}

/// Parses a zone such as `Z`, `UTC`, `+02`, `-0330` or `GMT+5:30` into microseconds.
fn offset(zone: &str) -> Result<i64, Complaint> {
    const NAMED_ZONE: Complaint =
        "has a time zone that is not an offset; write one such as +01:00, or save the times in UTC";
    let zone = zone.to_ascii_uppercase();
    let signed = ["UTC", "GMT", "Z"].iter().find_map(|name| zone.strip_prefix(name)).unwrap_or(&zone).trim_start();
    // Some programs add the zone's name, as in `+0100 CET` and `+01:00[Europe/Paris]`.
    let signed = signed.split([' ', '[']).next().unwrap_or_default();
    let (sign, digits) = match signed.split_at_checked(1) {
        None if signed.is_empty() => return Ok(0),
        Some(("+", digits)) => (1, digits),
        Some(("-", digits)) => (-1, digits),
        _ => return Err(NAMED_ZONE),
    };
    let compact = digits.split_at_checked(2).filter(|_| digits.len() == 4);
    let (hours, minutes) = digits.split_once(':').or(compact).unwrap_or((digits, "0"));
    match (parse_digits(hours.as_bytes()), parse_digits(minutes.as_bytes())) {
        (Some(hours @ 0..=18), Some(minutes @ 0..60)) => Ok(sign * i64::from(hours * 60 + minutes) * 60_000_000),
        _ => Err(NAMED_ZONE),
    }
}

/// Writes a time of day as text, such as `13:05:09.25`. No column has a type for it.
pub(crate) fn format_time_of_day(nanos: i64) -> String {
    let seconds = nanos / 1_000_000_000;
    let fraction = format!(".{:09}", nanos % 1_000_000_000);
    let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
    format!("{:02}:{:02}:{:02}{fraction}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}
