//! Reads OpenDocument spreadsheets. They are streamed here, since the library would hold each repeat of a cell.

use std::collections::HashSet;
use std::io::BufRead;
use std::ops::{ControlFlow, Range};

use calamine::{DataRef, Dimensions, ExcelDateTime, ExcelDateTimeType, SheetType, SheetVisible};
use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

use super::error::Result;
use super::format::WorkbookFormat;
use super::marks::{MAX_COLUMNS, MAX_ROWS, SheetMarks};
use super::sheet::RowAssembler;
use super::xml::{self, Archive, attribute, number};
use crate::record::{Padding, Record, RowMark};

const CONTENT: &str = "content.xml";
/// This is more text than any column holds, so cutting a cell here changes no value that is read.
const MAX_CELL_BYTES: usize = 1 << 15;

pub(super) struct OdsWorkbook {
    archive: Archive,
    sheets: Vec<calamine::Sheet>,
}

/// A row, which stands for all of its repeats.
#[derive(Default)]
struct RepeatedRow {
    rows: Range<u32>,
    is_hidden: bool,
    /// Empty cells are not kept.
    cells: Vec<RepeatedCell>,
}

/// A cell, which stands for all of its repeats.
struct RepeatedCell {
    columns: Range<u32>,
    value: DataRef<'static>,
    displayed: String,
    formula: Option<String>,
    spanned_rows: u32,
    spanned_columns: u32,
}

type OnRow<'a> = &'a mut dyn FnMut(&RepeatedRow, &mut SheetMarks) -> Result<ControlFlow<()>>;

impl OdsWorkbook {
    pub fn open(mut archive: Archive) -> Result<Self> {
        let mut is_encrypted = false;
        xml::each_element(&mut archive, "META-INF/manifest.xml", &mut |element| {
            is_encrypted |= element.local_name().as_ref() == "encryption-data";
        })?;
        if is_encrypted {
            return Err("it is protected by a password; save it without one".into());
        }
        let mut style = None;
        let mut hidden_styles = HashSet::new();
        let mut sheets = Vec::new();
        xml::each_element(&mut archive, CONTENT, &mut |element| match element.local_name().as_ref() {
            "style" => style = attribute(element, "name"),
            "table-properties" if attribute(element, "display").as_deref() == Some("false") => {
                if let Some(name) = style.take() {
                    hidden_styles.insert(name);
                }
            }
            "table" => {
                let is_hidden = attribute(element, "style-name").is_some_and(|style| hidden_styles.contains(&style));
                sheets.push(calamine::Sheet {
                    name: attribute(element, "name").unwrap_or_default(),
                    typ: SheetType::WorkSheet,
                    visible: if is_hidden { SheetVisible::Hidden } else { SheetVisible::Visible },
                });
            }
            _ => {}
        })?;
        Ok(Self { archive, sheets })
    }

    /// Calls `on_row` for each row that is not empty. Returns the hidden columns, and what `on_row` has marked.
    fn each_row(&mut self, sheet: &str, on_row: OnRow<'_>) -> Result<SheetMarks> {
        let mut reader = xml::reader(xml::part(&mut self.archive, CONTENT)?.ok_or("the workbook has no content")?);
        let mut marks = SheetMarks::default();
        let mut buffer = Vec::new();
        let mut is_inside = false;
        let mut row = RepeatedRow::default();
        let mut next_column = 0;
        loop {
            buffer.clear();
            match reader.read_event_into(&mut buffer)? {
                Event::Start(element) => match element.local_name().as_ref() {
                    "table" => is_inside = attribute(&element, "name").unwrap_or_default() == sheet,
                    _ if !is_inside => {}
                    "table-column" => {
                        let columns = repeats(&element, "number-columns-repeated", next_column);
                        next_column = columns.end;
                        if is_hidden(&element) {
                            marks.hidden_columns.push(columns.start..=columns.end - 1);
                        }
                    }
                    "table-row" => {
                        row.rows = repeats(&element, "number-rows-repeated", row.rows.end);
                        row.is_hidden = is_hidden(&element);
                        row.cells.clear();
                        next_column = 0;
                    }
                    "table-cell" | "covered-table-cell" => {
                        let cell = read_cell(&mut reader, &element, next_column)?;
                        next_column = cell.columns.end;
                        if cell.value != DataRef::Empty || cell.formula.is_some() {
                            if cell.columns.end > MAX_COLUMNS || row.rows.end > MAX_ROWS {
                                return Err("its cells are outside the sheet".into());
                            }
                            row.cells.push(cell);
                        }
                    }
                    _ => {}
                },
                Event::End(element) if is_inside => match element.local_name().as_ref() {
                    "table-row" if !row.cells.is_empty() && on_row(&row, &mut marks)?.is_break() => return Ok(marks),
                    "table" => return Ok(marks),
                    _ => {}
                },
                Event::Eof => return Err("the sheet never ends".into()),
                _ => {}
            }
        }
    }
}

impl WorkbookFormat for OdsWorkbook {
    fn sheets(&self) -> &[calamine::Sheet] {
        &self.sheets
    }

    fn marks(&mut self, name: &str) -> Result<SheetMarks> {
        self.each_row(name, &mut |row, marks| {
            if row.is_hidden {
                marks.rows.extend(row.rows.clone().map(|index| (index, RowMark::Hidden)));
            }
            // Spreadsheets write no formula or merged range as a repeat, so each is marked once.
            for cell in &row.cells {
                let start = (row.rows.start, cell.columns.start);
                if cell.spanned_rows > 1 || cell.spanned_columns > 1 {
                    let last_row = row.rows.start.saturating_add(cell.spanned_rows - 1);
                    let last_column = cell.columns.start.saturating_add(cell.spanned_columns - 1);
                    marks.merged.push(Dimensions { start, end: (last_row, last_column) });
                }
                if let Some(formula) = &cell.formula {
                    marks.note_formula(formula, start);
                    if cell.value == DataRef::Empty {
                        marks.uncomputed.insert(start);
                    }
                }
            }
            Ok(ControlFlow::Continue(()))
        })
    }

