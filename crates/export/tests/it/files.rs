//! Files that are written, and then read back as an owner's input.
use orq_catalog::{Schema, SqlType, Table, Value};
use orq_export::{Heading, Rows, check_path, write_file};
use orq_ingest::{Evaluator, ReadOptions};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::{TEXT, headings, in_pairs, number};

fn table(columns: &str) -> Table {
    Schema::parse(&format!("CREATE TABLE t ({columns})"), 64).unwrap().tables.remove(0)
}

fn headings_of(table: &Table) -> Vec<Heading> {
    table.columns.iter().map(|column| (column.name.clone(), column.ty)).collect()
}

/// Returns the rows as `table` reads them from the written file, and the writer's notes.
fn round_trip(
    extension: &str,
    columns: &[Heading],
    rows: &[Vec<Value>],
    table: &Table,
) -> (Vec<Vec<Value>>, Vec<String>) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(format!("result.{extension}"));
    let notes = write_file(&path, columns, Rows::InBatches(&in_pairs(rows)), true).unwrap();
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    let recipe = "null = []\ntext = 'exact'\ndecimal_mark = 'point'\nempty_rows = 'keep'";
    std::fs::write(path.with_extension("toml"), recipe).unwrap();
    let keep = vec![true; table.columns.len()];
    let no_sql: Evaluator = |_, _, _| Err("no recipe computes".into());
    let (data, _) = orq_ingest::read(&path, table, &keep, &ReadOptions::default(), no_sql).unwrap();
    let row = |row| data.columns.iter().flatten().map(|column| column.value(row)).collect();
    ((0..data.rows).map(row).collect(), notes)
}

fn value_of(ty: SqlType) -> BoxedStrategy<Value> {
    let value = match ty.unit_range() {
        Some((low, high)) => {
            let rounded = (low..=high, 0..30u32).prop_map(|(units, digits)| units - units % 10i128.pow(digits));
            let units = prop_oneof![low..=high, low.max(-99_999)..=high.min(99_999), rounded, Just(low), Just(high)];
            units.prop_map(move |units| Value::from_units(ty, units.into())).boxed()
        }
        None => "([ab é=+,;\"'|\t\n\r\x1b<&]|NA|_x0041_){1,6}".prop_map(Value::Text).boxed(),
    };
    prop_oneof![1 => Just(Value::Null), 5 => value].boxed()
}

const EVERY_TYPE: &str = "id INT NOT NULL, b BOOLEAN, s SMALLINT, i BIGINT, d DECIMAL(9,3), w DECIMAL(38,10), \
                          f DOUBLE PRECISION, day DATE, moment TIMESTAMP, t TEXT";

fn rows_of_every_type() -> impl Strategy<Value = Vec<Vec<Value>>> {
    let row: Vec<_> = table(EVERY_TYPE).columns.iter().map(|column| value_of(column.ty)).collect();
    prop::collection::vec(row.prop_filter("the id is NOT NULL", |row| !row[0].is_null()), 0..12)
}

proptest! {
    #![proptest_config(Config { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_format_gives_back_what_was_written(rows in rows_of_every_type()) {
        let table = table(EVERY_TYPE);
        for extension in ["csv", "TSV", "parquet", "xlsx"] {
            prop_assert_eq!(&round_trip(extension, &headings_of(&table), &rows, &table).0, &rows, "{}", extension);
        }
    }
}

#[test]
fn one_column_keeps_nulls_and_empty_strings() {
    let table = table("t TEXT");
    let rows = [vec![Value::Null], vec!["".into()], vec!["x".into()], vec![Value::Null]];
    for extension in ["csv", "tsv", "parquet"] {
        assert_eq!(round_trip(extension, &headings_of(&table), &rows, &table).0, rows);
    }
    assert!(round_trip("xlsx", &headings_of(&table), &rows, &table).1[0].contains("empty string"));
}

#[test]
fn a_number_too_wide_for_the_format_becomes_text_with_a_note() {
    let digits = "1234567890123456789012345678901234567890.5";
    let columns = headings(&[("n", SqlType::Numeric { scale: 1 })]);
    for extension in ["parquet", "xlsx"] {
        let (rows, notes) = round_trip(extension, &columns, &[vec![number(digits)]], &table("n TEXT"));
        assert_eq!(rows, [[Value::from(digits)]]);
        assert!(notes[0].starts_with("column n") && notes[0].contains("as text"), "{notes:?}");
    }
}

#[test]
fn a_formula_stays_text_in_a_workbook() {
    let (rows, notes) = round_trip("xlsx", &headings(&[("t", TEXT)]), &[vec!["=1+1".into()]], &table("t TEXT"));
    assert_eq!((rows, notes.len()), (vec![vec!["=1+1".into()]], 0));
}

#[test]
fn parquet_columns_get_distinct_names() {
    let columns = headings(&[("n", SqlType::Integer), ("n", SqlType::Integer)]);
    let (rows, notes) = round_trip("parquet", &columns, &[vec![1.into(), 2.into()]], &table("n INT, n_2 INT"));
    assert_eq!((rows, notes.len()), (vec![vec![1.into(), 2.into()]], 1));
}

#[test]
fn a_bad_path_is_refused_and_a_failed_write_keeps_the_old_file() {
    let folder = tempfile::tempdir().unwrap();
    let refusal = |name: &str| check_path(&folder.path().join(name)).unwrap_err().to_string();
    assert!(refusal("result.xls").contains(".parquet or .xlsx"));
    assert!(refusal("absent/result.csv").contains("no folder"));

    let path = folder.path().join("result.xlsx");
    check_path(&path).unwrap();
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    std::fs::write(&path, "old").unwrap();
    assert!(
        write_file(&path, &headings(&[("t", TEXT)]), Rows::Whole(&[vec!["x".repeat(40_000).into()]]), false).is_err()
    );
    assert_eq!((std::fs::read(&path).unwrap(), folder.path().read_dir().unwrap().count()), (b"old".to_vec(), 1));
}

#[test]
fn a_late_batch_widens_a_parquet_column() {
    let rows = ["1", "2", "3", "4", "5000000000"].map(|digits| vec![number(digits)]);
    let (read, notes) = round_trip("parquet", &headings(&[("n", SqlType::Integer)]), &rows, &table("n BIGINT"));
    assert_eq!((read, notes.len()), (rows.to_vec(), 0));
}
