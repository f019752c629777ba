//! Functions of dates and timestamps.

use orq_catalog::{Decimal, MICROS_PER_DAY, SqlError};
use orq_circuit::Quotient;
use orq_circuit::calendar::Field;
use orq_error::excerpt;

use super::date_arithmetic::{
    add_or_subtract, as_micros, combine_micros, day_and_time, floor_divide, length, months_and_micros, scale_interval,
};
use super::operators::comparable;
use crate::logical::{Expr, Func, Rounding, TextFunc};
use crate::sql::types::{HOUR, MINUTE, SECOND, Type, Typed, in_calendar, interval, unit, without_calendar_check};

/// Returns `value` divided by `by` towards zero, and the remainder.
pub fn truncated(value: &Expr, by: i64) -> (Expr, Expr) {
    let by = Expr::integer(by);
    (value.with(Func::Divide { scale: 0, how: Quotient::Truncated }, &by), value.with(Func::Remainder, &by))
}

fn calendar_field(name: &str) -> Option<Field> {
    Some(match name.strip_suffix('s').unwrap_or(name) {
        "millennium" | "millenium" => Field::Millennium,
        "century" => Field::Century,
        "decade" => Field::Decade,
        "year" => Field::Year,
        "isoyear" => Field::IsoYear,
        "quarter" => Field::Quarter,
        "month" => Field::Month,
        "week" | "isoweek" => Field::Week,
        "day" => Field::Day,
        "dow" | "dayofweek" => Field::DayOfWeek,
        "isodow" => Field::IsoDayOfWeek,
        "doy" | "dayofyear" => Field::DayOfYear,
        _ => return None,
    })
}

fn with_point(units: &Expr, scale: u32) -> Typed {
    let expr = units.with(Func::Multiply, &Decimal::new(1, scale).into());
    Typed::new(expr, Type::decimal(18, scale))
}

/// Binds `EXTRACT`. As in PostgreSQL, the result is a decimal.
pub fn extract(name: &str, value: Typed) -> Result<Typed, SqlError> {
    let unknown = || SqlError::new(format!("cannot extract '{}' from this value", excerpt(name)));
    let value = if value.ty.is_interval() { value } else { value.expect(Type::Timestamp, "EXTRACT")? };
    let whole = |expr: Expr| Typed::new(expr, Type::decimal(10, 0));
    let name = name.to_lowercase();
    let (months, micros) = months_and_micros(&value);
    if name == "epoch" {
        // A whole year has 365.25 days here, which is 126 hours more than twelve months of thirty.
        let leap = truncated(&months, 12).0.with(Func::Multiply, &Expr::integer(126 * HOUR));
        let micros = if value.ty.is_interval() { length(&value).with(Func::Add, &leap) } else { as_micros(&value) };
        return Ok(with_point(&micros, 6));
    }
    let (days, time) = if value.ty.is_interval() { truncated(&micros, MICROS_PER_DAY) } else { day_and_time(&value) };
    // A field of a NULL date is NULL, also where it is zero for every other date.
    let time = Expr::when(value.expr.is_present(), time, Expr::NULL);
    Ok(match (calendar_field(&name), unit(&name)) {
        (Some(field), _) if !value.ty.is_interval() => whole(days.apply(Func::Extract(field))),
        (Some(Field::Year), _) => whole(Expr::when(value.expr.is_present(), truncated(&months, 12).0, Expr::NULL)),
        (Some(Field::Month), _) => whole(Expr::when(value.expr.is_present(), truncated(&months, 12).1, Expr::NULL)),
        (Some(Field::Day), _) => whole(days),
        (_, Some((0, HOUR))) => whole(truncated(&time, HOUR).0),
        (_, Some((0, MINUTE))) => whole(truncated(&truncated(&time, HOUR).1, MINUTE).0),
        (_, Some((0, micros @ ..=SECOND))) => with_point(&truncated(&time, MINUTE).1, micros.ilog10()),
        _ => return Err(unknown()),
    })
}