    fn read_cells(&mut self, name: &str, assembler: &mut RowAssembler<'_>) -> Result<()> {
        self.each_row(name, &mut |row, _| put_row(row, assembler))?;
        Ok(())
    }
}

/// Puts every repeat of a row's cells into the assembler.
fn put_row(row: &RepeatedRow, assembler: &mut RowAssembler<'_>) -> Result<ControlFlow<()>> {
    for index in row.rows.clone() {
        for cell in &row.cells {
            let is_padded = matches!(cell.displayed.as_bytes(), [b'0', b'0'..=b'9', ..]);
            let padding = |record: &mut Record| {
                if is_padded { Some(Padding::Displayed(record.store_text(&cell.displayed))) } else { None }
            };
            for column in cell.columns.clone() {
                if assembler.put((index, column), &cell.value, padding)?.is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
        }
    }
    Ok(ControlFlow::Continue(()))
}

/// Reads an attribute that counts rows or columns, and is at least 1.
fn count(element: &BytesStart<'_>, key: &str) -> u32 {
    number(element, key).unwrap_or(1).max(1)
}

fn repeats(element: &BytesStart<'_>, key: &str, first: u32) -> Range<u32> {
    first..first.saturating_add(count(element, key))
}

fn is_hidden(element: &BytesStart<'_>) -> bool {
    matches!(attribute(element, "visibility").as_deref(), Some("collapse" | "filter"))
}

fn read_cell(reader: &mut Reader<impl BufRead>, element: &BytesStart<'_>, column: u32) -> Result<RepeatedCell> {
    let displayed = read_text(reader)?;
    let get = |key| attribute(element, key);
    let formula = get("formula");
    let value = match get("value-type").as_deref() {
        Some("float" | "percentage" | "currency") => match get("value") {
            Some(number) => DataRef::Float(number.trim().parse()?),
            None => DataRef::Empty,
        },
        Some("boolean") => {
            get("boolean-value").map_or(DataRef::Empty, |word| DataRef::Bool(word.eq_ignore_ascii_case("true")))
        }
        Some("date") => get("date-value").map_or(DataRef::Empty, DataRef::DateTimeIso),
        Some("time") => {
            let days = get("time-value").as_deref().and_then(parse_duration).ok_or("a cell's time is not valid")?;
            let kind =
                if (0.0..1.0).contains(&days) { ExcelDateTimeType::DateTime } else { ExcelDateTimeType::TimeDelta };
            DataRef::DateTime(ExcelDateTime::new(days, kind, false))
        }
        _ => match get("string-value").filter(|text| !text.is_empty()).unwrap_or_else(|| displayed.clone()) {
            // A formula that gives the empty text has an empty paragraph, and one without a result has none.
            text if text.is_empty() && (formula.is_none() || get("value-type").is_none()) => DataRef::Empty,
            text => DataRef::String(text),
        },
    };
    Ok(RepeatedCell {
        columns: repeats(element, "number-columns-repeated", column),
        value,
        displayed,
        formula,
        spanned_rows: count(element, "number-rows-spanned"),
        spanned_columns: count(element, "number-columns-spanned"),
    })
}

/// Reads the paragraphs of the cell that has just started, up to its end.
fn read_text(reader: &mut Reader<impl BufRead>) -> Result<String> {
    let mut text = String::new();
    let mut buffer = Vec::new();
    let mut depth = 0;
    let mut paragraphs = 0;
    loop {
        buffer.clear();
        match reader.read_event_into(&mut buffer)? {
            Event::Start(element) => {
                match element.local_name().as_ref() {
                    "p" if depth == 0 => {
                        if paragraphs > 0 {
                            text.push('\n');
                        }
                        paragraphs += 1;
                    }
                    // Any other child of a cell is a comment or a drawing.
                    _ if depth == 0 => {
                        reader.read_to_end_into(element.name(), &mut Vec::new())?;
                        continue;
                    }
                    "s" => text += &" ".repeat(MAX_CELL_BYTES.min(number(&element, "c").unwrap_or(1) as usize)),
                    "tab" => text.push('\t'),
                    "line-break" => text.push('\n'),
                    _ => {}
                }
                depth += 1;
            }
            Event::End(_) if depth == 0 => return Ok(text),
            Event::End(_) => depth -= 1,
            Event::Text(part) if depth > 0 => text += &part.xml10_content(),
            Event::CData(part) => text += &part.xml10_content(),
            Event::GeneralRef(name) => text += &quick_xml::escape::unescape(&format!("&{};", name.xml10_content()))?,
            Event::Eof => return Err("a cell never ends".into()),
            _ => {}
        }
        text.truncate(text.floor_char_boundary(MAX_CELL_BYTES));
    }
}

/// Parses an ISO 8601 duration such as `PT36H05M00S` into days.
fn parse_duration(written: &str) -> Option<f64> {
    let unsigned = written.trim_start_matches('-');
    let mut days = 0.0;
    for part in unsigned.strip_prefix('P')?.replace('T', "").split_inclusive(['D', 'H', 'M', 'S']) {
        let (count, unit) = part.split_at_checked(part.len() - 1)?;
        let units_per_day = match unit {
            "D" => 1.0,
            "H" => 24.0,
            "M" => 1440.0,
            "S" => 86_400.0,
            _ => return None,
        };
        days += count.parse::<f64>().ok()? / units_per_day;
    }
    Some(if unsigned.len() < written.len() { -days } else { days })
}
