//! Tests the validation of results against the published answers.

use orq_tpch::{QUERIES, check_answer};
use tpchgen::q_and_a::answers_sf1;

/// The published rows, with made-up last digits where the keys lack them.
fn published(number: usize) -> Vec<Vec<String>> {
    let lines = answers_sf1::answer(number as i32).unwrap().trim().lines().skip(1);
    let mut rows: Vec<Vec<String>> =
        lines.map(|line| line.split('|').map(|cell| cell.trim().into()).collect()).collect();
    if number == 11 {
        for row in &mut rows {
            row[0] += "42";
        }
    }
    rows
}

fn with_first_row(number: usize, column: usize, value: &str) -> Result<(), String> {
    let mut rows = published(number);
    rows[0][column] = value.into();
    check_answer(number, &rows)
}

#[test]
fn the_published_answers_pass_and_no_column_goes_unchecked() {
    for number in QUERIES {
        let rows = published(number);
        assert_eq!(check_answer(number, &rows), Ok(()));
        for (column, value) in rows[0].iter().enumerate() {
            for wrong in [&format!("99{value}"), "", "NaN"] {
                assert!(with_first_row(number, column, wrong).is_err(), "query {number}, column {column}");
            }
        }
    }
}

#[test]
fn each_kind_of_value_has_its_tolerance() {
    for (number, column, right, wrong) in [
        (1, 2, "37734107", "37734108"),
        (1, 8, "0.049985", "0.056"),
        (1, 9, "1478493", "1478494"),
        (2, 0, "9938.530", "9938.531"),
        (6, 0, "123141178.2", "123141178.3"),
        (8, 1, "0.034436", "0.035001"),
        (11, 0, "129760", "1297"),
        (17, 0, "348406.054286", "348600"),
    ] {
        assert_eq!(with_first_row(number, column, right), Ok(()));
        assert!(with_first_row(number, column, wrong).is_err(), "query {number}: {wrong}");
    }
}

#[test]
fn a_wrong_shape_or_order_is_named() {
    let mut rows = published(5);
    assert_eq!(check_answer(5, &rows[1..]), Err("4 rows, but the answer has 5".into()));
    rows.swap(0, 1);
    assert_eq!(check_answer(5, &rows), Err("row 1 has `VIETNAM` for n_name, but the answer has `INDONESIA`".into()));
    rows[0].pop();
    assert_eq!(check_answer(5, &rows), Err("row 1 has 1 columns, but the answer has 2".into()));
    assert!(check_answer(0, &[]).is_err() && check_answer(23, &[]).is_err());
}
