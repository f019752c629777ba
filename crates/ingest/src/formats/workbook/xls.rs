//! The binary workbooks of Excel up to 2003. Record numbers and offsets are those of Microsoft's MS-XLS.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufReader, Read};
use std::sync::Arc;

use calamine::{Data, DataRef, Reader, Xls, XlsOptions};

use super::error::Result;
use super::format::Format;
use super::marks::{Marks, Position};
use super::sheet::Sheet;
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

pub(super) struct Old {
    book: Xls<BufReader<File>>,
    survey: Survey,
}

/// What the library does not tell of a workbook, and what reading it would take.
pub(crate) struct Survey {
    /// In the order of the workbook's sheets.
    sheets: Vec<SheetSurvey>,
    /// The library copies a shared string into each cell that uses it.
    pub unpacked_bytes: u64,
}

#[derive(Default)]
struct SheetSurvey {
    hidden_rows: Vec<u32>,
    hidden_columns: Vec<std::ops::RangeInclusive<u32>>,
    padded: HashMap<Position, Arc<NumberFormat>>,
    formulas: Vec<Position>,
    /// A program that cannot compute formulas saves the same nothing as the result of all.
    has_result: bool,
    text_bytes: u64,
}

impl Old {
    pub fn open(file: File, survey: Survey, max_bytes: u64) -> Result<Self> {
        let mut options = XlsOptions::default();
        // A sheet is held once, and once more while it is read.
        options.max_cells = usize::try_from(max_bytes).unwrap_or(usize::MAX) / (2 * size_of::<Data>());
        Ok(Self { book: Xls::new_with_options(BufReader::new(file), options)?, survey })
    }

    fn survey_of(&self, name: &str) -> Result<&SheetSurvey> {
        let index = self.sheets().iter().position(|sheet| sheet.name == name);
        Ok(index.and_then(|index| self.survey.sheets.get(index)).ok_or("a sheet is missing from the workbook")?)
    }
}

impl Format for Old {
    fn sheets(&self) -> &[calamine::Sheet] {
        self.book.sheets_metadata()
    }

    fn marks(&mut self, name: &str) -> Result<Marks> {
        let survey = self.survey_of(name)?;
        let mut marks = Marks {
            rows: survey.hidden_rows.iter().map(|row| (*row, RowMark::Hidden)).collect(),
            hidden_columns: survey.hidden_columns.clone(),
            merged: self.book.merge_cells_by_sheet_name(name)?,
            uncomputed: survey.formulas.iter().copied().filter(|_| !survey.has_result).collect(),
        };
        let formulas = self.book.worksheet_formula(name)?;
        let (top, left) = formulas.start().unwrap_or_default();
        for (row, column, formula) in formulas.used_cells() {
            marks.note_formula(formula, (top + row as u32, left + column as u32));
        }
        Ok(marks)
    }

    fn read_cells(&mut self, name: &str, sheet: &mut Sheet<'_>) -> Result<()> {
        let range = self.book.worksheet_range(name)?;
        let padded = &self.survey_of(name)?.padded;
        let (top, left) = range.start().unwrap_or_default();
        for (row, column, data) in range.used_cells() {
            let position = (top + row as u32, left + column as u32);
            let value = match data {
                Data::Int(whole) => DataRef::Int(*whole),
                Data::Float(number) => DataRef::Float(*number),
                Data::Bool(truth) => DataRef::Bool(*truth),
                Data::DateTime(moment) => DataRef::DateTime(*moment),
                Data::String(text) | Data::DateTimeIso(text) | Data::DurationIso(text) => DataRef::SharedString(text),
                Data::Error(error) => DataRef::Error(error.clone()),
                Data::Empty => DataRef::Empty,
            };
            if sheet.put(position, &value, |_| padded.get(&position).cloned().map(Padding::By))?.is_break() {
                break;
            }
        }
        Ok(())
    }
}

impl Survey {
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
                FORMAT => _ = codes.insert(short(body, 0), format_code(body, name == "Book")),
                STYLE => styles.push(short(body, 2)),
                SHEET => starts.push(long(body, 0) as usize),
                STRINGS => {
                    let more = std::iter::from_fn(|| records.next_if(|(kind, _)| *kind == CONTINUE));
                    string_lengths = lengths(body.get(8..).unwrap_or_default(), more.map(|(_, body)| body));
                }
                _ => {}
            }
        }
        let formats = Vec::from_iter(styles.iter().map(|id| NumberFormat::parse(codes.get(id)?).map(Arc::new)));
        let survey =
            |start: usize| SheetSurvey::new(stream.get(start..).unwrap_or_default(), &formats, &string_lengths);
        let sheets = Vec::from_iter(starts.into_iter().map(survey));
        Ok(Self { unpacked_bytes: sheets.iter().map(|sheet| 2 * sheet.text_bytes).sum(), sheets })
    }
}

