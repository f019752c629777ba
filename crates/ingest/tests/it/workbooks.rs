//! What a sheet shows besides its values, in each format.

use std::io::{Cursor, Write};

use rust_xlsxwriter::{Format, Formula, Table, TableColumn, TableFunction, Worksheet};

use crate::Sample;
use crate::formats::zip;
use crate::typed::workbook_bytes;

const PAY: &str = "k TEXT, v INT";

/// Makes a sheet with the header `k`, `v` and the rows `a`, 100 and `b`, 200.
fn sheet(edit: impl Fn(&mut Worksheet)) -> Sample {
    let fill = |sheet: &mut Worksheet| {
        sheet.write_column(0, 0, ["k", "a", "b"]).unwrap().write(0, 1, "v").unwrap();
        edit(sheet.write_column(1, 1, [100, 200]).unwrap());
    };
    Sample::new("pay.xlsm", workbook_bytes(&["Pay"], fill))
}

/// Writes the same sheet in the binary format, followed by these records.
pub fn xls_bytes(more: &[(u16, Vec<u8>)]) -> Vec<u8> {
    let begin = |kind: u8| (0x0809, [vec![0, 6, kind, 0], vec![0; 12]].concat());
    let style = |format: u8| (0x00e0, [vec![0, 0, format, 0], vec![0; 16]].concat());
    let strings = b"\x04\0\0\0\x04\0\0\0\x01\0\0k\x01\0\0v\x01\0\0a\x01\0\0b".to_vec();
    let bytes = |records: &[(u16, Vec<u8>)]| -> Vec<u8> {
        let one = |(kind, body): &(u16, Vec<u8>)| {
            [&kind.to_le_bytes(), &(body.len() as u16).to_le_bytes(), &body[..]].concat()
        };
        records.iter().flat_map(one).collect()
    };
    let globals = |start: u32| {
        let sheet = (0x0085, [&start.to_le_bytes(), &b"\0\0\x03\0Pay"[..]].concat());
        let format = (0x041e, b"\xa4\0\x05\0\x0000000".to_vec());
        bytes(&[begin(5), format, style(0), style(0xa4), sheet, (0x00fc, strings.clone()), (0x000a, Vec::new())])
    };
    let text = |row: u8, column: u8, index: u8| (0x00fd, vec![row, 0, column, 0, 0, 0, index, 0, 0, 0]);
    let cells = [begin(0x10), text(0, 0, 0), text(0, 1, 1), text(1, 0, 2), xls_number(1, 1, 0, 100.0)];
    let last = [text(2, 0, 3), xls_number(2, 1, 0, 200.0)];
    let stream = [globals(globals(0).len() as u32), bytes(&cells), bytes(&last), bytes(more), vec![0x0a, 0, 0, 0]];
    let mut compound = cfb::CompoundFile::create_with_version(cfb::Version::V3, Cursor::new(Vec::new())).unwrap();
    compound.create_stream("Workbook").unwrap().write_all(&stream.concat()).unwrap();
    compound.into_inner().into_inner()
}

fn xls_number(row: u8, column: u8, style: u8, number: f64) -> (u16, Vec<u8>) {
    (0x0203, [&[row, 0, column, 0, style, 0][..], &number.to_le_bytes()].concat())
}

fn xls(more: &[(u16, Vec<u8>)]) -> Sample {
    Sample::new("pay.xls", xls_bytes(more))
}

/// Writes the same sheet in OpenDocument, followed by these rows. In them `t:` is short for `table:table-`.
pub fn ods_bytes(more: &str) -> Vec<u8> {
    let rows = format!(
        "<t:row>{}{}</t:row><t:row>{}{}</t:row><t:row>{}{}</t:row>{more}\
         <t:row table:number-rows-repeated='1000000'><t:cell table:number-columns-repeated='16384'/></t:row>",
        text("k"),
        text("v"),
        text("a"),
        number(100, "100"),
        text("b"),
        number(200, "200"),
    );
    let rows = rows.replace("<t:", "<table:table-").replace("</t:", "</table:table-");
    let content =
        format!("<office:spreadsheet><table:table table:name='Pay'>{rows}</table:table></office:spreadsheet>");
    zip(&[("mimetype", "application/vnd.oasis.opendocument.spreadsheet"), ("content.xml", &content)])
}

