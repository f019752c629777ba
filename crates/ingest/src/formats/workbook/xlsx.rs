//! Reads Office Open XML: `.xlsx` and `.xlsm`. Only the table of shared strings is held whole.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use calamine::{Reader, Style, Xlsx};
use memchr::memmem;
use quick_xml::events::{BytesStart, Event};

use super::error::Result;
use super::format::WorkbookFormat;
use super::marks::{self, Position, SheetMarks};
use super::sheet::RowAssembler;
use super::xml::{self, Archive, attribute, is_set, number};
use crate::literals::number_format::NumberFormat;
use crate::record::{Padding, RowMark};

pub(super) struct XlsxWorkbook {
    book: Xlsx<BufReader<File>>,
    archive: Archive,
}

/// A link from one part of the archive to another.
struct Relationship {
    id: String,
    kind: String,
    target: String,
}

impl XlsxWorkbook {
    pub fn open(path: &Path, archive: Archive) -> Result<Self> {
        let book = calamine::open_workbook(path).map_err(|why| format!("not an xlsx workbook ({why})"))?;
        Ok(Self { book, archive })
    }

    fn relationships(&mut self, from: &str) -> Result<Vec<Relationship>> {
        let (folder, name) = from.split_at(from.rfind('/').map_or(0, |slash| slash + 1));
        let mut found = Vec::new();
        xml::each_element(&mut self.archive, &format!("{folder}_rels/{name}.rels"), &mut |element| {
            if let [Some(id), Some(kind), Some(target)] = ["Id", "Type", "Target"].map(|key| attribute(element, key)) {
                found.push(Relationship { id, kind, target: resolve(folder, &target) });
            }
        })?;
        Ok(found)
    }

    fn mark_totals_rows(&mut self, sheet_part: &str, marks: &mut SheetMarks) -> Result<()> {
        for table in self.relationships(sheet_part)?.into_iter().filter(|link| link.kind.ends_with("/table")) {
            xml::each_element(&mut self.archive, &table.target, &mut |element| {
                if number(element, "totalsRowCount").is_some_and(|rows| rows > 0)
                    && let Some(range) = attribute(element, "ref").as_deref().and_then(marks::area)
                {
                    marks.rows.insert(range.end.0, RowMark::Totals);
                }
            })?;
        }
        Ok(())
    }

    fn part(&mut self, name: &str) -> Result<impl Read> {
        Ok(xml::part(&mut self.archive, name)?.ok_or("a sheet is missing from the workbook")?)
    }
}

impl WorkbookFormat for XlsxWorkbook {
    fn sheets(&self) -> &[calamine::Sheet] {
        self.book.sheets_metadata()
    }

    fn marks(&mut self, name: &str) -> Result<SheetMarks> {
        let main = self.relationships("")?.into_iter().find(|link| link.kind.ends_with("/officeDocument"));
        let main = main.ok_or("the archive holds no workbook")?.target;
        let mut sheet_id = None;
        let mut scanner = MarkScanner::default();
        xml::each_element(&mut self.archive, &main, &mut |element| match element.local_name().as_ref() {
            "sheet" if attribute(element, "name").as_deref() == Some(name) => sheet_id = attribute(element, "id"),
            "calcPr" => scanner.awaits_computing = is_set(element, "fullCalcOnLoad"),
            _ => {}
        })?;
        let link = self.relationships(&main)?.into_iter().find(|link| Some(&link.id) == sheet_id.as_ref());
        let sheet_part = link.ok_or("a sheet is missing from the workbook")?.target;
        if may_have_marks(self.part(&sheet_part)?)? {
            scanner.read(self.part(&sheet_part)?)?;
        }
        self.mark_totals_rows(&sheet_part, &mut scanner.marks)?;
        Ok(scanner.marks)
    }

    fn read_cells(&mut self, name: &str, assembler: &mut RowAssembler<'_>) -> Result<()> {
        let mut cells = self.book.worksheet_cells_reader(name)?;
        let format_of = |style: &Style| NumberFormat::parse(&style.number_format.as_ref()?.format_code).map(Arc::new);
        let formats = Vec::from_iter(cells.styles().iter().map(format_of));
        while let Some((cell, style)) = cells.next_cell_with_style_id()? {
            let padding = |_: &mut _| formats.get(style)?.clone().map(Padding::Format);
            if assembler.put(cell.get_position(), cell.get_value(), padding)?.is_break() {
                break;
            }
        }
        Ok(())
    }
}