impl SheetSurvey {
    fn new(stream: &[u8], formats: &[Option<Arc<NumberFormat>>], string_lengths: &[u32]) -> Self {
        let mut survey = Self::default();
        // A chart in the sheet begins and ends within it.
        let mut depth = 0;
        for (kind, body) in records(stream) {
            let row = short(body, 0);
            let column = short(body, 2);
            let mut note_style = |column: u32, style: u32| {
                if let Some(Some(format)) = formats.get(style as usize) {
                    survey.padded.insert((row, column), format.clone());
                }
            };
            match kind {
                BEGIN => depth += 1,
                END if depth <= 1 => break,
                END => depth -= 1,
                _ if depth > 1 => {}
                NUMBER | SHORT_NUMBER => note_style(column, short(body, 4)),
                SHORT_NUMBERS => {
                    for (column, number) in (column..).zip(body.get(4..).unwrap_or_default().chunks_exact(6)) {
                        note_style(column, short(number, 0));
                    }
                }
                FORMULA => {
                    note_style(column, short(body, 4));
                    survey.formulas.push((row, column));
                    let is_nothing = matches!(body.get(6..14), Some([0, 0, 0, 0, 0, 0, 0, 0] | [3, .., 0xff, 0xff]));
                    survey.has_result |= !is_nothing;
                }
                STRING_CELL => {
                    survey.text_bytes += u64::from(string_lengths.get(long(body, 6) as usize).copied().unwrap_or(0));
                }
                ROW if short(body, 12) & 0x20 != 0 => survey.hidden_rows.push(row),
                COLUMN if short(body, 8) & 1 != 0 => survey.hidden_columns.push(short(body, 0)..=short(body, 2)),
                _ => {}
            }
        }
        survey
    }
}

/// Each record's kind and body.
fn records(mut stream: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    std::iter::from_fn(move || {
        let kind = short(stream, 0) as u16;
        let (body, rest) = stream.get(4..)?.split_at_checked(short(stream, 2) as usize)?;
        stream = rest;
        Some((kind, body))
    })
}

/// The two bytes at this offset. The library refuses a record that is too short, so 0 will do for it here.
fn short(bytes: &[u8], at: usize) -> u32 {
    bytes.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |word| u16::from_le_bytes(*word).into())
}

fn long(bytes: &[u8], at: usize) -> u32 {
    short(bytes, at) | short(bytes, at + 2) << 16
}

/// Before Excel 97, a text had a length of one byte and no flags.
fn format_code(body: &[u8], is_before_97: bool) -> String {
    let characters = body.get(if is_before_97 { 3 } else { 5 }..).unwrap_or_default();
    if !is_before_97 && short(body, 4) & 1 != 0 {
        encoding_rs::UTF_16LE.decode_without_bom_handling(characters).0.into_owned()
    } else {
        encoding_rs::mem::decode_latin1(characters).into_owned()
    }
}

/// The characters in each shared string. One may go on in the next record, which then starts with its flags.
fn lengths<'a>(mut rest: &'a [u8], mut more: impl Iterator<Item = &'a [u8]>) -> Vec<u32> {
    let mut lengths = Vec::new();
    let mut next_string = || {
        if rest.is_empty() {
            rest = more.next()?;
        }
        let length = short(rest, 0);
        let mut flags = *rest.get(2)?;
        let runs_bytes = if flags & 8 != 0 { 2 } else { 0 };
        let runs = if flags & 8 != 0 { short(rest, 3) } else { 0 };
        let phonetic = if flags & 4 != 0 { long(rest, 3 + runs_bytes) } else { 0 };
        rest = rest.get(3 + runs_bytes + usize::from(flags & 4)..)?;
        let mut characters = length as usize;
        while characters << (flags & 1) > rest.len() {
            characters -= rest.len() >> (flags & 1);
            let (next_flags, next) = more.next()?.split_first()?;
            flags = *next_flags;
            rest = next;
        }
        let mut skipped = (characters << (flags & 1)) + 4 * runs as usize + phonetic as usize;
        while skipped > rest.len() {
            skipped -= rest.len();
            rest = more.next()?;
        }
        rest = &rest[skipped..];
        Some(length)
    };
    while let Some(length) = next_string() {
        lengths.push(length);
    }
    lengths
}