/// Binds `date_trunc`.
pub fn truncate(name: &str, value: Typed) -> Result<Typed, SqlError> {
    let name = name.to_lowercase();
    let value = value.expect(Type::Timestamp, "date_trunc")?;
    let days = day_and_time(&value).0;
    let expr = match (calendar_field(&name), unit(&name)) {
        (Some(Field::Day), _) => days.apply(Func::Midnight),
        // The first decade began before the calendar.
        (Some(Field::Decade), _) => {
            in_calendar(days.apply(Func::Truncate(Field::Decade)).apply(Func::Midnight), Type::Timestamp).expr
        }
        (Some(field), Some(_)) => days.apply(Func::Truncate(field)).apply(Func::Midnight),
        (None, Some((0, micros))) => {
            floor_divide(&as_micros(&value), micros).0.with(Func::Multiply, &Expr::integer(micros))
        }
        _ => return Err(SqlError::new(format!("date_trunc has no unit '{}'", excerpt(&name)))),
    };
    Ok(Typed::new(expr, Type::Timestamp))
}

/// Binds `date_bin`: the start of the stretch of `stride` that holds the moment, counted from `origin`.
pub fn bin(stride: &Typed, moment: &Typed, origin: &Typed) -> Result<Typed, SqlError> {
    let micros = stride.expr.as_integer().and_then(|micros| i64::try_from(micros).ok());
    let Some(micros @ 1..) = micros.filter(|_| stride.ty == Type::INTERVAL) else {
        return Err(SqlError::new("date_bin needs a constant interval above zero, without months"));
    };
    let strides = floor_divide(&as_micros(moment).with(Func::Subtract, &as_micros(origin)), micros).0;
    let start = strides.with(Func::Multiply, &Expr::integer(micros)).with(Func::Add, &as_micros(origin));
    Ok(in_calendar(start, Type::Timestamp))
}

/// A moment, split at the start of its month.
struct MonthAndRest {
    /// Months are counted from the year zero.
    month: Expr,
    first_day: Expr,
    /// The moment is this many microseconds into its month.
    rest: Expr,
}

impl MonthAndRest {
    fn of(moment: &Typed) -> MonthAndRest {
        let days = day_and_time(moment).0;
        let years = days.apply(Func::Extract(Field::Year)).with(Func::Multiply, &Expr::integer(12));
        let first_day = days.apply(Func::Truncate(Field::Month));
        let rest = combine_micros(Func::Subtract, &as_micros(moment), &first_day.apply(Func::Midnight));
        let month = years.with(Func::Add, &days.apply(Func::Extract(Field::Month)));
        MonthAndRest { month, first_day, rest }
    }
}

/// Binds `age`: whole months, and the rest. A month that is borrowed from is as long as the earlier moment's.
pub fn age(a: Typed, b: Typed) -> Result<Typed, SqlError> {
    let ty = if [a.ty, b.ty] == [Type::Date; 2] { Type::Date } else { Type::Timestamp };
    let (a, b) = comparable(a, b)?;
    let backwards = a.with(Func::Less, &b);
    let later = MonthAndRest::of(&Typed::new(Expr::when(backwards.clone(), b.clone(), a.clone()), ty));
    let earlier = MonthAndRest::of(&Typed::new(Expr::when(backwards.clone(), a, b), ty));
    let borrows = Expr::when(later.rest.with(Func::Less, &earlier.rest), Expr::integer(1), Expr::integer(0));
    let first_day = &earlier.first_day;
    let borrowed = first_day.with(Func::AddMonths, &borrows).with(Func::Subtract, first_day).apply(Func::Midnight);
    let rest = combine_micros(Func::Add, &combine_micros(Func::Subtract, &later.rest, &earlier.rest), &borrowed);
    let forwards = interval(later.month.with(Func::Subtract, &earlier.month).with(Func::Subtract, &borrows), rest);
    let sign = Typed::new(Expr::when(backwards, Expr::integer(-1), Expr::integer(1)), Type::INTEGER);
    Ok(scale_interval(&forwards, &sign, false).unwrap_or(forwards))
}