/// Returns the name of the part that `target` means, seen from `folder`.
fn resolve(folder: &str, target: &str) -> String {
    let mut steps = Vec::new();
    let start = if target.starts_with('/') { "" } else { folder };
    for step in start.split('/').chain(target.split(['/', '\\'])) {
        match step {
            "" | "." => {}
            ".." => {
                steps.pop();
            }
            _ => steps.push(step),
        }
    }
    steps.join("/")
}

/// Most large sheets have no marks, and searching their bytes costs far less than parsing them a second time.
fn may_have_marks(mut sheet: impl Read) -> Result<bool> {
    // Each mark that `MarkScanner` knows has one of these in its XML. The third ends a formula.
    const SIGNS: [&str; 4] = ["hidden", "mergeCell", "f>", " ht=\"0"];
    const OVERLAP: usize = 16;
    let finders = SIGNS.map(memmem::Finder::new);
    let mut block = Vec::new();
    while sheet.by_ref().take(1 << 16).read_to_end(&mut block)? > 0 {
        if finders.iter().any(|finder| finder.find(&block).is_some()) {
            return Ok(true);
        }
        block.drain(..block.len().saturating_sub(OVERLAP));
    }
    Ok(false)
}

/// Collects the marks from a sheet's XML.
#[derive(Default)]
struct MarkScanner {
    marks: SheetMarks,
    /// Whether the workbook asks to be computed when it is opened. A program that cannot compute formulas does that,
    /// and saves 0 or nothing as their results.
    awaits_computing: bool,
    next_row: u32,
    next_column: u32,
}

/// The cell that is being read.
#[derive(Default)]
struct OpenCell {
    position: Position,
    is_text: bool,
    has_formula: bool,
    result: String,
}

impl MarkScanner {
    fn read(&mut self, sheet: impl Read) -> Result<()> {
        let mut reader = xml::reader(sheet);
        let mut buffer = Vec::new();
        let mut content = Vec::new();
        let mut cell = OpenCell::default();
        loop {
            buffer.clear();
            content.clear();
            match reader.read_event_into(&mut buffer)? {
                Event::Start(element) => match element.local_name().as_ref() {
                    "c" => cell = self.open_cell(&element),
                    "f" => {
                        cell.has_formula = true;
                        let formula = reader.read_text_into(element.name(), &mut content)?;
                        self.marks.note_formula(&formula.xml10_content(), cell.position);
                    }
                    "v" | "is" if cell.has_formula => {
                        cell.result = reader.read_text_into(element.name(), &mut content)?.xml10_content().into();
                    }
                    // What an extension holds is not about the sheet's cells.
                    "extLst" => {
                        reader.read_to_end_into(element.name(), &mut content)?;
                    }
                    _ => self.note_layout(&element),
                },
                Event::End(element) if cell.has_formula && element.local_name().as_ref() == "c" => {
                    let is_placeholder = self.awaits_computing && matches!(cell.result.as_str(), "" | "0");
                    if is_placeholder || (cell.result.is_empty() && !cell.is_text) {
                        self.marks.uncomputed.insert(cell.position);
                    }
                }
                Event::Eof => return Ok(()),
                _ => {}
            }
        }
    }

    /// A row or a cell that does not state its place follows the one before it.
    fn open_cell(&mut self, element: &BytesStart<'_>) -> OpenCell {
        let mut cell =
            OpenCell { position: (self.next_row.saturating_sub(1), self.next_column), ..OpenCell::default() };
        for attribute in element.attributes().with_checks(false).flatten() {
            match attribute.key.as_ref() {
                "r" => cell.position = marks::position(&attribute.value).unwrap_or(cell.position),
                "t" => cell.is_text = attribute.value == "str",
                _ => {}
            }
        }
        self.next_column = cell.position.1.saturating_add(1);
        cell
    }

    fn note_layout(&mut self, element: &BytesStart<'_>) {
        match element.local_name().as_ref() {
            "row" => {
                self.next_row = number(element, "r").unwrap_or(self.next_row.saturating_add(1));
                self.next_column = 0;
                if is_set(element, "hidden") || number(element, "ht") == Some(0) {
                    self.marks.rows.insert(self.next_row.saturating_sub(1), RowMark::Hidden);
                }
            }
            "col" if is_set(element, "hidden") => {
                if let Some(first @ 1..) = number(element, "min")
                    && let Some(last @ 1..) = number(element, "max")
                {
                    self.marks.hidden_columns.push(first - 1..=last - 1);
                }
            }
            "mergeCell" => {
                if let Some(range) = attribute(element, "ref").as_deref().and_then(marks::area) {
                    self.marks.merged.push(range);
                }
            }
            _ => {}
        }
    }
}
