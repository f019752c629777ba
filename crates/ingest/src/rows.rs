//! Tells a file's rows of data from what stands among and under them.

use std::collections::{BTreeSet, VecDeque};
use std::ops::{ControlFlow, Range};

use orq_error::excerpt;

use crate::error::IngestError;
use crate::formats::{Need, Reading, Source};
use crate::layout::Layout;
use crate::recipe::{Fate, Recipe};
use crate::record::{Cell, Record, RowMark};

pub(crate) enum Row {
    Data,
    /// It is malformed, or the file does not show whether it is data. Holds the message.
    Faulty(String),
}

/// Calls `on_row` for each row but those on the `skipped` lines, and gives notes on the others that were left out.
/// A row of data has a cell for each of the layout's constants.
pub(crate) fn each_row(
    source: &mut Source<'_>,
    layout: &Layout,
    recipe: &Recipe,
    skipped: &BTreeSet<u64>,
    mut on_row: impl FnMut(Row, &mut Record) -> ControlFlow<()>,
) -> Result<Vec<String>, IngestError> {
    let mut wanted = vec![false; layout.header.cells.len()];
    for field in layout.fields.iter().filter(|field| **field < layout.header.cells.len()) {
        wanted[*field] = true;
    }
    let mut sorter = Sorter::new(layout, recipe, skipped);
    let mut footer = Footer { rows: recipe.footer.unwrap_or(0), held: VecDeque::new(), filled: 0 };
    let mut flow = ControlFlow::Continue(());
    source.scan(&layout.reading, Need::Fields(&wanted), &mut |record| {
        if record.line <= layout.header.line {
            return ControlFlow::Continue(());
        }
        flow = match footer.rows {
            0 => sorter.take(record, &mut on_row),
            _ => footer.release(record).try_for_each(|mut record| sorter.take(&mut record, &mut on_row)),
        };
        flow
    })?;
    if let (ControlFlow::Continue(()), Some(mut note)) = (flow, sorter.last_sentence.take()) {
        let _ = on_row(Row::Faulty(sorter.note_fault(&note)), &mut note);
    }
    Ok(sorter.notes(source.place.unit))
}

/// Holds rows back until it is clear that they are not among the last.
struct Footer {
    rows: usize,
    held: VecDeque<Record>,
    /// How many of those are not blank.
    filled: usize,
}

impl Footer {
    fn release(&mut self, next: &Record) -> impl Iterator<Item = Record> {
        self.filled += usize::from(!next.is_blank());
        self.held.push_back(next.clone());
        std::iter::from_fn(move || {
            let record = self.held.pop_front_if(|_| self.filled > self.rows)?;
            self.filled -= usize::from(!record.is_blank());
            Some(record)
        })
    }
}

struct Sorter<'a> {
    layout: &'a Layout,
    recipe: &'a Recipe,
    skipped: BTreeSet<u64>,
    /// The first field that the header names.
    first_named: usize,
    has_one_column: bool,
    has_typed_column: bool,
    /// The number of fields in the first row of data, and its line.
    first: Option<(usize, u64)>,
    /// In a file of one column, the empty lines since the last value.
    empty_lines: Range<u64>,
    data_rows: usize,
    /// The number of rows of data above the first empty row that follows any.
    rows_above_gap: Option<usize>,
    /// Some row of data has only one value.
    has_lone_value: bool,
    /// A row that holds only a sentence, while no fuller row has followed it.
    last_sentence: Option<Record>,
    first_empty: Option<u64>,
    first_repeat: Option<u64>,
    first_totals: Option<u64>,
}

impl<'a> Sorter<'a> {
    fn new(layout: &'a Layout, recipe: &'a Recipe, skipped: &BTreeSet<u64>) -> Self {
        let is_sheet = matches!(layout.reading, Reading::Sheet(_));
        Self {
            layout,
            recipe,
            skipped: skipped.iter().chain(&recipe.skip_rows).copied().collect(),
            first_named: layout.header.filled().next().unwrap_or(0),
            has_one_column: layout.header.cells.len() == 1 || (is_sheet && layout.header.filled().count() == 1),
            has_typed_column: layout.fields.iter().any(|field| layout.is_text.get(*field) == Some(&false)),
            first: None,
            empty_lines: 0..0,
            data_rows: 0,
            rows_above_gap: None,
            has_lone_value: false,
            last_sentence: None,
            first_empty: None,
            first_repeat: None,
            first_totals: None,
        }
    }