fn text(text: &str) -> String {
    format!("<t:cell office:value-type='string'><text:p>{text}</text:p></t:cell>")
}

fn number(value: u32, shown: &str) -> String {
    format!("<t:cell office:value-type='float' office:value='{value}'><text:p>{shown}</text:p></t:cell>")
}

fn ods(more: &str) -> Sample {
    Sample::new("pay.ods", ods_bytes(more))
}

#[test]
fn each_format_gives_its_rows() {
    for sample in [sheet(|_| {}), xls(&[]), ods("")] {
        assert_eq!(sample.shown(PAY), "a|100 / b|200");
    }
    let noted = text("R&amp;D<text:s text:c='2'/>1")
        .replace("<text:p>", "<office:annotation><text:p>x</text:p></office:annotation><text:p>");
    let repeated = ods(&format!("<t:row table:number-rows-repeated='2'>{noted}{}</t:row>", number(5, "5")));
    assert_eq!(repeated.shown(PAY), "a|100 / b|200 / R&D  1|5 / R&D  1|5");
    let wide = text("x").replace("<t:cell", "<t:cell table:number-columns-repeated='16000'");
    let bomb = ods(&format!("<t:row table:number-rows-repeated='1000000'>{wide}</t:row>"));
    bomb.recipe("max_unpacked_mb = 5").assert_refused("k TEXT", "more than the limit");
}

#[test]
fn hidden_rows_and_columns_need_a_recipe() {
    for sample in [
        sheet(|sheet| _ = sheet.write(3, 0, "c").unwrap().write(3, 1, 5).unwrap().set_row_hidden(3).unwrap()),
        xls(&[(0x0208, [vec![3], vec![0; 11], vec![0x20, 0, 0, 0]].concat()), xls_number(3, 1, 0, 5.0)]),
        ods(&format!("<t:row table:visibility='filter'>{}{}</t:row>", text("c"), number(5, "5"))),
    ] {
        sample.assert_refused(PAY, "row 4: the row is hidden");
        assert_eq!(sample.recipe("hidden_rows = 'skip'").shown("v INT"), "100 / 200");
        assert_eq!(sample.recipe("hidden_rows = 'keep'").shown("v INT"), "100 / 200 / 5");
    }
    let sample = sheet(|sheet| _ = sheet.set_column_hidden(1).unwrap());
    assert_eq!(sample.shown("k TEXT"), "a / b");
    sample.assert_refused(PAY, "column v: the sheet's column is hidden");
    assert_eq!(sample.recipe("hidden_columns = 'keep'").shown(PAY), "a|100 / b|200");
}

#[test]
fn merged_cells_need_a_recipe() {
    let tall = text("7").replace("<t:cell", "<t:cell table:number-rows-spanned='2'");
    for sample in [
        sheet(|sheet| {
            _ = sheet.merge_range(3, 0, 4, 0, "7", &Format::new()).unwrap().write_column(3, 1, [1, 2]).unwrap()
        }),
        xls(&[
            xls_number(3, 0, 0, 7.0),
            xls_number(3, 1, 0, 1.0),
            xls_number(4, 1, 0, 2.0),
            (0x00e5, vec![1, 0, 3, 0, 4, 0, 0, 0, 0, 0]),
        ]),
        ods(&format!(
            "<t:row>{tall}{}</t:row><t:row><table:covered-table-cell/>{}</t:row>",
            number(1, "1"),
            number(2, "2")
        )),
    ] {
        sample.assert_refused(PAY, "row 5, column k: the cell is part of a merged range");
        assert_eq!(sample.recipe("merged_cells = 'fill'").shown(PAY), "a|100 / b|200 / 7|1 / 7|2");
        assert_eq!(sample.recipe("merged_cells = 'first'").shown(PAY), "a|100 / b|200 / 7|1 / ~|2");
    }
}

