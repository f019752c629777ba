//! Tests the reading and writing of decimals, dates and timestamps.

use orq_catalog::{Decimal, SqlType, Value, closest, parse_date, parse_timestamp};
use proptest::prelude::*;

fn decimal(text: &str) -> Decimal {
    text.parse().unwrap()
}

#[test]
fn decimals_keep_their_digits() {
    for (written, shown) in [("-.05", "-0.05"), ("+1.50", "1.50"), ("1e3", "1000"), ("12.5E-3", "0.0125"), ("7.", "7")]
    {
        assert_eq!(decimal(written).to_string(), shown);
    }
    for bad in ["", ".", "-", "1e", "--1", "1_0", "1.2.3", "1e99999999999", "1e1001", "NaN"] {
        assert!(bad.parse::<Decimal>().is_err(), "{bad}");
    }
}

#[test]
fn rescaling_is_exact_and_rounding_goes_away_from_zero() {
    assert_eq!(decimal("-1.500").rescale(1), Some(decimal("-1.5")));
    assert_eq!(decimal("-1.55").rescale(1), None);
    assert_eq!(["-1.55", "1.55", "-1.54"].map(|text| decimal(text).round(1)), ["-1.6", "1.6", "-1.5"].map(decimal));
    assert_eq!(Value::from_units(SqlType::Double, 2_500_000_000_000i64.into()).to_string(), "2.5");
}

#[test]
fn the_calendar_runs_from_year_1_to_9999() {
    let ends = ["0001-01-01", "9999-12-31"].map(|text| i128::from(parse_date(text).unwrap()));
    assert_eq!(SqlType::Date.unit_range(), Some(ends.into()));
    assert_eq!(parse_date("1970-01-02"), Some(1));
    assert_eq!(parse_timestamp("1969-12-31T23:59:59.75"), Some(-250_000));
    for bad in ["0000-01-01", "2023-02-29", "24-01-01", "2024-01-01 24:00", "2024-01-01 1:00:00.0000001", "2024-+1-01"]
    {
        assert_eq!(parse_timestamp(bad), None, "{bad}");
    }
}

#[test]
fn only_near_names_are_suggested() {
    assert_eq!(closest("amuont", ["id", "amount"]), Some("amount"));
    assert_eq!(closest("salary", ["id", "amount"]), None);
}

proptest! {
    #![proptest_config(crate::seeded(500))]

    #[test]
    fn what_is_shown_reads_back(
        units: i128, scale in 0..45u32, micros in -62_135_596_800_000_000..253_402_300_800_000_000i64,
    ) {
        let number = Decimal::new(units, scale);
        prop_assert_eq!(decimal(&number.to_string()), number);
        prop_assert_eq!(parse_timestamp(&Value::Timestamp(micros).to_string()), Some(micros));
    }
}
