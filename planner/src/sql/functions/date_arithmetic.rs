//! Arithmetic on dates, timestamps and intervals.

use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::Zero;
use orq_catalog::MICROS_PER_DAY;
use orq_circuit::Quotient;

use crate::logical::{Expr, FallibleStep, Func, MONTHS_RADIX, Rounding};
use crate::sql::types::{Type, Typed, in_calendar, interval, without_calendar_check};

/// A month has this length where it needs one: in comparisons, and for a fraction of one.
const MONTH: i64 = 30 * MICROS_PER_DAY;

/// Takes an interval apart.
pub fn months_and_micros(interval: &Typed) -> (Expr, Expr) {
    match interval.expr.as_call() {
        // The months have a limit only where they share one number with the rest.
        Some((Func::Interval, [months, micros])) => match months.as_call() {
            Some((Func::Fit(FallibleStep::Interval), [months, ..])) => (months.clone(), micros.clone()),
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

/// Returns the microseconds by which intervals compare.
pub fn length(interval: &Typed) -> Expr {
    let (months, micros) = months_and_micros(interval);
    months.with(Func::Multiply, &Expr::integer(MONTH)).with(Func::Add, &micros)
}

/// Returns a length in microseconds as whole days, if its form shows that it is.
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

/// Returns `value` divided by `divisor` and rounded down, and the remainder.
pub fn floor_divide(value: &Expr, divisor: i64) -> (Expr, Expr) {
    let divisor = Expr::integer(divisor);
    (value.with(Func::FloorDivide, &divisor), value.with(Func::FloorRest, &divisor))
}

/// Returns a date or timestamp as days, and microseconds into the day.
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

/// Binds `a + b` or `a - b` where a date, timestamp or interval takes part.
pub fn add_or_subtract(func: Func, a: &Typed, b: &Typed) -> Option<Typed> {
    let a = &without_calendar_check(a);
    let b = &without_calendar_check(b);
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

/// Returns an interval times a number, or divided by it. What is left of a month goes to the days.
pub fn scale_interval(value: &Typed, by: &Typed, divide: bool) -> Option<Typed> {
    const MONTH_DIGITS: u32 = 18;
    let (mut months, micros) = months_and_micros(value);
    let is_whole = by.ty.is_integer() && !divide;
    let rounded = |value: &Expr, how| value.apply(Func::Round { digits: 0, how });
    let scaled = |value: &Expr, scale| {
        let func = if divide { Func::Divide { scale, how: Quotient::Rounded } } else { Func::Multiply };
        value.with(func, &by.expr)
    };
    let days = as_days(&micros);
    if !by.ty.is_number() {
        return None;
    }
    let mut micros = match days {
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
