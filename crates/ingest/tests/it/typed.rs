//! The formats whose cells have types: Parquet and workbooks.
use std::sync::Arc;

use parquet::data_type::{
    ByteArrayType, DataType, DoubleType, FixedLenByteArrayType, FloatType, Int32Type, Int64Type, Int96, Int96Type,
};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use rust_xlsxwriter::{Format, Formula, Workbook, Worksheet};

use crate::Sample;

/// Writes one optional column `x`. Each of its two row groups has a NULL and then `values`.
pub fn parquet_bytes<T: DataType>(declaration: &str, values: &[T::T]) -> Vec<u8> {
    parquet_with::<T>(declaration, values, WriterProperties::default())
}

pub fn parquet_with<T: DataType>(declaration: &str, values: &[T::T], properties: WriterProperties) -> Vec<u8> {
    let schema = parse_message_type(&format!("message m {{ optional {declaration}; }}")).unwrap();
    let mut writer = SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::new(properties)).unwrap();
    let levels: Vec<i16> = (0..=values.len()).map(|row| i16::from(row > 0)).collect();
    for _ in 0..2 {
        let mut group = writer.next_row_group().unwrap();
        let mut column = group.next_column().unwrap().unwrap();
        column.typed::<T>().write_batch(values, Some(&levels), None).unwrap();
        column.close().unwrap();
        group.close().unwrap();
    }
    writer.into_inner().unwrap()
}

fn parquet<T: DataType>(declaration: &str, value: T::T) -> Sample {
    Sample::new("pay.parquet", parquet_bytes::<T>(declaration, &[value]))
}

pub fn workbook_bytes(sheets: &[&str], fill: impl Fn(&mut Worksheet)) -> Vec<u8> {
    let mut workbook = Workbook::new();
    for name in sheets {
        fill(workbook.add_worksheet().set_name(*name).unwrap());
    }
    workbook.save_to_buffer().unwrap()
}

/// Makes a workbook whose column `x` has one cell.
fn cell(write: impl Fn(&mut Worksheet)) -> Sample {
    Sample::new("pay.xlsx", workbook_bytes(&["Pay"], |sheet| write(sheet.write(0, 0, "x").unwrap())))
}

#[test]
fn parquet_values_follow_their_logical_types() {
    let mut legacy = Int96::new();
    legacy.set_data(1000, 0, 2_440_589);
    for (sample, ty, expected) in [
        (parquet::<Int32Type>("int32 X (UINT_32)", -1), "BIGINT", "4294967295"),
        (parquet::<Int64Type>("int64 x (UINT_64)", -1), "DECIMAL(20)", "18446744073709551615"),
        (parquet::<Int32Type>("int32 x (DECIMAL(9,3))", -1250), "DECIMAL(4,2)", "-1.25"),
        (parquet::<Int32Type>("int32 x (DATE)", 1), "TIMESTAMP", "1970-01-02 00:00:00"),
        (parquet::<Int64Type>("int64 x (TIMESTAMP(NANOS,false))", 86_400_000_000_000), "DATE", "1970-01-02"),
        (parquet::<Int64Type>("int64 x (TIMESTAMP(MILLIS,false))", -1), "TIMESTAMP", "1969-12-31 23:59:59.999"),
        (parquet::<Int96Type>("int96 x", legacy), "TIMESTAMP", "1970-01-02 00:00:00.000001"),
        (parquet::<DoubleType>("double x", 0.1), "DECIMAL(3,2)", "0.10"),
        (parquet::<ByteArrayType>("binary x (STRING)", "2024-02-29".into()), "DATE", "2024-02-29"),
        (parquet::<Int32Type>("int32 x", 7), "TEXT", "7"),
        (parquet::<DoubleType>("double x", 0.1 + 0.2), "DECIMAL(3,2)", "0.30"),
        (parquet::<DoubleType>("double x", f64::NAN), "REAL", "~"),
        (parquet::<DoubleType>("double x", 10_234.0), "TEXT", "10234"),
        (parquet::<FloatType>("float x", 19.99), "DECIMAL(4,2)", "19.99"),
        (parquet::<Int32Type>("int32 x (TIME_MILLIS)", 47_109_250), "TEXT", "13:05:09.25"),
        (parquet::<FixedLenByteArrayType>("fixed_len_byte_array(2) x (FLOAT16)", vec![0, 0xbe].into()), "REAL", "-1.5"),
    ] {
        assert_eq!(sample.shown(&format!("x {ty}")), format!("~ / {expected} / ~ / {expected}"));
    }
}

