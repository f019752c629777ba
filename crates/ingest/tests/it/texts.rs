//! Text that would match the wrong rows, or none.

use parquet::data_type::ByteArrayType;

use crate::Sample;
use crate::typed::parquet_bytes;

const KEY: &str = "k TEXT PRIMARY KEY";

fn column(values: &[&str]) -> Sample {
    Sample::csv(format!("k,v\n{},1\n", values.join(",1\n")))
}

#[test]
fn words_for_a_missing_value_need_a_recipe() {
    for word in ["N/A", "#N/A", "nan", "NULL", "NA", "\\N", "#REF!"] {
        column(&["A1", word]).assert_refused("k TEXT", &format!("line 3, column k: '{word}' may stand for a missing"));
    }
    let sample = column(&["NA", "N/A", "-"]);
    assert_eq!(sample.recipe("null = ['N/A', '-']").shown("k TEXT"), "NA / ~ / ~");
    assert_eq!(sample.recipe("null = []").shown("k TEXT"), "NA / N/A / -");
    assert_eq!(column(&["NONE", "Nan", "Null"]).shown("k TEXT"), "NONE / Nan / Null");
    assert_eq!(column(&["NA"]).shown("k TEXT CHECK (k IN ('EU', 'NA'))"), "NA");
    assert_eq!(column(&["-999", "5"]).recipe("null = ['-999']").shown("k INT"), "~ / 5");
}

#[test]
fn parquet_has_nulls_of_its_own() {
    let sample =
        |word: &str| Sample::new("pay.parquet", parquet_bytes::<ByteArrayType>("binary k (STRING)", &[word.into()]));
    assert_eq!(sample("N/A").shown("k TEXT"), "~ / N/A / ~ / N/A");
    sample("N/A").assert_refused("k TEXT UNIQUE", "may stand for a missing value");
    sample("nan").assert_refused("k TEXT", "may stand for a missing value");
}

#[test]
fn a_key_is_what_it_looks_like() {
    for (written, seen) in [
        ("A1\u{200b}", "A1"),
        ("A1\t", "A1"),
        (" A1", "A1"),
        ("A\u{a0}1", "A 1"),
        ("e\u{301}", "é"),
        ("10234.0", "10234"),
    ] {
        let sample = column(&[written]);
        sample.assert_refused(KEY, "line 2, column k: ");
        assert_eq!(sample.recipe("text = 'clean'").shown(KEY), seen);
        assert_eq!(sample.recipe("text = 'exact'").shown(KEY), written);
    }
    assert_eq!(column(&["A 1", "Zürich", "1.0"]).shown(KEY), "A 1 / Zürich / 1.0");
    column(&["\u{feff}A1"]).assert_refused("k TEXT", "U+FEFF");
    column(&["1.23457E+14"]).assert_refused("k TEXT", "a spreadsheet dropped");
}

#[test]
fn a_listed_value_matches_in_any_case() {
    let listed = "k TEXT CHECK (k IN ('woman', 'Büro', 'a', 'A'))";
    assert_eq!(column(&["Woman ", "BÜRO", " A"]).shown(listed), "woman / Büro / A");
    column(&["man"]).assert_refused(listed, "fails the column's CHECK");
}
