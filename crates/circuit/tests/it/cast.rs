//! Tests the casts to and from text.

use chrono::{DateTime, NaiveDate};
use num_bigint::BigInt;
use orq_circuit::{Bit, Text};
use proptest::prelude::*;
use proptest::sample::select;

use crate::calendar::{DAYS, date};
use crate::evaluator::{Evaluator, seeded};

fn number(text: &str, scale: usize, digits: u32, allow_point: bool) -> Option<BigInt> {
    let text = text.trim();
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').filter(|_| allow_point).unwrap_or((unsigned, ""));
    let all = format!("{whole}{fraction}");
    if all.is_empty() || !all.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let tenths: BigInt = format!("{all}{}", "0".repeat(scale + 1))[..whole.len() + scale + 1].parse().unwrap();
    let units: BigInt = (tenths + 5) / 10;
    (units < BigInt::from(10).pow(digits)).then(|| if text.starts_with('-') { -units } else { units })
}

fn numeral() -> impl Strategy<Value = String> {
    let run = |of: &'static [char], most| prop::collection::vec(select(of), 0..=most).prop_map(String::from_iter);
    let digits = || run(&['0', '0', '1', '4', '5', '9', '9', '9'], 5);
    let sound = [run(&[' ', '\t'], 2), run(&['-', '+'], 1), digits(), run(&['.'], 1), digits(), run(&[' ', '\n'], 2)];
    prop_oneof![3 => sound.prop_map(|parts| parts.concat()), 1 => run(&['1', '0', '.', '-', ' ', ':', '/', 'é'], 5)]
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn numbers_from_text(
        value in numeral(), scale in 0..8u32, digits in 1..14u32, allow_point: bool,
        spare in prop::option::weighted(0.8, 0..5usize), shallow: bool,
    ) {
        let eval = Evaluator::new(shallow);
        let text = spare.map_or_else(|| Text::constant(&value), |spare| eval.text(&value, spare));
        let (units, fault) = text.to_number(&eval.graph, scale, digits, allow_point);
        let wanted = number(&value, scale as usize, digits, allow_point);
        prop_assert!(spare.is_some() || (units.as_constant().is_some() && fault == Bit::constant(wanted.is_none())));
        prop_assert_eq!((!eval.read_bit(fault)).then(|| eval.read(&units)), wanted);
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn numbers_as_text(
        bits: i128, shift in 1..128u32, spread in select(&[0i128, 3, 999, 1 << 90][..]),
        scale in 0..6usize, shallow: bool,
    ) {
        let eval = Evaluator::new(shallow);
        let units = bits >> shift;
        let text = Text::from_number(&eval.graph, &eval.int(units, units - spread, units + spread), scale as u32);
        let mut wanted = format!("{}{:02$}", if units < 0 { "-" } else { "" }, units.abs(), scale + 1);
        if scale > 0 {
            wanted.insert(wanted.len() - scale, '.');
        }
        prop_assert_eq!(eval.read_text(&text), wanted);
        prop_assert!(spread > 0 || text.as_constant().is_some());
    }

    #[test]
    fn dates_as_text(days in DAYS, micros in 0..86_400_000_000i64, round in 0..9u32, hidden: bool, shallow: bool) {
        const DAY: i64 = 86_400_000_000;
        let eval = Evaluator::new(shallow);
        let (low, high) = if hidden { DAYS.into_inner() } else { (days, days) };
        let text = Text::from_date(&eval.graph, &eval.int(days, low, high));
        prop_assert_eq!((eval.read_text(&text), text.max_bytes()), (date(days).to_string(), 10));

        let micros = days * DAY + micros - micros % 10i64.pow(round);
        let (low, high) = if hidden { (low * DAY, high * DAY + DAY - 1) } else { (micros, micros) };
        let text = Text::from_timestamp(&eval.graph, &eval.int(micros, low, high));
        let wanted = DateTime::from_timestamp_micros(micros).unwrap().naive_utc().to_string();
        let wanted = if wanted.contains('.') { wanted.trim_end_matches('0') } else { &wanted };
        prop_assert_eq!(eval.read_text(&text), wanted);
    }

    #[test]
    fn dates_from_text(year in 0..10_000i32, month in 0..14u32, day in 0..33u32, blanks in 0..3usize, shallow: bool) {
        let eval = Evaluator::new(shallow);
        let value = format!("{0}{year:04}-{month:02}-{day:02}{0}", " ".repeat(blanks));
        for text in [eval.text(&value, 2), Text::constant(&value)] {
            let (days, fault) = text.to_date(&eval.graph);
            let got = (!eval.read_bit(fault)).then(|| date(eval.read(&days).try_into().unwrap()));
            prop_assert_eq!(got, NaiveDate::from_ymd_opt(year, month, day).filter(|_| year > 0));
        }
    }
}

#[test]
fn malformed_dates() {
    for value in ["", "2024-02", "2024-02-291", "2024/02/09", "2O24-02-09", "2024-02-09 x", "2024-0:-09", "0000-01-01"]
    {
        let eval = Evaluator::new(false);
        assert!(eval.read_bit(eval.text(value, 0).to_date(&eval.graph).1), "{value}");
        assert_eq!(Text::constant(value).to_date(&eval.graph).1, Bit::ONE, "{value}");
    }
}
