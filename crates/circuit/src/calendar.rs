//! Circuits on dates, which are days since 1970-01-01 in the proleptic Gregorian calendar. The year before 1 is 0.
//!
//! Internally, years start in March, so that the leap day comes last (Neri and Schneider, 2022).

use num_bigint::BigInt;

use crate::graph::{Bit, Graph};
use crate::int::binary::{assume, at_most};
use crate::int::lookup::{few_values, look_up, tabulate};
use crate::int::{Int, WeightedSum};

pub const MONTH_NAMES: &str = "January February March April May June July August September October November December";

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
    /// The day of the week, from 0 on Sunday.
    DayOfWeek,
    /// The day of the week, from 1 on Monday.
    IsoDayOfWeek,
    DayOfYear,
}

pub fn extract(graph: &Graph, field: Field, days: &Int) -> Int {
    let thursday = |days: &Int| plus(&monday(graph, days), 3);
    let by_table = |part: &dyn Fn(&Int) -> Int| tabulated(graph, days, part);
    match field {
        Field::Millennium => plus(&whole_periods(graph, days, 1_000, 1), 1),
        Field::Century => plus(&whole_periods(graph, days, 100, 1), 1),
        Field::Decade => whole_periods(graph, days, 10, 0),
        Field::Year => year(graph, days),
        Field::IsoYear => monotone(days, |days| year(graph, &thursday(days))),
        Field::Quarter => by_table(&|days| quotient(graph, &plus(&civil_date(graph, days).month, 2), 3)),
        Field::Month => by_table(&|days| civil_date(graph, days).month),
        Field::Week => by_table(&|days| quotient(graph, &plus(&day_of_year(graph, &thursday(days)), 6), 7)),
        Field::Day => by_table(&|days| civil_date(graph, days).day),
        Field::DayOfWeek => by_table(&|days| modulo(graph, &plus(days, 4), 7)),
        Field::IsoDayOfWeek => by_table(&|days| plus(&modulo(graph, &plus(days, 3), 7), 1)),
        Field::DayOfYear => by_table(&|days| day_of_year(graph, days)),
    }
}

/// Computes `date_trunc`, the first day of the period that holds the date. Returns `None` if the field names no such
/// period.
pub fn truncate(graph: &Graph, field: Field, days: &Int) -> Option<Int> {
    let first = match field {
        Field::Millennium => start_of_years(graph, days, 1_000, 1),
        Field::Century => start_of_years(graph, days, 100, 1),
        Field::Decade => start_of_years(graph, days, 10, 0),
        Field::Year => start_of_years(graph, days, 1, 0),
        Field::Quarter => start_of_months(graph, days, 3),
        Field::Month => start_of_months(graph, days, 1),
        Field::Week => monotone(days, |days| monday(graph, days)),
        Field::Day => days.clone(),
        Field::IsoYear | Field::DayOfWeek | Field::IsoDayOfWeek | Field::DayOfYear => return None,
    };
    Some(first.tight(graph))
}

/// Counts the whole periods of `years` years from the year `first_year` to the date.
fn whole_periods(graph: &Graph, days: &Int, years: i32, first_year: i32) -> Int {
    quotient(graph, &plus(&year(graph, days), -first_year), years)
}

/// Returns the first day of the date's period of `years` years. One such period starts with the year `first_year`.
fn start_of_years(graph: &Graph, days: &Int, years: i32, first_year: i32) -> Int {
    let first_day = |periods: &Int| new_year(graph, &plus(&periods.times(graph, &years.into()), first_year));
    monotone(days, |days| tabulated(graph, &whole_periods(graph, days, years, first_year), first_day))
}

/// Returns the first day of the date's period of `months` months.
fn start_of_months(graph: &Graph, days: &Int, months: i32) -> Int {
    monotone(days, |days| {
        let CivilDate { year, month, .. } = civil_date(graph, days);
        let month = tabulate(graph, &month, |month| (month - 1) / months * months + 1);
        CivilDate { year, month, day: Int::constant(1) }.to_days(graph)
    })
}

