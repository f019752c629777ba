//! Reads the binary workbooks of Excel up to 2003. Record numbers and offsets are those of Microsoft's MS-XLS.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{BufReader, Read};
use std::sync::Arc;

use calamine::{Data, DataRef, Reader, Xls, XlsOptions};

use super::error::Result;
use super::format::WorkbookFormat;
use super::marks::{Position, SheetMarks};
use super::sheet::RowAssembler;
use crate::literals::number_format::NumberFormat;
use crate::record::{Padding, RowMark};

const FORMULA: u16 = 0x0006;
const END: u16 = 0x000a;
const CONTINUE: u16 = 0x003c;
const COLUMN: u16 = 0x007d;
const SHEET: u16 = 0x0085;
const SHORT_NUMBERS: u16 = 0x00bd;
const STYLE: u16 = 0x00e0;
const STRINGS: u16 = 0x00fc;
const STRING_CELL: u16 = 0x00fd;
const NUMBER: u16 = 0x0203;
const ROW: u16 = 0x0208;
const SHORT_NUMBER: u16 = 0x027e;
const FORMAT: u16 = 0x041e;
const BEGIN: u16 = 0x0809;

pub(super) struct XlsWorkbook {
    book: Xls<BufReader<File>>,
    prescan: XlsPrescan,
}

/// What the library does not tell of a workbook, and what reading it would take.
pub(crate) struct XlsPrescan {
    /// The entries are in the order of the workbook's sheets.
    sheets: Vec<SheetPrescan>,
    /// The memory that the text will take, since the library copies a shared string into each cell that uses it.
    pub unpacked_bytes: u64,
}

#[derive(Default)]
struct SheetPrescan {
    hidden_rows: Vec<u32>,
    hidden_columns: Vec<std::ops::RangeInclusive<u32>>,
    padded: HashMap<Position, Arc<NumberFormat>>,
    formulas: Vec<Position>,
    /// Whether any formula has a result. A program that cannot compute them saves zero or an empty text for all.
    has_result: bool,
    text_bytes: u64,
}

impl XlsWorkbook {
    pub fn open(file: File, prescan: XlsPrescan, max_bytes: u64) -> Result<Self> {
        let mut options = XlsOptions::default();
        // A sheet is held once, and once more while it is read.
        options.max_cells = usize::try_from(max_bytes).unwrap_or(usize::MAX) / (2 * size_of::<Data>());
        Ok(Self { book: Xls::new_with_options(BufReader::new(file), options)?, prescan })
    }

    fn prescan_of(&self, name: &str) -> Result<&SheetPrescan> {
        let index = self.sheets().iter().position(|sheet| sheet.name == name);
        Ok(index.and_then(|index| self.prescan.sheets.get(index)).ok_or("a sheet is missing from the workbook")?)
    }
}

impl WorkbookFormat for XlsWorkbook {
    fn sheets(&self) -> &[calamine::Sheet] {
        self.book.sheets_metadata()
    }

    fn marks(&mut self, name: &str) -> Result<SheetMarks> {
        let prescan = self.prescan_of(name)?;
        let mut marks = SheetMarks {
            rows: prescan.hidden_rows.iter().map(|row| (*row, RowMark::Hidden)).collect(),
            hidden_columns: prescan.hidden_columns.clone(),
            merged: self.book.merge_cells_by_sheet_name(name)?,
            uncomputed: BTreeSet::new(),
        };
        if !prescan.has_result {
            marks.uncomputed.extend(&prescan.formulas);
        }
        let formulas = self.book.worksheet_formula(name)?;
        let (top, left) = formulas.start().unwrap_or_default();
        for (row, column, formula) in formulas.used_cells() {
            marks.note_formula(formula, (top + row as u32, left + column as u32));
        }
        Ok(marks)
    }