    #[inline(always)]
    fn take(
        &mut self,
        record: &mut Record,
        on_row: &mut impl FnMut(Row, &mut Record) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let Some(row) = self.sort(record) else { return ControlFlow::Continue(()) };
        while let Some(line) = self.empty_lines.next() {
            let mut nulls = Record { line, ..Record::default() };
            self.add_constants(&mut nulls);
            on_row(Row::Data, &mut nulls)?;
        }
        self.data_rows += 1;
        if !self.layout.constants.is_empty() {
            self.add_constants(record);
        }
        on_row(row, record)
    }

    fn add_constants(&self, record: &mut Record) {
        record.cells.resize(self.layout.header.cells.len(), Cell::Null);
        for value in &self.layout.constants {
            let cell = value.as_deref().filter(|it| !it.is_empty()).map(|it| Cell::Bare(record.store_text(it)));
            record.cells.push(cell.unwrap_or(Cell::Null));
        }
    }

    /// `None` for a row that is left out.
    #[inline(always)]
    fn sort(&mut self, record: &Record) -> Option<Row> {
        let Layout { header, reading, .. } = self.layout;
        if !self.skipped.is_empty() && self.skipped.contains(&record.line) {
            return None;
        } else if *reading == Reading::Named {
            return Some(Row::Data);
        } else if let Some(field) = record.misquoted {
            let name = excerpt(header.spelled(field).trim());
            return Some(Row::Faulty(format!(
                "field {} ({name}) goes on after its closing quote; a quote inside quotes must be doubled",
                field + 1
            )));
        }
        let filled = if record.is_blank_at(0) || record.is_blank_at(1) { record.filled().take(2).count() } else { 2 };
        if filled == 0 && self.leaves_out_blank(record) {
            return None;
        }
        match (record.mark, self.recipe.hidden_rows) {
            (RowMark::Totals, _) if self.recipe.totals != Some(Fate::Keep) => {
                self.first_totals.get_or_insert(record.line);
                return None;
            }
            (RowMark::Hidden, Some(Fate::Skip)) => return None,
            (RowMark::Hidden, None) => {
                let advice = self.recipe.advice("hidden_rows = \"skip\" leaves such rows out, and \"keep\" reads them");
                return Some(Row::Faulty(format!("the row is hidden, by hand or by a filter; {advice}")));
            }
            _ => {}
        }
        if self.repeats_header(record) {
            match self.recipe.repeated_header.or(self.has_typed_column.then_some(Fate::Skip)) {
                Some(Fate::Keep) => {}
                Some(Fate::Skip) => {
                    self.first_repeat.get_or_insert(record.line);
                    return None;
                }
                None => {
                    let choices = "repeated_header = \"skip\" leaves such rows out, and \"keep\" reads them";
                    return Some(Row::Faulty(format!("the row repeats the header; {}", self.recipe.advice(choices))));
                }
            }
        }
        if filled > 1 && self.rows_above_gap != Some(self.data_rows) {
            self.last_sentence = None;
        } else if self.is_note(record, filled) {
            return Some(Row::Faulty(self.note_fault(record)));
        }
        Some(if matches!(reading, Reading::Sheet(_)) { Row::Data } else { self.check_width(record) })
    }

    fn leaves_out_blank(&mut self, record: &Record) -> bool {
        let Layout { fields, is_text, header, reading, .. } = self.layout;
        let is_ragged = record.cells.len() != header.cells.len() && !matches!(reading, Reading::Sheet(_));
        if record.mark == RowMark::Hidden {
            return true;
        } else if let Some(fate) = self.recipe.empty_rows {
            return fate == Fate::Skip || is_ragged;
        } else if self.has_one_column {
            // An empty line is a NULL once a value follows it. Old Windows programs end a file with Ctrl-Z.
            let is_empty = record.text.is_empty() && record.cells.iter().all(|cell| matches!(cell, Cell::Null));
            if is_empty {
                let first = if self.empty_lines.is_empty() { record.line } else { self.empty_lines.start };
                self.empty_lines = first..first + (self.empty_lines.end - self.empty_lines.start) + 1;
            }
            return is_empty || record.text == "\x1a";
        }
        // A blank row is data if it spells out a text, unless it spells out its other blanks in the same way.
        let spells = |text: bool| {
            fields.iter().any(|at| is_text.get(*at) == Some(&text) && !matches!(record.cell(*at), Cell::Null))
        };
        if !is_ragged && spells(true) && !spells(false) {
            return false;
        }
        self.first_empty = self.first_empty.or((record.cells.len() > 1).then_some(record.line));
        self.rows_above_gap = self.rows_above_gap.or((self.data_rows > 0).then_some(self.data_rows));
        true
    }