#[test]
fn a_formula_that_was_never_computed_is_refused() {
    let one_plus_one = [&[3, 0, 1, 0, 0, 0, 3, 0, 0, 0, 0, 0, 0xff, 0xff][..], &[0; 6], &[3, 0, 0x1e, 2, 0]].concat();
    for sample in [
        sheet(|sheet| _ = sheet.write(3, 1, Formula::new("=50*2")).unwrap()),
        xls(&[(0x0006, one_plus_one)]),
        ods("<t:row><t:cell/><t:cell table:formula='of:=50*2'/></t:row>"),
    ] {
        sample.assert_refused(PAY, "row 4, column v: the cell's formula was never computed");
    }
    let zero = sheet(|sheet| _ = sheet.write(2, 1, Formula::new("=1-1")).unwrap());
    assert_eq!(zero.recipe("formulas = 'saved'").shown(PAY), "a|100 / b|0");
    let missing = sheet(|sheet| _ = sheet.write(2, 1, Formula::new("=NA()").set_result("#N/A")).unwrap());
    assert_eq!(missing.shown(PAY), "a|100 / b|~");
}

#[test]
fn a_marked_row_of_totals_is_skipped_and_a_sum_is_refused() {
    let columns = [
        TableColumn::new().set_header("k").set_total_label("Both"),
        TableColumn::new().set_header("v").set_total_function(TableFunction::Sum),
    ];
    let table = Table::new().set_columns(&columns).set_total_row(true);
    assert_eq!(sheet(|sheet| _ = sheet.add_table(0, 0, 3, 1, &table).unwrap()).shown(PAY), "a|100 / b|200");
    let sum = Formula::new("=SUM($B$2:B3)").set_result("300");
    let summed = sheet(|sheet| _ = sheet.write(3, 0, "Both").unwrap().write(3, 1, sum.clone()).unwrap());
    summed.assert_refused(PAY, "row 4: the row looks like a total");
    assert_eq!(summed.recipe("totals = 'skip'").shown(PAY), "a|100 / b|200");
}

#[test]
fn text_keeps_the_zeros_of_a_number_format() {
    let formatted = |number: f64, code: &'static str| {
        sheet(move |sheet| _ = sheet.write_with_format(3, 0, number, &Format::new().set_num_format(code)).unwrap())
    };
    for (sample, shown) in [
        (formatted(1234.0, "00000"), "01234"),
        (formatted(123_456.0, "00000"), "123456"),
        (formatted(12_345_678.0, "000\\-00\\-0000"), "012-34-5678"),
        (formatted(7.0, "\"ID\"000"), "ID007"),
        (formatted(250.1, "0.00"), "250.10"),
        (formatted(1234.0, "#,##0"), "1234"),
        (xls(&[xls_number(3, 0, 1, 1234.0)]), "01234"),
        (ods(&format!("<t:row>{}</t:row>", number(1234, "01234"))), "01234"),
    ] {
        assert_eq!(sample.shown("k TEXT"), format!("a / b / {shown}"));
    }
    formatted(1234.0, "[<=99999]00000;00000\\-0000").assert_refused("k TEXT", "number format");
}

#[test]
fn a_duration_needs_its_unit() {
    for sample in [
        sheet(|sheet| _ = sheet.write_with_format(3, 1, 1.5, &Format::new().set_num_format("[h]:mm")).unwrap()),
        ods("<t:row><t:cell/><t:cell office:value-type='time' office:time-value='PT36H00M00S'/></t:row>"),
    ] {
        sample.assert_refused(PAY, "row 4, column v: the value is a duration");
        assert_eq!(sample.recipe("durations = 'hours'").shown("v INT"), "100 / 200 / 36");
    }
}