    fn read_cells(&mut self, name: &str, assembler: &mut RowAssembler<'_>) -> Result<()> {
        let range = self.book.worksheet_range(name)?;
        let padded = &self.prescan_of(name)?.padded;
        let (top, left) = range.start().unwrap_or_default();
        for (row, column, data) in range.used_cells() {
            let position = (top + row as u32, left + column as u32);
            let value = match data {
                Data::Int(whole) => DataRef::Int(*whole),
                Data::Float(number) => DataRef::Float(*number),
                Data::Bool(truth) => DataRef::Bool(*truth),
                Data::DateTime(serial) => DataRef::DateTime(*serial),
                Data::String(text) | Data::DateTimeIso(text) | Data::DurationIso(text) => DataRef::SharedString(text),
                Data::Error(error) => DataRef::Error(error.clone()),
                Data::Empty => DataRef::Empty,
            };
            if assembler.put(position, &value, |_| padded.get(&position).cloned().map(Padding::Format))?.is_break() {
                break;
            }
        }
        Ok(())
    }
}

impl XlsPrescan {
    pub fn new(file: File) -> Result<Self> {
        let mut compound = cfb::CompoundFile::open(BufReader::new(file))?;
        let name = ["Workbook", "Book"].into_iter().find(|name| compound.is_stream(name));
        let name = name.ok_or("it is protected by a password, or is no workbook; save it without a password")?;
        let mut stream = Vec::new();
        compound.open_stream(name)?.read_to_end(&mut stream)?;

        let mut codes = HashMap::from([(2, "0.00".to_owned())]);
        let mut styles = Vec::new();
        let mut starts = Vec::new();
        let mut string_lengths = Vec::new();
        let mut records = records(&stream).peekable();
        while let Some((kind, body)) = records.next().filter(|(kind, _)| *kind != END) {
            match kind {
                FORMAT => {
                    codes.insert(u16_at(body, 0), format_code(body, name == "Book"));
                }
                STYLE => styles.push(u16_at(body, 2)),
                SHEET => starts.push(u32_at(body, 0) as usize),
                STRINGS => {
                    let more = std::iter::from_fn(|| records.next_if(|(kind, _)| *kind == CONTINUE));
                    string_lengths =
                        shared_string_lengths(body.get(8..).unwrap_or_default(), more.map(|(_, body)| body));
                }
                _ => {}
            }
        }
        let formats = Vec::from_iter(styles.iter().map(|id| NumberFormat::parse(codes.get(id)?).map(Arc::new)));
        let prescan =
            |start: usize| SheetPrescan::new(stream.get(start..).unwrap_or_default(), &formats, &string_lengths);
        let sheets = Vec::from_iter(starts.into_iter().map(prescan));
        Ok(Self { unpacked_bytes: sheets.iter().map(|sheet| 2 * sheet.text_bytes).sum(), sheets })
    }
}

impl SheetPrescan {
    fn new(stream: &[u8], formats: &[Option<Arc<NumberFormat>>], string_lengths: &[u32]) -> Self {
        let mut prescan = Self::default();
        // A chart in the sheet begins and ends within it.
        let mut depth = 0;
        for (kind, body) in records(stream) {
            let row = u16_at(body, 0);
            let column = u16_at(body, 2);
            let mut note_style = |column: u32, style: u32| {
                if let Some(Some(format)) = formats.get(style as usize) {
                    prescan.padded.insert((row, column), format.clone());
                }
            };
            match kind {
                BEGIN => depth += 1,
                END if depth <= 1 => break,
                END => depth -= 1,
                _ if depth > 1 => {}
                NUMBER | SHORT_NUMBER => note_style(column, u16_at(body, 4)),
                SHORT_NUMBERS => {
                    for (column, number) in (column..).zip(body.get(4..).unwrap_or_default().chunks_exact(6)) {
                        note_style(column, u16_at(number, 0));
                    }
                }
                FORMULA => {
                    note_style(column, u16_at(body, 4));
                    prescan.formulas.push((row, column));
                    let is_placeholder =
                        matches!(body.get(6..14), Some([0, 0, 0, 0, 0, 0, 0, 0] | [3, .., 0xff, 0xff]));
                    prescan.has_result |= !is_placeholder;
                }
                STRING_CELL => {
                    prescan.text_bytes += u64::from(string_lengths.get(u32_at(body, 6) as usize).copied().unwrap_or(0));
                }
                ROW if u16_at(body, 12) & 0x20 != 0 => prescan.hidden_rows.push(row),
                COLUMN if u16_at(body, 8) & 1 != 0 => prescan.hidden_columns.push(u16_at(body, 0)..=u16_at(body, 2)),
                _ => {}
            }
        }
        prescan
    }
}