    /// As in files that were joined end to end.
    #[inline]
    fn repeats_header(&self, record: &Record) -> bool {
        let header = &self.layout.header;
        let same = |field| record.spelled(field).trim_start_matches('\u{feff}') == header.spelled(field);
        let last_byte = |record: &Record| record.text_at(0).map(|text| text.as_bytes().last().copied());
        last_byte(record) == last_byte(header)
            && header.line > 0
            && header.cells.len() > 1
            && (0..header.cells.len()).all(same)
    }

    /// Whether the row is a remark under the table: one that starts like one, or a lone text after a gap.
    fn is_note(&mut self, record: &Record, filled: usize) -> bool {
        const STARTS: [&str; 9] =
            ["source:", "sources:", "note:", "notes:", "quelle:", "generated ", "exported ", "printed ", "©"];
        if self.recipe.footer.is_some() || !self.layout.is_editable() {
            return false;
        }
        // A note starts at the table's left edge, or before it.
        let field = record.filled().next().filter(|field| *field <= self.first_named);
        let Some(text) = field.and_then(|field| record.text_at(field)).map(str::trim) else { return false };
        let counts_rows = text.strip_prefix('(').is_some_and(|rest| {
            rest.ends_with(')') && rest.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with(" row")
        });
        if counts_rows || self.has_one_column {
            return counts_rows;
        }
        let starts = |start: &&str| text.get(..start.len()).is_some_and(|own| own.eq_ignore_ascii_case(start));
        if STARTS.iter().any(starts) {
            return true;
        } else if filled != 1 || !text.contains(char::is_alphabetic) {
            return false;
        } else if self.rows_above_gap == Some(self.data_rows) || (text.starts_with(['*', '†']) && text.len() > 4) {
            return true;
        }
        if !self.has_lone_value && self.data_rows > 0 && text.split_whitespace().count() >= 4 {
            self.last_sentence = Some(record.clone());
        }
        self.has_lone_value = true;
        false
    }

    fn note_fault(&self, record: &Record) -> String {
        let text = record.filled().next().map(|field| excerpt(&record.spelled(field))).unwrap_or_default();
        let advice = self.recipe.advice(&format!(
            "footer = 1 leaves out the last row (or as many as it says), skip_rows = [{}] this one, and footer = 0 \
             reads it as data",
            record.line
        ));
        format!("'{text}' looks like a note or a footer, and not like data; {advice}")
    }

    /// Rows may differ from the header by empty fields at the end, but only all alike: one row with an extra field
    /// has a stray separator, which shifts its values.
    #[inline(always)]
    fn check_width(&mut self, record: &Record) -> Row {
        let header = &self.layout.header;
        let width = record.cells.len();
        let wanted = header.cells.len();
        if width == wanted && self.first.is_some_and(|(first_width, _)| first_width == width) {
            return Row::Data;
        }
        let ends_empty = (width..wanted).all(|field| header.is_blank_at(field))
            && (wanted..width).all(|field| record.is_blank_at(field));
        let (other, expected) = match self.first {
            _ if !ends_empty && header.line == 0 => ("the table has".to_owned(), wanted),
            _ if !ends_empty => ("the header has".to_owned(), wanted),
            Some((first_width, line)) if first_width != width => (format!("line {line} has"), first_width),
            _ => {
                self.first.get_or_insert((width, record.line));
                return Row::Data;
            }
        };
        let hint = match width > expected {
            true if wanted == 1 => "quote a value that holds the separator, or name another with --separator".into(),
            true => "a value that holds the separator needs quotes".into(),
            false => format!(
                "if it is no data, then {}",
                self.recipe
                    .advice(&format!("skip_rows = [{}] leaves it out, and footer = 1 the last row", record.line))
            ),
        };
        let fields = if width == 1 { "field" } else { "fields" };
        Row::Faulty(format!("the row has {width} {fields}, but {other} {expected}; {hint}"))
    }

    fn notes(&self, unit: &str) -> Vec<String> {
        let wider = self.first.filter(|(width, _)| *width > self.layout.header.cells.len());
        let notes = [
            self.first_empty.map(|line| format!("rows of only empty fields are skipped, the first on {unit} {line}")),
            self.first_repeat.map(|line| format!("{unit} {line} repeats the header, and is skipped")),
            self.first_totals.map(|line| format!("{unit} {line} is marked as a row of totals, and is skipped")),
            wider.map(|_| "every row ends in more empty fields than the header has, which are ignored".to_owned()),
        ];
        notes.into_iter().flatten().collect()
    }
}
