//! Dates, as days since 1970-01-01 in the proleptic Gregorian calendar. The year before 1 is 0.
//!
//! Inside, years start in March, so that the leap day comes last (Neri and Schneider, 2022).

use num_bigint::BigInt;

use crate::graph::{Bit, Graph};
use crate::int::{Int, WeightedSum};
use crate::math::integers::{assume, at_most, few_values, look_up, tabulate};

/// The days from 0000-03-01 to 1970-01-01.
const EPOCH: i32 = 719_468;
const DAYS_IN_400_YEARS: i32 = 146_097;
const DAYS_IN_4_YEARS: i32 = 1_461;
const MONTH_LENGTHS: [u32; 12] = [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
const LAST_YEAR: i32 = 9_999;
/// A run of `2^8` days holds at most one New Year's Day.
const RUN_BITS: usize = 8;
/// Up to this many runs of days, the year is looked up.
const MAX_RUNS: usize = 256;

/// A part of a date, as `EXTRACT` names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Field {
    Millennium,
    Century,
    Decade,
    Year,
    IsoYear,
    Quarter,
    Month,
    /// The ISO week.
    Week,
    Day,
    /// From 0 on Sunday.
    DayOfWeek,
    /// From 1 on Monday.
    IsoDayOfWeek,
    DayOfYear,
}

pub fn extract(graph: &Graph, field: Field, days: &Int) -> Int {
    let of_year = |years: i32, first: i32| quotient(graph, &plus(&year(graph, days), -first), years);
    let thursday = |days: &Int| plus(&monday(graph, days), 3);
    let by_table = |part: &dyn Fn(&Int) -> Int| tabulated(graph, days, part);
    match field {
        Field::Millennium => plus(&of_year(1_000, 1), 1),
        Field::Century => plus(&of_year(100, 1), 1),
        Field::Decade => of_year(10, 0),
        Field::Year => year(graph, days),
        Field::IsoYear => rising(days, |days| year(graph, &thursday(days))),
        Field::Quarter => by_table(&|days| quotient(graph, &plus(&civil(graph, days).month, 2), 3)),
        Field::Month => by_table(&|days| civil(graph, days).month),
        Field::Week => by_table(&|days| quotient(graph, &plus(&day_of_year(graph, &thursday(days)), 6), 7)),
        Field::Day => by_table(&|days| civil(graph, days).day),
        Field::DayOfWeek => by_table(&|days| divide(graph, &plus(days, 4), 7).1),
        Field::IsoDayOfWeek => by_table(&|days| plus(&divide(graph, &plus(days, 3), 7).1, 1)),
        Field::DayOfYear => by_table(&|days| day_of_year(graph, days)),
    }
}

/// `date_trunc`: the first day of the period that holds the date, or `None` if the field names no such period.
pub fn truncate(graph: &Graph, field: Field, days: &Int) -> Option<Int> {
    let first_of_years = |years: i32, first: i32| {
        rising(days, |days| {
            let periods = quotient(graph, &plus(&year(graph, days), -first), years);
            tabulated(graph, &periods, |periods| new_year(graph, &plus(&periods.times(graph, &years.into()), first)))
        })
    };
    let first_of_months = |months: i32| {
        rising(days, |days| {
            let Civil { year, month, .. } = civil(graph, days);
            let month = tabulate(graph, &month, |month| (month - 1) / months * months + 1);
            Civil { year, month, day: Int::constant(1) }.days(graph)
        })
    };
    let first = match field {
        Field::Millennium => first_of_years(1_000, 1),
        Field::Century => first_of_years(100, 1),
        Field::Decade => first_of_years(10, 0),
        Field::Year => first_of_years(1, 0),
        Field::Quarter => first_of_months(3),
        Field::Month => first_of_months(1),
        Field::Week => rising(days, |days| monday(graph, days)),
        Field::Day => days.clone(),
        Field::IsoYear | Field::DayOfWeek | Field::IsoDayOfWeek | Field::DayOfYear => return None,
    };
    Some(first.tight(graph))
}

/// The same day of a later or earlier month, or that month's last day if it is too short.
pub fn add_months(graph: &Graph, days: &Int, months: &Int) -> Int {
    if *months == Int::constant(0) {
        return days.clone();
    }
    let add = |days: &Int, months: &Int| {
        let date = civil(graph, days);
        let (years, month) = divide(graph, &plus(&date.month, -1).add(graph, months), 12);
        let year = date.year.add(graph, &years);
        let month = plus(&month, 1);
        let last = month_length(graph, &year, &month);
        let day = Int::select(graph, last.less(graph, &date.day), &last, &date.day);
        Civil { year, month, day }.days(graph)
    };
    let [low, high] = [Int::low, Int::high].map(|end| add(&constant(end(days)), &constant(end(months))));
    add(days, months).within(low.low(), high.high()).tight(graph)
}

/// The date, and a bit that is set if the years 1 to 9999 have no such date.
pub fn make_date(graph: &Graph, year: &Int, month: &Int, day: &Int) -> (Int, Bit) {
    let parts = [(year, LAST_YEAR), (month, 12), (day, 31)];
    let in_range = graph.all(parts.map(|(part, last)| part.between(graph, &1.into(), &last.into())));
    if in_range == Bit::ZERO {
        return (Int::constant(0), Bit::ONE);
    }
    let [year, month, day] = parts.map(|(part, last)| assume(part, 1, last).tight(graph));
    let exists = graph.and_not(in_range, month_length(graph, &year, &month).less(graph, &day));
    let date = Civil { year, month, day };
    let [low, high] = [Int::low, Int::high].map(|end| {
        let [year, month, day] = [&date.year, &date.month, &date.day].map(|part| constant(end(part)));
        Civil { year, month, day }.days(graph)
    });
    (date.days(graph).within(low.low(), high.high()).tight(graph), graph.not(exists))
}