/// Returns each record's kind and body.
fn records(mut stream: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    std::iter::from_fn(move || {
        let kind = u16_at(stream, 0) as u16;
        let (body, rest) = stream.get(4..)?.split_at_checked(u16_at(stream, 2) as usize)?;
        stream = rest;
        Some((kind, body))
    })
}

/// Reads the two bytes at this offset. The library refuses a record that is too short, so 0 will do for it here.
fn u16_at(bytes: &[u8], at: usize) -> u32 {
    bytes.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |word| u16::from_le_bytes(*word).into())
}

fn u32_at(bytes: &[u8], at: usize) -> u32 {
    u16_at(bytes, at) | u16_at(bytes, at + 2) << 16
}

/// Reads the code of a number format. Before Excel 97, a text had a length of one byte and no flags.
fn format_code(body: &[u8], is_before_97: bool) -> String {
    let characters = body.get(if is_before_97 { 3 } else { 5 }..).unwrap_or_default();
    if !is_before_97 && u16_at(body, 4) & 1 != 0 {
        encoding_rs::UTF_16LE.decode_without_bom_handling(characters).0.into_owned()
    } else {
        encoding_rs::mem::decode_latin1(characters).into_owned()
    }
}

/// Returns the number of characters in each shared string. `continuations` gives the bodies of the next records.
fn shared_string_lengths<'a>(mut rest: &'a [u8], mut continuations: impl Iterator<Item = &'a [u8]>) -> Vec<u32> {
    let mut lengths = Vec::new();
    while let Some(length) = skip_string(&mut rest, &mut continuations) {
        lengths.push(length);
    }
    lengths
}

/// Moves past one shared string, and returns its number of characters. The characters may go on in the next record,
/// which then starts with new flags.
fn skip_string<'a>(rest: &mut &'a [u8], continuations: &mut impl Iterator<Item = &'a [u8]>) -> Option<u32> {
    const IS_UTF16: u8 = 1;
    const HAS_PHONETIC: u8 = 4;
    const HAS_RUNS: u8 = 8;
    if rest.is_empty() {
        *rest = continuations.next()?;
    }
    let length = u16_at(rest, 0);
    let mut flags = *rest.get(2)?;
    let mut header_bytes = 3;
    let mut trailing_bytes = 0;
    if flags & HAS_RUNS != 0 {
        trailing_bytes += 4 * u16_at(rest, header_bytes) as usize;
        header_bytes += 2;
    }
    if flags & HAS_PHONETIC != 0 {
        trailing_bytes += u32_at(rest, header_bytes) as usize;
        header_bytes += 4;
    }
    *rest = rest.get(header_bytes..)?;

    let character_bytes = |flags: u8| if flags & IS_UTF16 != 0 { 2 } else { 1 };
    let mut characters = length as usize;
    while characters * character_bytes(flags) > rest.len() {
        characters -= rest.len() / character_bytes(flags);
        let (next_flags, next) = continuations.next()?.split_first()?;
        flags = *next_flags;
        *rest = next;
    }
    let mut skipped = characters * character_bytes(flags) + trailing_bytes;
    while skipped > rest.len() {
        skipped -= rest.len();
        *rest = continuations.next()?;
    }
    *rest = &rest[skipped..];
    Some(length)
}
