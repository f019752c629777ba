//! Intervals: their literals, and arithmetic with dates and timestamps.

use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::Zero;
use orq_catalog::{Decimal, MICROS_PER_DAY, SqlError};
use orq_circuit::Quotient;
use orq_error::{ErrorCode, excerpt};

use super::steps::{at_any_distance, in_calendar};
use super::types::{Type, Typed};
use crate::logical::{Expr, Func, MONTHS_RADIX, Rounding, Step};

pub const SECOND: i64 = 1_000_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
/// Where months must have a length: in comparisons, and for a fraction of one.
const MONTH: i64 = 30 * MICROS_PER_DAY;

/// A unit's months and microseconds.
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
    let read = || {
        let lower = text.to_lowercase();
        let mut terms = Vec::new();
        let mut words = lower.split_whitespace();
        while let Some(word) = words.next() {
            if word.contains(':') {
                let sign = if word.starts_with('-') { "-" } else { "" };
                let parts: Vec<&str> = word.trim_start_matches('-').split(':').collect();
                let units = ["hour", "minute", "second"].get(..parts.len())?;
                terms.extend(parts.iter().zip(units).map(|(part, unit)| (format!("{sign}{part}"), *unit)));
            } else {
                let (amount, name) = word.split_at(word.find(char::is_alphabetic).unwrap_or(word.len()));
                let name = Some(name).filter(|name| !name.is_empty()).or_else(|| words.next());
                terms.push((amount.to_owned(), name.or(default_unit).unwrap_or("second")));
            }
        }
        let mut months = BigInt::zero();
        let mut micros = BigInt::zero();
        for (amount, name) in terms.first().map(|_| &terms)? {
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
    };
    read().ok_or_else(|| {
        SqlError::new(format!("'{}' is not an interval", excerpt(text)))
            .code(ErrorCode::InvalidText)
            .help("write INTERVAL '3' MONTH with a whole number, or INTERVAL '1 year 2.5 days' with whole months")
    })
}

pub fn interval(months: Expr, micros: Expr) -> Typed {
    if months == Expr::integer(0) {
        return Typed::new(micros, Type::INTERVAL);
    }
    let most = MONTHS_RADIX / 2 - 1;
    let months = Expr::call(Func::Fit(Step::Interval), [months, Expr::integer(-most), Expr::integer(most)]);
    Typed::new(months.with(Func::Interval, &micros), Type::Interval { months: true })
}

pub fn months_and_micros(interval: &Typed) -> (Expr, Expr) {
    match interval.expr.as_call() {
        // The months have a limit only where they share one number with the rest.
        Some((Func::Interval, [months, micros])) => match months.as_call() {
            Some((Func::Fit(Step::Interval), [months, ..])) => (months.clone(), micros.clone()),
            _ => (months.clone(), micros.clone()),
        },
        _ if interval.ty != (Type::Interval { months: true }) => (Expr::integer(0), interval.expr.clone()),
        _ => {
            let half = Expr::integer(MONTHS_RADIX / 2);
            let (length, months) = floor_divide(&interval.expr.with(Func::Add, &half), MONTHS_RADIX);
            let months = months.with(Func::Subtract, &half);
            let micros = length.with(Func::Subtract, &months.with(Func::Multiply, &Expr::integer(MONTH)));
            (months, micros)
        }
    }
}

/// The microseconds by which intervals compare.
pub fn length(interval: &Typed) -> Expr {
    let (months, micros) = months_and_micros(interval);
    months.with(Func::Multiply, &Expr::integer(MONTH)).with(Func::Add, &micros)
}

/// A length in microseconds as whole days, if its form shows that it is.
fn as_days(micros: &Expr) -> Option<Expr> {
    match micros.as_call() {
        Some((Func::Midnight, [days])) => Some(days.clone()),
        _ => {
            let (days, rest) = micros.as_integer()?.div_rem(&BigInt::from(MICROS_PER_DAY));
            rest.is_zero().then(|| Expr::integer(days))
        }
    }
}

/// Sums of whole days stay in days, which are far narrower than microseconds.
pub fn combine_micros(func: Func, a: &Expr, b: &Expr) -> Expr {
    match (as_days(a), as_days(b)) {
        (Some(a), Some(b)) => a.with(func, &b).apply(Func::Midnight),
        _ => a.with(func, b),
    }
}