/// Returns the same day of a later or earlier month, or that month's last day if it is too short.
pub fn add_months(graph: &Graph, days: &Int, months: &Int) -> Int {
    if *months == Int::constant(0) {
        return days.clone();
    }
    let earliest = add_months_unbounded(graph, &constant(days.low()), &constant(months.low()));
    let latest = add_months_unbounded(graph, &constant(days.high()), &constant(months.high()));
    add_months_unbounded(graph, days, months).within(earliest.low(), latest.high()).tight(graph)
}

fn add_months_unbounded(graph: &Graph, days: &Int, months: &Int) -> Int {
    let date = civil_date(graph, days);
    let (years, month) = divide(graph, &plus(&date.month, -1).add(graph, months), 12);
    let year = date.year.add(graph, &years);
    let month = plus(&month, 1);
    let last = month_length(graph, &year, &month);
    let day = Int::select(graph, last.less(graph, &date.day), &last, &date.day);
    CivilDate { year, month, day }.to_days(graph)
}

/// Returns the date, and a bit that is set if the years 1 to 9999 have no such date.
pub fn make_date(graph: &Graph, year: &Int, month: &Int, day: &Int) -> (Int, Bit) {
    let parts = [(year, LAST_YEAR), (month, 12), (day, 31)];
    let in_range = graph.all(parts.map(|(part, last)| part.between(graph, &1.into(), &last.into())));
    if in_range == Bit::ZERO {
        return (Int::constant(0), Bit::ONE);
    }
    let [year, month, day] = parts.map(|(part, last)| assume(part, 1, last).tight(graph));
    let exists = graph.and_not(in_range, month_length(graph, &year, &month).less(graph, &day));
    let date = CivilDate { year, month, day };
    let earliest = date.bound(Int::low).to_days(graph);
    let latest = date.bound(Int::high).to_days(graph);
    let days = date.to_days(graph).within(earliest.low(), latest.high()).tight(graph);
    (days, graph.not(exists))
}

/// A date as its year, its month from 1 and its day from 1.
struct CivilDate {
    year: Int,
    month: Int,
    day: Int,
}

impl CivilDate {
    /// Returns the constant date whose fields are each at one `end` of their ranges.
    fn bound(&self, end: fn(&Int) -> &BigInt) -> CivilDate {
        CivilDate { year: constant(end(&self.year)), month: constant(end(&self.month)), day: constant(end(&self.day)) }
    }

    fn to_days(&self, graph: &Graph) -> Int {
        let is_before_march = Int::from_bit(self.month.less(graph, &Int::constant(3)));
        let to_march = tabulated(graph, &self.year.subtract(graph, &is_before_march), |year| {
            let centuries = quotient(graph, year, 100);
            let julian = WeightedSum::default().with(year, 365).with(&year.shift_right(graph, 2), 1);
            julian.with(&centuries, -1).with(&centuries.shift_right(graph, 2), 1).finish(graph)
        });
        let to_month = tabulate(graph, &self.month, |month| days_before((month + 9) % 12));
        let days = WeightedSum::default().with(&to_march, 1).with(&to_month, 1).with(&self.day, 1).finish(graph);
        plus(&days, -EPOCH - 1)
    }
}

/// Counts the days from the first of March to the month that many later.
fn days_before(months: BigInt) -> BigInt {
    (months * 153 + 2) / 5
}

fn civil_date(graph: &Graph, days: &Int) -> CivilDate {
    // Counted in quarters of a day, all centuries have one length, and so have all years.
    let split = |days: &Int, quarters: i32| {
        let (whole, rest) = divide(graph, &plus(&days.times(graph, &4.into()), 3), quarters);
        (whole, rest.shift_right(graph, 2))
    };
    let (century, of_century) = split(&plus(days, EPOCH), DAYS_IN_400_YEARS);
    let (years, since_march) = split(&of_century, DAYS_IN_4_YEARS);
    let months = |days: &BigInt| -> BigInt { (days * 5 + 2) / 153 };
    let next_year = tabulate(graph, &since_march, |days| months(days) / 10);
    CivilDate {
        year: WeightedSum::default().with(&century, 100).with(&years, 1).with(&next_year, 1).finish(graph),
        month: tabulate(graph, &since_march, |days| (months(days) + 2) % 12 + 1),
        day: tabulate(graph, &since_march, |days| days - days_before(months(days)) + 1),
    }
}

