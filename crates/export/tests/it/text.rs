//! The formats that are returned as text: the terminal's table, JSON and CSV.
use std::fmt::Write;

use orq_catalog::{SqlType, Value, parse_date, parse_timestamp};
use orq_error::steers_terminal;
use orq_export::{Heading, Rows, csv_notes, for_terminal, table};

use crate::{TEXT, headings, in_pairs, number};

const MONEY: SqlType = SqlType::Decimal { precision: 8, scale: 2 };
const STEERING: &str = "\x1b[2J\u{9b}1m\u{202e}abc\r\n\x7f\"\\";

/// Returns the text and its notes, which must be the same for whole rows and for batches.
fn csv(columns: &[Heading], rows: &[Vec<Value>], raw: bool) -> (String, Vec<String>) {
    let write = |rows: Rows<'_>| {
        let mut out = String::new();
        orq_export::csv(columns, rows, raw, |text| out.write_str(text)).unwrap();
        (out, csv_notes(columns, rows, raw))
    };
    let whole = write(Rows::Whole(rows));
    assert_eq!(write(Rows::InBatches(&in_pairs(rows))), whole);
    whole
}

fn json(columns: &[Heading], rows: &[Vec<Value>]) -> String {
    let mut out = String::new();
    orq_export::json(columns, Rows::InBatches(&in_pairs(rows)), &[], |text| out.write_str(text)).unwrap();
    out
}

#[test]
fn a_table_aligns_numbers_and_shows_null() {
    let rows = [
        vec!["Zürich".into(), number("1234.50")],
        vec![Value::Null, number("-7.25")],
        vec!["NULL".into(), Value::Null],
    ];
    let expected = "\
┌────────┬─────────┐
│ town   ┆     pay │
╞════════╪═════════╡
│ Zürich ┆ 1234.50 │
│ NULL   ┆   -7.25 │
│ 'NULL' ┆    NULL │
└────────┴─────────┘
(3 rows)
";
    assert_eq!(table(&headings(&[("town", TEXT), ("pay", MONEY)]), &rows), expected);
    assert!(table(&headings(&[("town", TEXT)]), &[]).ends_with("(0 rows)\n"));
}

#[test]
fn nothing_steers_the_terminal() {
    let columns = headings(&[(STEERING, TEXT)]);
    let rows = [vec![STEERING.into()]];
    for shown in [table(&columns, &rows), json(&columns, &rows), for_terminal(&csv(&columns, &rows, false).0)] {
        assert!(!shown.contains(|c| c != '\n' && steers_terminal(c)), "{shown:?}");
    }
    let parsed: serde_json::Value = serde_json::from_str(&json(&columns, &rows)).unwrap();
    assert_eq!((&parsed["columns"][0]["name"], &parsed["rows"][0][0]), (&STEERING.into(), &STEERING.into()));
}

#[test]
fn json_keeps_exact_digits() {
    let columns = headings(&[("n", SqlType::Numeric { scale: 2 }), ("d", SqlType::Date), ("t", SqlType::Timestamp)]);
    let moment = Value::Timestamp(parse_timestamp("2024-02-29 13:00:00").unwrap());
    let rows = [
        vec![
            number("-123456789012345678901234567890123456789.10"),
            Value::Date(parse_date("2024-02-29").unwrap()),
            moment,
        ],
        vec![number("0.05"), Value::Null, Value::Null],
    ];
    let expected = concat!(
        r#"{"columns":[{"name":"n","type":"NUMERIC"},{"name":"d","type":"DATE"},{"name":"t","type":"TIMESTAMP"}],"#,
        r#""rows":[[-123456789012345678901234567890123456789.10,"2024-02-29","2024-02-29 13:00:00"],[0.05,null,null]]}"#,
        "\n"
    );
    assert_eq!(json(&columns, &rows), expected);
}

#[test]
fn csv_tells_null_from_an_empty_string() {
    let rows =
        [vec![Value::Null, number("-2.00")], vec!["".into(), Value::Null], vec!["a,\"b\"".into(), number("1.00")]];
    let (text, notes) = csv(&headings(&[("a", TEXT), ("b", MONEY)]), &rows, false);
    assert_eq!((text.as_str(), notes.len()), ("a,b\n,-2.00\n\"\",\n\"a,\"\"b\"\"\",1.00\n", 0));
}

#[test]
fn csv_guards_formulas_but_not_phone_numbers() {
    let columns = headings(&[("=A1", TEXT)]);
    let texts = ["=1+1", "@SUM(A1)", "-A1", "\t+cmd|x", "x;=1", "+41 (44) 555-01-02", "-5"];
    let rows: Vec<_> = texts.iter().map(|text| vec![Value::from(*text)]).collect();
    let (text, notes) = csv(&columns, &rows, false);
    assert_eq!(text, "'=A1\n'=1+1\n'@SUM(A1)\n'-A1\n\"'\t+cmd|x\"\n\"x;=1\"\n+41 (44) 555-01-02\n-5\n");
    assert!(notes[0].starts_with("5 texts") && notes[0].contains("--raw"));
    let (text, notes) = csv(&columns, &rows, true);
    assert!(!text.contains('\'') && notes.is_empty());
}
