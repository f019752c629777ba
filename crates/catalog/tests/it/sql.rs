//! Tests the parser at and past its limits.

use orq_catalog::{MAX_CHAIN, MAX_NESTING, Schema, SqlError, parse_sql, with_deep_stack};
use proptest::prelude::*;

fn parse(sql: &str) -> Result<usize, SqlError> {
    with_deep_stack(|| parse_sql(sql).map(|statements| statements.len()))
}

fn nested(open: &str, core: &str, close: &str, depth: usize) -> String {
    format!("{}{core}{}", open.repeat(depth), close.repeat(depth))
}

#[test]
fn an_error_points_into_its_line() {
    let sql = "SELECT 1;\nSELECT\t'\x1b' FROM t WHERE a b";
    assert_eq!(
        parse(sql).unwrap_err().render(sql),
        "syntax error: expected end of statement, found b\n  at line 2, column 27\n  \
         | SELECT '\\u{1b}' FROM t WHERE a b\n  |                                ^"
    );
    let long = format!("SELECT {} FROM t WHERE )", "a, ".repeat(500) + "b");
    assert!(parse(&long).unwrap_err().render(&long).len() < 400);
}

#[test]
fn what_is_within_the_limits_parses() {
    for sql in [
        format!("SELECT {}", nested("(", "1", ")", MAX_NESTING)),
        format!("SELECT {}", nested("CASE WHEN a THEN ", "1", " END", MAX_NESTING)),
        nested("SELECT * FROM (", "SELECT 1", ") t", MAX_NESTING),
        format!("SELECT a{}", " + a".repeat(MAX_CHAIN)),
        format!("SELECT a = 0{}", " OR a = -1 AND b BETWEEN 1 AND 2".repeat(MAX_CHAIN - 5)),
        format!("SELECT a IN (0{})", ", -1".repeat(50_000)),
        format!("VALUES (0, 'a'){}", ", (-1, 'b')".repeat(20_000)),
        format!("SELECT CASE {} END", "WHEN a = 1 THEN -1 ".repeat(5000)),
    ] {
        assert_eq!(parse(&sql), Ok(1), "{}", &sql[..60]);
    }
    assert_eq!(parse(&"SELECT 1 + 1;".repeat(3000)), Ok(3000));
}

#[test]
fn what_is_past_a_limit_is_refused() {
    for sql in [
        format!("SELECT {}", nested("(", "1", ")", MAX_NESTING + 1)),
        format!("SELECT {}", "CASE WHEN a THEN ".repeat(MAX_NESTING + 1)),
        format!("SELECT a{}", " + a".repeat(MAX_CHAIN + 1)),
        format!("SELECT a{}", " + a".repeat(1_000_000)),
        format!("SELECT {}a", "NOT ".repeat(50_000)),
        format!("SELECT a{}", "::int".repeat(50_000)),
        format!("SELECT a::int{}", "[]".repeat(50_000)),
        format!("SELECT a{}", " + t.when".repeat(20_000)),
        format!("SELECT 1, 2{}", " UNION SELECT 1, 2".repeat(MAX_CHAIN + 1)),
        format!("SELECT {}", nested("(", "a", &(" + a".repeat(100) + ")"), 100)),
        format!("SELECT {}", nested("CAST(", &"1, ".repeat(50_000), ")", 100)),
        format!("{}SELECT 1", "EXPLAIN PREPARE a AS ".repeat(20_000)),
    ] {
        let error = parse(&sql).unwrap_err();
        assert!(error.is_refusal() && error.message.contains("limit"), "{}: {error}", &sql[..60]);
    }
}

/// A parser that tries two readings at each level would take 2^60 steps on these, and the test would never end.
#[test]
fn backtracking_does_not_multiply() {
    let forms = [
        ("(", ")"),
        ("((SELECT ", "))"),
        ("CAST(", " AS INT)"),
        ("CAST(", ")"),
        ("CASE ", " END"),
        ("CASE (", ")"),
        ("NOT (", ")"),
        ("a IN (", ")"),
        ("a IN ((", "), 1)"),
        ("a IN ((SELECT ", "), 1)"),
        ("f(", ")"),
        ("f(a => ", ")"),
        ("POSITION(", ")"),
        ("POSITION(", " IN a)"),
        ("SUBSTRING(", ")"),
        ("TRIM(", ")"),
        ("CEIL(", ", 1, 2)"),
        ("EXTRACT(", ")"),
        ("OVERLAY(", ")"),
        ("CONVERT(", ")"),
        ("INTERVAL (", ")"),
        ("INTERVAL ", ""),
        ("ARRAY[", "]"),
        ("ARRAY(", ")"),
        ("EXISTS (", ")"),
        ("a[", "]"),
        ("a.b(", ").c"),
        ("a = ANY(", ")"),
        ("f() OVER (ORDER BY ", ")"),
        ("(SELECT 1 FROM ((SELECT ", ") a JOIN b ON true))"),
        ("(SELECT 1 FROM (((SELECT ", ") a) JOIN b ON true))"),
        ("((SELECT ", ") + 1)"),
        ("a = ANY((SELECT ", ") + 1)"),
        ("f((SELECT ", "), 1)"),
        ("DECIMAL(", ")"),
        ("(SELECT 1 LIMIT ", ")"),
        ("(SELECT 1 GROUP BY (", "))"),
        ("(SELECT ", ".*)"),
        ("CURRENT_TIME(", ")"),
    ];
    for (open, close) in forms {
        for (core, close) in [("1", close), ("1 +", close), ("1", "")] {
            let outcome = parse(&format!("SELECT {}", nested(open, core, close, 60)));
            assert!(outcome.is_err() || core == "1", "{open}");
        }
    }
}

const WORDS: &str = "\
    CREATE TABLE VIEW INDEX UNIQUE ALTER ADD ON AS t x x x ( ( ) ) , , ; . INT TEXT DATE DECIMAL(38,38) \
    CHECK PRIMARY KEY FOREIGN REFERENCES NOT NULL IS IN BETWEEN AND OR = < >= <> - :: 0 1e999 2.5 '' 'é' '2024-02-29' \
    SELECT FROM CASE END octet_length CAST ANY ARRAY [ ] \" ' \n /* $$";

proptest! {
    #![proptest_config(crate::seeded(1500))]

    #[test]
    fn no_text_causes_a_panic(
        start in prop::sample::select(&["", "SELECT ", "CREATE TABLE t (x ", "CREATE TABLE t (x INT CHECK (x "][..]),
        words in prop::collection::vec(prop::sample::select(WORDS.split(' ').collect::<Vec<_>>()), 0..8),
        end in prop_oneof![Just("))".to_owned()), Just(")".to_owned()), any::<String>()],
    ) {
        let sql = format!("{start}{}{end}", words.join(" "));
        if let Err(error) = Schema::parse(&sql, 64) {
            prop_assert!(!error.render(&sql).contains(|c: char| c.is_control() && c != '\n'));
        }
    }
}