fn year(graph: &Graph, days: &Int) -> Int {
    monotone(days, |days| year_unbounded(graph, days)).tight(graph)
}

/// Returns the year. Over a short range, it looks up the year in which the date's run of days starts, and adds one if
/// the date is past that year's end.
fn year_unbounded(graph: &Graph, days: &Int) -> Int {
    if days.as_constant().is_some() || days.high() - days.low() >= BigInt::from(MAX_RUNS << RUN_BITS) {
        return civil_date(graph, days).year;
    }
    let days = days.tight(graph);
    let since_offset = days.plus(&-days.offset());
    let run = since_offset.shift_right(graph, RUN_BITS);
    let first_day = |run: &BigInt| Int::constant(days.offset() + (run << RUN_BITS));
    let first_year = |run: &BigInt| civil_date(graph, &first_day(run)).year;
    let last_of_year = tabulate(graph, &run, |run| {
        let days_left = new_year(graph, &plus(&first_year(run), 1)).low() - first_day(run).low() - 1;
        at_most(&days_left, (1 << RUN_BITS) - 1).into()
    });
    let within_run = Int::unsigned(days.bits().iter().copied().take(RUN_BITS).collect());
    let is_next_year = Int::from_bit(last_of_year.less(graph, &within_run));
    tabulate(graph, &run, |run| first_year(run).low().clone()).add(graph, &is_next_year)
}

fn new_year(graph: &Graph, year: &Int) -> Int {
    CivilDate { year: year.clone(), month: Int::constant(1), day: Int::constant(1) }.to_days(graph)
}

fn day_of_year(graph: &Graph, days: &Int) -> Int {
    let since = days.subtract(graph, &new_year(graph, &year(graph, days)));
    plus(&assume(&since, 0, 365).tight(graph), 1)
}

/// Returns the first day of the date's ISO week.
fn monday(graph: &Graph, days: &Int) -> Int {
    // 1970-01-01 was a Thursday.
    plus(&quotient(graph, &plus(days, 3), 7).times(graph, &7.into()), -3)
}

fn month_length(graph: &Graph, year: &Int, month: &Int) -> Int {
    let leap = tabulated(graph, year, |year| {
        let (centuries, years) = divide(graph, year, 100);
        // The last year of a century is a leap year only if its hundreds divide by four.
        let deciding = Int::select(graph, years.is_zero(graph), &centuries, &years);
        Int::from_bit(modulo(graph, &deciding, 4).is_zero(graph))
    });
    let leap_day = graph.and(leap.equal(graph, &Int::constant(1)), month.equal(graph, &Int::constant(2)));
    let usual = tabulate(graph, month, |month| MONTH_LENGTHS[at_most(&(month - 1), 11)].into());
    assume(&usual.add(graph, &Int::from_bit(leap_day)), 28, 31)
}

/// Applies a non-decreasing function, and bounds the result by its values at the ends of the argument's range.
fn monotone(argument: &Int, function: impl Fn(&Int) -> Int) -> Int {
    if argument.as_constant().is_some() {
        return function(argument);
    }
    let low = function(&constant(argument.low()));
    let high = function(&constant(argument.high()));
    function(argument).within(low.low(), high.high())
}

/// Applies a function, as a lookup table if its argument has few values.
fn tabulated(graph: &Graph, argument: &Int, function: impl Fn(&Int) -> Int) -> Int {
    let Some(values) = few_values(argument) else { return function(argument) };
    let entries: Vec<BigInt> = values.map(|value| function(&value).low().clone()).collect();
    look_up(graph, argument, &entries)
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

fn modulo(graph: &Graph, int: &Int, divisor: i32) -> Int {
    let (_, remainder) = divide(graph, int, divisor);
    remainder
}