#[test]
fn parquet_values_are_never_bent_to_fit() {
    parquet::<DoubleType>("double x", 0.125).assert_refused("x DECIMAL(3,2)", "pay.parquet, row 2, column x: 0.125");
    parquet::<DoubleType>("double x", f64::INFINITY).assert_refused("x REAL", "not a number");
    parquet::<DoubleType>("double x", 123_456_789_012_345_678.0).assert_refused("x BIGINT", "stored as a float");
    parquet::<FloatType>("float x", 123_456_789.0).assert_refused("x TEXT", "stored as a float");
    parquet::<Int64Type>("int64 x (TIMESTAMP(NANOS,false))", 1).assert_refused("x TIMESTAMP", "microsecond");
    parquet::<Int32Type>("int32 x (TIME_MILLIS)", 1).assert_refused("x INT", "not a number");
    parquet::<Int32Type>("int32 x (DATE)", i32::MAX).assert_refused("x DATE", "outside the range");
    parquet::<Int32Type>("int32 x (DATE)", 1).assert_refused("x INT", "not a number");
    parquet::<ByteArrayType>("binary x", vec![0xff].into()).assert_refused("x TEXT", "its Parquet type is BINARY");
}

#[test]
fn parquet_rows_keep_their_order_across_batches() {
    let sample = Sample::new("pay.parquet", parquet_bytes::<Int32Type>("int32 x", &(0..2500).collect::<Vec<_>>()));
    let (rows, _) = sample.read("x INT").unwrap();
    assert_eq!((rows.len(), &rows[2500][0], &rows[4000][0]), (5002, &2499.into(), &1498.into()));
    sample.assert_refused("x INT CHECK (x < 2000)", "row 2002,");
}

#[test]
fn a_sheet_may_have_titles_gaps_and_formulas() {
    let bytes = workbook_bytes(&["2023", "2024"], |sheet| {
        sheet.write(0, 0, "Payments").unwrap().write_row(2, 1, ["Paid", "Amount", "Open"]).unwrap();
        sheet.write_with_format(3, 1, 45_376, &Format::new().set_num_format("dd/mm/yy")).unwrap();
        sheet.write(3, 2, 0.1 + 0.2).unwrap().write(3, 3, true).unwrap();
        sheet.write(6, 1, "2023-12-01").unwrap().write(6, 2, Formula::new("=1+1").set_result("2")).unwrap();
    });
    let sample = Sample::new("pay.xlsx", bytes);
    let columns = "paid DATE, amount DECIMAL(4,2), open BOOLEAN";
    sample.assert_refused(columns, "'2023', '2024' all have the table's columns; choose with --sheet");
    let sample = sample.with(|options| options.sheet = Some("2024".into()));
    assert_eq!(sample.shown(columns), "2024-03-25|0.30|true / 2023-12-01|2.00|~");
    sample.with(|options| options.sheet = Some("2025".into())).assert_refused(columns, "one of its sheets: 2023, 2024");
}

#[test]
fn cells_without_a_sure_value_are_refused() {
    let number = |value: f64| cell(move |sheet| _ = sheet.write(1, 0, value).unwrap());
    number(1_234_567_890_123_456.0)
        .assert_refused("x BIGINT", "row 2, column x: 1234567890123456 has more than the 15");
    number(45_376.0).assert_refused("x DATE", "not a date");
    let failed = cell(|sheet| _ = sheet.write(1, 0, Formula::new("=1/0").set_result("#DIV/0!")).unwrap());
    failed.assert_refused("x TEXT", "#DIV/0!");
    let time = cell(|sheet| _ = sheet.write_with_format(1, 0, 0.5, &Format::new().set_num_format("hh:mm")).unwrap());
    time.assert_refused("x TIMESTAMP", "'12:00:00' is not a date");
    assert_eq!(time.shown("x TEXT"), "12:00:00");
}
