//! Tests that the generated files agree with the schema.

use std::collections::HashSet;
use std::fs;
use std::io::ErrorKind;

use orq_tpch::{Format, generate, row_counts, schema, schema_without_keys};

/// A table's name, and the lines that define its columns and keys.
fn definitions(schema: &str) -> impl Iterator<Item = (&str, Vec<&str>)> {
    schema.split_terminator("\n);\n").map(|statement| {
        let (name, body) = statement.strip_prefix("CREATE TABLE ").unwrap().split_once(" (\n  ").unwrap();
        (name, body.split(",\n  ").collect())
    })
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}

fn assert_fits(definition: &str, values: &HashSet<&str>) {
    if let Some(bytes) = between(definition, "VARCHAR(", ")") {
        assert!(values.iter().all(|value| value.len() <= bytes.parse().unwrap()), "{definition}");
    }
    if let Some(listed) = between(definition, " IN ('", "'))") {
        assert!(values.is_subset(&listed.split("', '").collect()), "{definition}");
    }
    if let Some(range) = between(definition, " BETWEEN ", ")") {
        // A date compares as the number that its digits spell.
        let number = |text: &str| -> f64 {
            if definition.contains("DATE") {
                between(text, "'", "'").unwrap_or(text).replace('-', "").parse().unwrap()
            } else {
                text.parse().unwrap()
            }
        };
        let (low, high) = range.split_once(" AND ").unwrap();
        assert!(values.iter().all(|value| (number(low)..=number(high)).contains(&number(value))), "{definition}");
    }
}

#[test]
fn the_data_has_the_counted_rows_and_keeps_its_schema() {
    for scale in [0.001, 0.01, 0.012] {
        let dir = tempfile::tempdir().unwrap();
        generate(scale, dir.path(), Format::Tbl).unwrap();
        let written = fs::read_to_string(dir.path().join("schema.sql")).unwrap();
        assert_eq!(written, schema(scale, true));
        assert_eq!(definitions(&written).count(), 8);

        for ((table, lines), counted) in definitions(&written).zip(row_counts(scale)) {
            let text = fs::read_to_string(dir.path().join(format!("{table}.tbl"))).unwrap();
            let rows: Vec<Vec<&str>> = text.lines().map(|line| line.split_terminator('|').collect()).collect();
            assert_eq!((table, rows.len() as u64), counted);

            let columns: Vec<_> = lines.iter().filter(|line| line.contains("NOT NULL")).collect();
            assert_eq!(columns.len(), rows[0].len());
            for (at, definition) in columns.iter().enumerate() {
                assert_fits(definition, &rows.iter().map(|row| row[at]).collect());
            }

            let declared = lines.iter().find_map(|line| between(line, "PRIMARY KEY (", ")"));
            let position = |name| columns.iter().position(|column| column.starts_with(name)).unwrap();
            let key: Vec<_> = declared.unwrap_or("ps_partkey, ps_suppkey").split(", ").map(position).collect();
            let keys: HashSet<Vec<_>> = rows.iter().map(|row| key.iter().map(|&at| row[at]).collect()).collect();
            assert_eq!(keys.len() == rows.len(), declared.is_some(), "{table} at {scale}");
        }
    }
}

#[test]
fn csv_headers_name_the_schemas_columns() {
    let dir = tempfile::tempdir().unwrap();
    let dir = dir.path().join("new/folder");
    generate(0.001, &dir, "CSV".parse().unwrap()).unwrap();
    for ((table, lines), (_, rows)) in definitions(&schema_without_keys(0.001, false)).zip(row_counts(0.001)) {
        let text = fs::read_to_string(dir.join(format!("{table}.csv"))).unwrap();
        let names: Vec<_> = lines.iter().map(|line| line.split(' ').next().unwrap()).collect();
        assert_eq!(text.lines().next().unwrap(), names.join(","));
        assert_eq!(text.lines().count() as u64, 1 + rows);
    }
}

#[test]
fn scale_1_has_the_published_row_counts() {
    let counts = row_counts(1.0).map(|(_, rows)| rows);
    assert_eq!(counts, [5, 25, 200_000, 10_000, 800_000, 150_000, 1_500_000, 6_001_215]);
}

#[test]
fn checks_and_keys_can_each_be_left_out() {
    let counts = |schema: String| ["CHECK", "PRIMARY KEY", "FOREIGN KEY"].map(|word| schema.matches(word).count());
    assert_eq!(counts(schema(1.0, true)), [41, 8, 8]);
    assert_eq!(counts(schema(1.0, false)), [0, 8, 8]);
    assert_eq!(counts(schema_without_keys(1.0, true)), [41, 0, 0]);
}

#[test]
fn keys_widen_when_they_outgrow_an_integer() {
    assert!(schema(300.0, false).contains("o_orderkey INTEGER"));
    assert!(schema(1000.0, false).contains("o_orderkey BIGINT"));
}

#[test]
fn a_bad_scale_format_or_folder_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    for scale in [0.0, -1.0, 1e-5, 1e9, f64::NAN] {
        assert_eq!(generate(scale, dir.path(), Format::Csv).unwrap_err().kind(), ErrorKind::InvalidInput);
    }
    assert_eq!("xls".parse::<Format>(), Err("`xls` is no format: write csv or tbl".into()));
    let taken = dir.path().join("taken");
    fs::write(&taken, "").unwrap();
    assert!(generate(0.01, &taken, Format::Csv).unwrap_err().to_string().contains("taken"));
}