struct Civil {
    year: Int,
    month: Int,
    day: Int,
}

impl Civil {
    fn days(&self, graph: &Graph) -> Int {
        let early = Int::from_bit(self.month.less(graph, &Int::constant(3)));
        let to_march = tabulated(graph, &self.year.subtract(graph, &early), |year| {
            let centuries = quotient(graph, year, 100);
            let plain = WeightedSum::default().with(year, 365).with(&year.shift_right(graph, 2), 1);
            plain.with(&centuries, -1).with(&centuries.shift_right(graph, 2), 1).finish(graph)
        });
        let to_month = tabulate(graph, &self.month, |month| days_before((month + 9) % 12));
        plus(&WeightedSum::default().with(&to_march, 1).with(&to_month, 1).with(&self.day, 1).finish(graph), -EPOCH - 1)
    }
}

/// The days from the first of March to the month that many later.
fn days_before(months: BigInt) -> BigInt {
    (months * 153 + 2) / 5
}

fn civil(graph: &Graph, days: &Int) -> Civil {
    // Counted in quarters, centuries and years each have one length.
    let split = |days: &Int, quarters: i32| {
        let (whole, rest) = divide(graph, &plus(&days.times(graph, &4.into()), 3), quarters);
        (whole, rest.shift_right(graph, 2))
    };
    let (century, of_century) = split(&plus(days, EPOCH), DAYS_IN_400_YEARS);
    let (years, since_march) = split(&of_century, DAYS_IN_4_YEARS);
    let months = |days: &BigInt| -> BigInt { (days * 5 + 2) / 153 };
    let next_year = tabulate(graph, &since_march, |days| months(days) / 10);
    Civil {
        year: WeightedSum::default().with(&century, 100).with(&years, 1).with(&next_year, 1).finish(graph),
        month: tabulate(graph, &since_march, |days| (months(days) + 2) % 12 + 1),
        day: tabulate(graph, &since_march, |days| days - days_before(months(days)) + 1),
    }
}

fn year(graph: &Graph, days: &Int) -> Int {
    let by_runs = |days: &Int| {
        if days.as_constant().is_some() || days.high() - days.low() >= BigInt::from(MAX_RUNS << RUN_BITS) {
            return civil(graph, days).year;
        }
        let days = days.tight(graph);
        let since_offset = days.plus(&-days.offset());
        let run = since_offset.shift_right(graph, RUN_BITS);
        let first_day = |run: &BigInt| Int::constant(days.offset() + (run << RUN_BITS));
        let first_year = |run: &BigInt| civil(graph, &first_day(run)).year;
        let last_of_year = tabulate(graph, &run, |run| {
            let days_left = new_year(graph, &plus(&first_year(run), 1)).low() - first_day(run).low() - 1;
            at_most(&days_left, (1 << RUN_BITS) - 1).into()
        });
        let within_run = Int::unsigned(days.bits().iter().copied().take(RUN_BITS).collect());
        let is_next = Int::from_bit(last_of_year.less(graph, &within_run));
        tabulate(graph, &run, |run| first_year(run).low().clone()).add(graph, &is_next)
    };
    rising(days, by_runs).tight(graph)
}

fn new_year(graph: &Graph, year: &Int) -> Int {
    Civil { year: year.clone(), month: Int::constant(1), day: Int::constant(1) }.days(graph)
}

fn day_of_year(graph: &Graph, days: &Int) -> Int {
    let since = days.subtract(graph, &new_year(graph, &year(graph, days)));
    plus(&assume(&since, 0, 365).tight(graph), 1)
}

fn monday(graph: &Graph, days: &Int) -> Int {
    // 1970-01-01 was a Thursday.
    plus(&quotient(graph, &plus(days, 3), 7).times(graph, &7.into()), -3)
}

fn month_length(graph: &Graph, year: &Int, month: &Int) -> Int {
    let leap = tabulated(graph, year, |year| {
        let (centuries, years) = divide(graph, year, 100);
        let deciding = Int::select(graph, years.is_zero(graph), &centuries, &years);
        Int::from_bit(divide(graph, &deciding, 4).1.is_zero(graph))
    });
    let leap_day = graph.and(leap.equal(graph, &Int::constant(1)), month.equal(graph, &Int::constant(2)));
    let usual = tabulate(graph, month, |month| MONTH_LENGTHS[at_most(&(month - 1), 11)].into());
    assume(&usual.add(graph, &Int::from_bit(leap_day)), 28, 31)
}

/// A function that never falls, with the range that the ends of its argument give.
fn rising(argument: &Int, function: impl Fn(&Int) -> Int) -> Int {
    if argument.as_constant().is_some() {
        return function(argument);
    }
    let [low, high] = [argument.low(), argument.high()].map(|end| function(&constant(end)));
    function(argument).within(low.low(), high.high())
}

/// A function, as a table if its argument has few values.
fn tabulated(graph: &Graph, argument: &Int, function: impl Fn(&Int) -> Int) -> Int {
    let Some(values) = few_values(argument) else { return function(argument) };
    look_up(graph, argument, &values.map(|value| function(&value).low().clone()).collect::<Vec<BigInt>>())
}

fn constant(value: &BigInt) -> Int {
    Int::constant(value.clone())
}

fn plus(int: &Int, value: i32) -> Int {
    int.plus(&value.into())
}

fn quotient(graph: &Graph, int: &Int, divisor: i32) -> Int {
    int.floor_divide(graph, &divisor.into())
}

fn divide(graph: &Graph, int: &Int, divisor: i32) -> (Int, Int) {
    int.floor_divide_with_rest(graph, &divisor.into())
}
