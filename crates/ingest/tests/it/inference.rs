//! The table that is proposed for a file without a schema.
use orq_ingest::{Proposal, infer};
use parquet::data_type::{ByteArrayType, DoubleType, Int64Type};

use crate::Sample;
use crate::typed::parquet_bytes;

const STAFF: &str = "Staff list;;;;;;;\n\nID;Zip Code;Pay (€);Hired;Remote;Seen;Ratio;Select\n\
                     1;01234;1.234,50;25.03.2021;yes;2024-01-01 10:00;0,1234567891;\n\
                     3000000000;8000;-7,25;01.12.2023;NA;2024-01-02;1;\n";

fn proposal(sample: &Sample, bounds: bool) -> Proposal {
    infer(&sample.path, &sample.options, bounds).unwrap()
}

#[test]
fn types_alone_tell_no_value() {
    let expected = "CREATE TABLE staff_2024 (\n  id BIGINT,\n  zip_code VARCHAR(16),\n  \"pay_(€)\" DECIMAL(15,2),\n  \
                    hired DATE,\n  remote BOOLEAN,\n  seen TIMESTAMP,\n  ratio DOUBLE PRECISION,\n  \"select\" VARCHAR(16)\n);\n";
    let proposal = proposal(&Sample::new("Staff 2024.csv", STAFF), false);
    assert_eq!(proposal.sql, expected);
    assert!(proposal.notes.last().unwrap().contains("become public"));
}

#[test]
fn bounds_are_round_and_come_with_a_warning() {
    let Proposal { sql, notes } = proposal(&Sample::csv(STAFF), true);
    assert!(sql.starts_with("-- Warning: the schema is public") && notes.last().unwrap().contains("public"));
    assert!(sql.contains("DECIMAL(15,2) NOT NULL CHECK (\"pay_(€)\" BETWEEN -10000 AND 10000)"), "{sql}");
    assert!(sql.contains("hired BETWEEN DATE '2021-01-01' AND DATE '2023-12-31'") && sql.contains("remote BOOLEAN,"));
    let columns = sql.split_once("pay (").unwrap().1.trim_end().trim_end_matches(");");
    assert_eq!(Sample::csv(STAFF).read(columns).unwrap().0.len(), 2);
}

#[test]
fn what_the_file_leaves_open_is_noted() {
    let Proposal { sql, notes } = proposal(&Sample::csv("day\n03/04/2024\n"), false);
    assert!(sql.contains("day DATE") && notes[0].contains("--date-order"), "{sql} {notes:?}");
    assert!(
        proposal(&Sample::new("pay.tbl", "1|a|\n"), false).sql.contains("column1 INTEGER,\n  column2 VARCHAR(16)\n")
    );
}

#[test]
fn values_never_become_names() {
    for content in
        ["Ann,1980-01-02,5200\nBob,1975-03-04,6100\n", "Ann,Ely\nBob,Ayr\n", "ann@example.org\nbo@example.org\n"]
    {
        let sample = Sample::csv(content);
        let refusal = infer(&sample.path, &sample.options, false).unwrap_err().to_string();
        assert!(refusal.contains("line 1: this may be no header"), "{refusal}");
        assert!(proposal(sample.recipe("header = 0"), false).sql.contains("(\n  column1 VARCHAR(16)"));
    }
    assert!(proposal(Sample::csv("land,2024\nx,1\n").recipe("header = 1"), false).sql.contains("\"2024\" INTEGER"));
    assert!(proposal(&Sample::csv("Name,Home\nAnn,Ely\n"), false).sql.contains("home VARCHAR"));
    assert!(proposal(&Sample::csv("tag\nred\nblue;green\n"), false).sql.contains("(\n  tag VARCHAR(16)\n)"));
}

#[test]
fn stored_types_are_kept() {
    for (bytes, column) in [
        (parquet_bytes::<ByteArrayType>("binary x (STRING)", &["250.10".into()]), "x VARCHAR(16)"),
        (parquet_bytes::<DoubleType>("double x", &[9.0]), "x DOUBLE PRECISION"),
        (parquet_bytes::<Int64Type>("int64 x", &[1]), "x BIGINT"),
        (parquet_bytes::<Int64Type>("int64 x (DECIMAL(12,4))", &[10_000]), "x DECIMAL(12,4)"),
    ] {
        assert!(proposal(&Sample::new("pay.parquet", bytes), false).sql.contains(column), "{column}");
    }
    let lines = r#"{"code": "250.10", "tags": [1], "n": 2, "day": "2024-03-25"}"#;
    let Proposal { sql, notes } = proposal(&Sample::new("pay.jsonl", lines), false);
    assert_eq!(sql, "CREATE TABLE pay (\n  code VARCHAR(16),\n  n INTEGER,\n  day DATE\n);\n");
    assert!(notes[0].contains("column tags is left out: it is nested"), "{notes:?}");
}

/// Returns the notes that suggest a constraint for a file of so many rows.
fn suggestions(header: &str, rows: usize, row: impl Fn(usize) -> String) -> Vec<String> {
    let lines = String::from_iter((0..rows).map(|index| row(index) + "\n"));
    let Proposal { sql, notes } = proposal(&Sample::csv(format!("{header}\n{lines}")), false);
    assert!(!sql.contains("CHECK") && !sql.contains("KEY"), "{sql}");
    notes.into_iter().filter(|note| note.contains(" would make ")).collect()
}

#[test]
fn a_text_of_few_values_is_noted_without_them() {
    let row = |index: usize| format!("{},town{},{}", ["junior", "senior", ""][index % 3], index % 50, index % 2);
    let notes = suggestions("grade,town,floor", 300, row);
    assert_eq!(notes.len(), 1, "{notes:?}");
    assert!(notes[0].contains("column grade has 2 distinct values in 200 rows, so CHECK (grade IN (...))"));
    assert!(notes[0].contains("the schema is public") && !notes[0].contains("junior"));
    assert!(suggestions("grade,town,floor", 90, row).is_empty());
}

#[test]
fn a_column_whose_values_all_differ_may_be_a_key() {
    let row = |index: usize| {
        let gap = if index == 150 { String::new() } else { index.to_string() };
        format!("{},u{index},{},{gap},{index}.5", index * 7 % 200, index % 199)
    };
    let notes = suggestions("id,login,repeats,gap,pay", 200, row);
    assert_eq!(notes.len(), 2, "{notes:?}");
    assert!(notes[0].contains("column id has a different value in each of 200 rows"));
    assert!(notes[1].contains("column login ") && notes[1].contains("PRIMARY KEY"));
}

#[test]
fn past_the_memory_for_hashes_only_rising_numbers_are_known_to_differ() {
    // Each of 1,000 columns has room for 2,097 hashes.
    let others = String::from_iter((0..998).map(|column| format!(",c{column}")));
    let row = |index: usize| format!("{index},{}{}", 5000 - index, ",".repeat(998));
    let notes = suggestions(&format!("rising,falling{others}"), 2200, row);
    assert!(notes.len() == 1 && notes[0].contains("column rising "), "{notes:?}");
}
