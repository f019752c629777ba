//! Intervals: their units, their literals, and their encoding as one number.

use num_bigint::BigInt;
use num_traits::Zero;
use orq_catalog::{Decimal, MICROS_PER_DAY, SqlError};
use orq_error::{ErrorCode, excerpt};

use super::expr_type::Type;
use super::typed::Typed;
use crate::logical::{Expr, FallibleStep, Func, MONTHS_RADIX};

pub const SECOND: i64 = 1_000_000;

pub const MINUTE: i64 = 60 * SECOND;

pub const HOUR: i64 = 60 * MINUTE;

/// Returns the months and the microseconds of the unit with this name.
pub fn unit(name: &str) -> Option<(i64, i64)> {
    Some(match name.strip_suffix('s').filter(|stem| stem.len() > 1).unwrap_or(name) {
        "millennium" | "millennia" => (12_000, 0),
        "century" | "centurie" => (1200, 0),
        "decade" => (120, 0),
        "year" | "yr" | "y" => (12, 0),
        "quarter" => (3, 0),
        "month" | "mon" => (1, 0),
        "week" | "w" => (0, 7 * MICROS_PER_DAY),
        "day" | "d" => (0, MICROS_PER_DAY),
        "hour" | "hr" | "h" => (0, HOUR),
        "minute" | "min" | "m" => (0, MINUTE),
        "second" | "sec" | "s" => (0, SECOND),
        "millisecond" | "ms" => (0, 1000),
        "microsecond" | "us" => (0, 1),
        _ => return None,
    })
}

/// Reads `'1 year 2 days 03:00:00'`. A number with no unit is in `default_unit`, or else in seconds.
pub fn parse_interval(text: &str, default_unit: Option<&str>) -> Result<Typed, SqlError> {
    read_interval(&text.to_lowercase(), default_unit).ok_or_else(|| {
        SqlError::new(format!("'{}' is not an interval", excerpt(text)))
            .code(ErrorCode::InvalidText)
            .help("write INTERVAL '3' MONTH with a whole number, or INTERVAL '1 year 2.5 days' with whole months")
    })
}

fn read_interval(text: &str, default_unit: Option<&str>) -> Option<Typed> {
    let terms = amounts_and_units(text, default_unit)?;
    if terms.is_empty() {
        return None;
    }
    let mut months = BigInt::zero();
    let mut micros = BigInt::zero();
    for (amount, name) in terms {
        let amount: Decimal = amount.parse().ok()?;
        let (unit_months, unit_micros) = unit(name)?;
        // PostgreSQL cuts off what is finer than a literal's field, unless that is SECOND.
        if let Some(field) = default_unit.and_then(unit).filter(|&field| field != (0, SECOND))
            && ((unit_months, unit_micros) < field || amount.rescale(0).is_none())
        {
            return None;
        }
        months += Decimal::new(&amount.units * unit_months, amount.scale).rescale(0)?.units;
        micros += Decimal::new(&amount.units * unit_micros, amount.scale).round(0).units;
    }
    Some(interval(Expr::integer(months), Expr::integer(micros)))
}

/// Splits an interval's text into its amounts, each with the name of its unit.
fn amounts_and_units<'a>(text: &'a str, default_unit: Option<&'a str>) -> Option<Vec<(String, &'a str)>> {
    let mut terms = Vec::new();
    let mut words = text.split_whitespace();
    while let Some(word) = words.next() {
        if word.contains(':') {
            let sign = if word.starts_with('-') { "-" } else { "" };
            let parts: Vec<&str> = word.trim_start_matches('-').split(':').collect();
            let units = ["hour", "minute", "second"].get(..parts.len())?;
            terms.extend(parts.iter().zip(units).map(|(part, unit)| (format!("{sign}{part}"), *unit)));
        } else {
            let (amount, suffix) = word.split_at(word.find(char::is_alphabetic).unwrap_or(word.len()));
            let name = if suffix.is_empty() { words.next() } else { Some(suffix) };
            terms.push((amount.to_owned(), name.or(default_unit).unwrap_or("second")));
        }
    }
    Some(terms)
}

/// Encodes an interval as one number. With no months, that is just its microseconds.
pub fn interval(months: Expr, micros: Expr) -> Typed {
    if months == Expr::integer(0) {
        return Typed::new(micros, Type::INTERVAL);
    }
    let most = MONTHS_RADIX / 2 - 1;
    let months = Expr::call(Func::Fit(FallibleStep::Interval), [months, Expr::integer(-most), Expr::integer(most)]);
    Typed::new(months.with(Func::Interval, &micros), Type::Interval { months: true })
}
