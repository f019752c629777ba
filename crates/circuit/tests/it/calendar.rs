//! Tests the circuits on dates against `chrono`.

use std::ops::RangeInclusive;

use chrono::{Datelike, Months, NaiveDate, TimeDelta};
use num_bigint::BigInt;
use orq_circuit::Int;
use orq_circuit::calendar::{Field, add_months, extract, make_date, truncate};
use proptest::prelude::*;
use proptest::sample::select;

use crate::evaluator::{Evaluator, seeded};

/// The days from 0001-01-01 to 9999-12-31.
pub const DAYS: RangeInclusive<i64> = -719_162..=2_932_896;

pub fn date(days: i64) -> NaiveDate {
    NaiveDate::default() + TimeDelta::days(days)
}

fn days_of(date: NaiveDate) -> i64 {
    (date - NaiveDate::default()).num_days()
}

fn first_of(year: i32, month: u32) -> i64 {
    days_of(NaiveDate::from_ymd_opt(year, month, 1).unwrap())
}

fn year() -> impl Strategy<Value = i32> {
    prop_oneof![1..10_000, (1..100).prop_map(|century| century * 100), 1_968..2_002]
}

/// Draws a day, often one next to the turn of a year or the end of February.
fn day() -> impl Strategy<Value = i64> {
    let near = (year(), select(&[1, 3, 12][..]), -4..33i64).prop_map(|(year, month, by)| first_of(year, month) + by);
    prop_oneof![DAYS, near.prop_map(|days| days.max(*DAYS.start()))]
}

/// Draws how far a range reaches below and above its value.
fn reach() -> impl Strategy<Value = (i64, i64)> {
    select(&[0i64, 0, 20, 3_000, 30_000, 4_000_000][..]).prop_flat_map(|most| (0..=most, 0..=most))
}

fn around(eval: &Evaluator, value: i64, reach: (i64, i64)) -> Int {
    let (below, above) = reach;
    eval.int(value, value - below, value + above)
}

proptest! {
    #![proptest_config(seeded(250))]

    #[test]
    fn fields(days in day(), (below, above) in reach(), shallow: bool) {
        let eval = Evaluator::new(shallow);
        let date = date(days);
        let g = &eval.graph;
        let x = around(&eval, days, (below, above));
        let year = date.year();
        let weekday = date.weekday().number_from_monday();
        let cases = [
            (Field::Millennium, (year + 999) / 1000, Some(first_of((year - 1) / 1000 * 1000 + 1, 1))),
            (Field::Century, (year + 99) / 100, Some(first_of((year - 1) / 100 * 100 + 1, 1))),
            (Field::Decade, year / 10, Some(first_of(year / 10 * 10, 1))),
            (Field::Year, year, Some(first_of(year, 1))),
            (Field::IsoYear, date.iso_week().year(), None),
            (Field::Quarter, date.month0() as i32 / 3 + 1, Some(first_of(year, date.month0() / 3 * 3 + 1))),
            (Field::Month, date.month() as i32, Some(first_of(year, date.month()))),
            (Field::Week, date.iso_week().week() as i32, Some(days + 1 - i64::from(weekday))),
            (Field::Day, date.day() as i32, Some(days)),
            (Field::DayOfWeek, weekday as i32 % 7, None),
            (Field::IsoDayOfWeek, weekday as i32, None),
            (Field::DayOfYear, date.ordinal() as i32, None),
        ];
        for (field, part, first) in cases {
            let got = extract(g, field, &x);
            prop_assert_eq!(eval.read(&got), BigInt::from(part), "{:?}", field);
            prop_assert!(below + above > 0 || got.as_constant().is_some());
            prop_assert_eq!(truncate(g, field, &x).map(|got| eval.read(&got)), first.map(BigInt::from), "{:?}", field);
        }
    }

    #[test]
    fn months(
        days in day(), months in prop_oneof![-14..14i64, -5_000..5_000i64], reach in [reach(), reach()], shallow: bool,
    ) {
        let eval = Evaluator::new(shallow);
        let x = around(&eval, days, reach[0]);
        let by = around(&eval, months, reach[1]);
        let step = Months::new(months.unsigned_abs() as u32);
        let wanted = if months < 0 { date(days) - step } else { date(days) + step };
        prop_assert_eq!(eval.read(&add_months(&eval.graph, &x, &by)), BigInt::from(days_of(wanted)));
    }

    #[test]
    fn made_dates(
        year in prop_oneof![9 => year(), 1 => select(&[-1, 0, 10_000][..])], month in prop_oneof![Just(2), -1..14i32],
        day in prop_oneof![28..33i32, -1..28], reach in [reach(), reach(), reach()], shallow: bool,
    ) {
        let eval = Evaluator::new(shallow);
        let int = |value: i32, reach| around(&eval, value.into(), reach);
        let (days, fault) = make_date(&eval.graph, &int(year, reach[0]), &int(month, reach[1]), &int(day, reach[2]));
        let wanted = NaiveDate::from_ymd_opt(year, month as u32, day as u32).filter(|_| (1..10_000).contains(&year));
        prop_assert_eq!((!eval.read_bit(fault)).then(|| eval.read(&days)), wanted.map(|date| days_of(date).into()));
    }
}

#[test]
fn a_few_years_are_cheap_and_tight() {
    let low = first_of(2019, 1);
    let high = first_of(2026, 1) - 1;
    for days in (2020..=2026).flat_map(|year| [first_of(year - 1, 1), first_of(year, 1) - 1]) {
        let eval = Evaluator::new(false);
        let year = extract(&eval.graph, Field::Year, &eval.int(days, low, high));
        assert_eq!(eval.read(&year), date(days).year().into());
        assert_eq!((year.low(), year.high(), year.bits().len()), (&2019.into(), &2025.into(), 3));
        assert!(eval.and_gates(year.bits()) <= 25);
    }
}