/// `value` divided by `divisor` and rounded down, and the rest.
pub fn floor_divide(value: &Expr, divisor: i64) -> (Expr, Expr) {
    let divisor = Expr::integer(divisor);
    (value.with(Func::FloorDivide, &divisor), value.with(Func::FloorRest, &divisor))
}

/// A date or timestamp as days, and microseconds into the day.
pub fn day_and_time(moment: &Typed) -> (Expr, Expr) {
    let days = if moment.ty == Type::Date { Some(moment.expr.clone()) } else { as_days(&moment.expr) };
    match days {
        Some(days) => (days, Expr::integer(0)),
        None => floor_divide(&moment.expr, MICROS_PER_DAY),
    }
}

pub fn as_micros(moment: &Typed) -> Expr {
    if moment.ty == Type::Date { moment.expr.apply(Func::Midnight) } else { moment.expr.clone() }
}

/// `a + b` or `a - b` where a date, timestamp or interval takes part.
pub fn add_or_subtract(func: Func, a: &Typed, b: &Typed) -> Option<Typed> {
    let a = &at_any_distance(a);
    let b = &at_any_distance(b);
    Some(match (a.ty, func, b.ty) {
        (Type::Integer { .. }, Func::Add, Type::Date)
        | (Type::Interval { .. }, Func::Add, Type::Date | Type::Timestamp) => {
            return add_or_subtract(func, b, a);
        }
        (Type::Date, _, Type::Integer { .. }) => in_calendar(a.expr.with(func, &b.expr), Type::Date),
        (Type::Date, Func::Subtract, Type::Date) => Typed::new(a.expr.with(func, &b.expr), Type::INTEGER),
        (Type::Date | Type::Timestamp, Func::Subtract, Type::Date | Type::Timestamp) => {
            Typed::new(combine_micros(func, &as_micros(a), &as_micros(b)), Type::INTERVAL)
        }
        (Type::Date | Type::Timestamp, _, Type::Interval { .. }) => {
            let (months, micros) = months_and_micros(b);
            let mut moment = as_micros(a);
            if months != Expr::integer(0) {
                let (days, time) = day_and_time(a);
                let days = days.with(Func::AddMonths, &Expr::integer(0).with(func, &months));
                moment = days.apply(Func::Midnight).with(Func::Add, &time);
            }
            in_calendar(combine_micros(func, &moment, &micros), Type::Timestamp)
        }
        (Type::Interval { .. }, _, Type::Interval { .. }) => {
            let (a_months, a_micros) = months_and_micros(a);
            let (b_months, b_micros) = months_and_micros(b);
            interval(a_months.with(func, &b_months), combine_micros(func, &a_micros, &b_micros))
        }
        _ => return None,
    })
}

/// An interval times a number, or divided by it. What is left of a month goes to the days.
pub fn scale_interval(value: &Typed, by: &Typed, divide: bool) -> Option<Typed> {
    const MONTH_DIGITS: u32 = 18;
    let (mut months, micros) = months_and_micros(value);
    let is_whole = by.ty.is_integer() && !divide;
    let rounded = |value: &Expr, how| value.apply(Func::Round { digits: 0, how });
    let scaled = |value: &Expr, scale| match divide {
        true => value.with(Func::Divide { scale, how: Quotient::Rounded }, &by.expr),
        false => value.with(Func::Multiply, &by.expr),
    };
    let mut micros = match as_days(&micros) {
        _ if !by.ty.is_number() => return None,
        Some(days) if is_whole => scaled(&days, 0).apply(Func::Midnight),
        _ => rounded(&scaled(&micros, 0), Rounding::Nearest),
    };
    if months != Expr::integer(0) {
        months = scaled(&months, MONTH_DIGITS);
        if !is_whole {
            let whole = rounded(&months, Rounding::TowardZero);
            let rest = months.with(Func::Subtract, &whole).with(Func::Multiply, &Expr::integer(MONTH));
            months = whole;
            micros = micros.with(Func::Add, &rounded(&rest, Rounding::Nearest));
        }
    }
    Some(interval(months, micros))
}