/// Returns the microseconds into a day, or NULL if a field is out of its range.
pub fn time_of_day(hour: Expr, minute: Expr, second: Expr) -> Expr {
    let part = |value: Expr, most: i64, micros: i64| {
        Expr::call(Func::Within, [value, Expr::integer(0), Expr::integer(most)])
            .with(Func::Multiply, &Expr::integer(micros))
    };
    let seconds = part(second, 60, SECOND).apply(Func::Round { digits: 0, how: Rounding::Nearest });
    part(hour, 23, HOUR).with(Func::Add, &part(minute, 59, MINUTE)).with(Func::Add, &seconds)
}

/// Reads `YYYY-MM-DD`, and then perhaps `HH:MM` or `HH:MM:SS.FFFFFF`, as days and microseconds into the day.
pub fn from_text(text: &Expr) -> (Expr, Expr) {
    let text = text.with(Func::Text(TextFunc::Trim { leading: true, trailing: true }), &Expr::text(" "));
    let cut = |text: &Expr, from: i32, count: i32| {
        Expr::call(Func::Text(TextFunc::Substring), [text.clone(), Expr::integer(from), Expr::integer(count)])
    };
    let clock = cut(&text, 11, 40);
    let is_like = |pattern: &str| {
        clock.with(Func::Text(TextFunc::Like { escape: None, ignore_case: false }), &Expr::text(pattern))
    };
    let number = |from: i32, count: i32, scale: u32| {
        cut(&clock, from, count).apply(Func::Text(TextFunc::ToNumber { scale, digits: scale + 2, point: scale > 0 }))
    };
    let second = Expr::when(Expr::any([" __:__", "T__:__"].map(is_like)), Expr::integer(0), number(8, 33, 6));
    let has_time = Expr::any([" __:__", "T__:__", " __:__:__%", "T__:__:__%"].map(is_like));
    let time = time_of_day(number(2, 2, 0), number(5, 2, 0), second);
    let days = cut(&text, 1, 10).apply(Func::Text(TextFunc::ToDate));
    let is_valid = Expr::any([is_like(""), Expr::all([has_time.clone(), time.is_present()])]);
    (Expr::when(is_valid, days, Expr::NULL), Expr::when(has_time, time, Expr::integer(0)))
}

/// Binds `OVERLAPS`, on periods that are each two moments, or a moment and a length. A period does not hold its end.
pub fn overlaps(a: Vec<Typed>, b: Vec<Typed>) -> Result<Expr, SqlError> {
    let (a_start, a_end) = start_and_end(a)?;
    let (b_start, b_end) = start_and_end(b)?;
    let inside = |start: &Expr, other_end: &Expr, own_end: &Expr| {
        let before_end = start.with(Func::Less, other_end);
        Expr::any([before_end, Expr::all([own_end.apply(Func::IsNull), Expr::NULL])])
    };
    let branches = [
        [b_start.with(Func::Less, &a_start), inside(&a_start, &b_end, &a_end)],
        [a_start.with(Func::Less, &b_start), inside(&b_start, &a_end, &b_end)],
        [Expr::all([a_end.is_present(), b_end.is_present()]), Expr::TRUE],
    ];
    Ok(Expr::call(Func::Case, branches.concat()))
}

/// Returns the earlier and the later end of a period, in microseconds.
fn start_and_end(period: Vec<Typed>) -> Result<(Expr, Expr), SqlError> {
    let [start, end] = <[Typed; 2]>::try_from(period).map_err(|_| SqlError::new("OVERLAPS needs two pairs"))?;
    let start = start.expect(Type::Timestamp, "OVERLAPS")?;
    let end = add_or_subtract(Func::Add, &start, &end).filter(|_| end.ty.is_interval()).unwrap_or(end);
    let start = as_micros(&without_calendar_check(&start));
    let end = as_micros(&without_calendar_check(&end.expect(Type::Timestamp, "OVERLAPS")?));
    // With one end NULL, the other is the start.
    let first = start.with(Func::Least, &end);
    let last = Expr::when(start.with(Func::Less, &end), end.clone(), Expr::when(end.is_present(), start, Expr::NULL));
    Ok((first, last))
}
