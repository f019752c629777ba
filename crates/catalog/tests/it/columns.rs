//! Tests the encoding of an owner's values, and the checks on them.

use orq_catalog::{ColumnData, Origin, TableData, Value};
use proptest::prelude::*;

use crate::table;

fn number(text: &str) -> Value {
    Value::Number(text.parse().unwrap())
}

fn column(definition: &str) -> ColumnData {
    ColumnData::new(&table(&format!("x {definition}")).columns[0])
}

#[test]
fn codes_are_compact_and_zero_under_null() {
    let mut range = column("INT CHECK (x BETWEEN -5 AND 300)");
    for value in [295.into(), Value::Null, (-5).into()] {
        range.push_value(&value).unwrap();
    }
    assert_eq!((range.codes(), range.nulls()), (&[44, 1, 0, 0, 0, 0][..], &[false, true, false][..]));
    assert_eq!([0, 1, 2].map(|row| range.units(row)), [295, 0, -5]);

    let mut text = column("VARCHAR(3)");
    text.push_text("é").unwrap();
    assert_eq!((text.codes(), text.value(0)), (&[0xc3, 0xa9, 0][..], "é".into()));

    let mut single = column("TEXT CHECK (x = 'only')");
    single.push_text("only").unwrap();
    assert_eq!((single.bytes_per_row(), single.rows(), single.value(0)), (0, 1, "only".into()));
}

#[test]
fn the_widest_decimal_keeps_both_ends() {
    let mut data = column("DECIMAL(38,0)");
    let ends = [1 - 10i128.pow(38), 10i128.pow(38) - 1];
    for units in ends {
        data.push_units(units).unwrap();
    }
    assert_eq!([data.units(0), data.units(1)], ends);
}

#[test]
fn a_misfit_shows_its_bound_and_changes_nothing() {
    for (definition, value, message) in [
        ("SMALLINT", 40_000.into(), "-32768 to 32767"),
        ("BIGINT", number("1e60"), "range of BIGINT"),
        ("DECIMAL(4,1) CHECK (x > 0)", 0.into(), "CHECK, which allows 0.1 to 999.9"),
        ("DECIMAL(4,1)", number("0.25"), "not rounded"),
        ("INT CHECK (x IN (1, 5))", 3.into(), "allows 1, 5"),
        ("INT NOT NULL", Value::Null, "NOT NULL"),
        ("VARCHAR(2)", "éa".into(), "3 bytes"),
        ("TEXT", "a\0".into(), "NUL"),
        ("TEXT CHECK (x IN ('a'))", "\x1b".into(), "'\\u{1b}' fails"),
        ("DATE", Value::Timestamp(1), "not a value of type DATE"),
    ] {
        let mut data = column(definition);
        let misfit = data.push_value(&value).unwrap_err().to_string();
        assert!(misfit.contains(message), "{misfit}");
        assert_eq!((data.rows(), data.codes().len()), (0, 0));
    }
}

#[test]
fn only_a_double_is_rounded() {
    let mut data = column("REAL");
    data.push_value(&number("-0.1234567890125")).unwrap();
    assert_eq!(data.value(0), number("-0.123456789013"));
}

#[test]
fn places_follow_gaps_in_the_lines() {
    let mut origin = Origin::new("pay.csv", "line");
    let lines = [2, 3, 7, 8, 10];
    for (row, line) in lines.iter().enumerate() {
        origin.record(row, *line);
    }
    assert_eq!([0, 1, 2, 3, 4].map(|row| origin.line(row)), lines);
}

#[test]
fn rows_are_refused_with_their_place() {
    let table = table("id INT PRIMARY KEY");
    let refusal = |rows: Vec<Vec<Value>>| TableData::from_rows(&table, rows).unwrap_err().to_string();
    assert_eq!(
        refusal(vec![vec![7.into()], vec![8.into()], vec![7.into()]]),
        "table t, row 3: the key (id) = (7) must be unique, but is also on row 1"
    );
    assert!(refusal(vec![vec![Value::Null]]).starts_with("table t, row 1, column id"));
    assert!(refusal(vec![vec![]]).contains("0 values for 1"));
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn keys_collide_exactly_when_equal_and_not_null(
        keys in prop::collection::vec((prop::option::of(254..258i32), prop::option::of("[ab]{0,2}")), 0..9),
    ) {
        let rows = keys.iter().cloned().map(|(a, b)| [Value::from(a), Value::from(b)]);
        let has_no_null = |row: usize| keys[row].0.is_some() && keys[row].1.is_some();
        let collides = (0..keys.len()).any(|row| has_no_null(row) && keys[..row].contains(&keys[row]));
        let table = table("a INT CHECK (a >= 254), b VARCHAR(2), UNIQUE (a, b)");
        prop_assert_eq!(TableData::from_rows(&table, rows).is_err(), collides);
    }
}
