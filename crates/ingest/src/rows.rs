//! Tells a file's rows of data from the blank rows, repeated headers, notes and footers among and under them.

use std::collections::{BTreeSet, VecDeque};
use std::ops::{ControlFlow, Range};

use orq_error::excerpt;

use crate::error::{IngestError, LineUnit};
use crate::formats::{FileReader, Framing, ScanScope};
use crate::layout::Layout;
use crate::recipe::{Recipe, RowAction};
use crate::record::{Cell, Record, RowMark};

pub(crate) enum RowKind {
    Data,
    /// The row is malformed, or the file does not show whether it is data. The text is the message.
    Faulty(String),
}

/// Calls `on_row` for each row but those on the `skipped` lines, and returns notes on the others that were left out.
/// A row of data has a cell for each of the layout's partition columns.
pub(crate) fn each_row(
    reader: &mut FileReader<'_>,
    layout: &Layout,
    recipe: &Recipe,
    skipped: &BTreeSet<u64>,
    mut on_row: impl FnMut(RowKind, &mut Record) -> ControlFlow<()>,
) -> Result<Vec<String>, IngestError> {
    let mut wanted = vec![false; layout.header.cells.len()];
    for &field in &layout.fields {
        if field < wanted.len() {
            wanted[field] = true;
        }
    }
    let mut classifier = RowClassifier::new(layout, recipe, skipped);
    let mut footer = FooterBuffer { footer_rows: recipe.footer.unwrap_or(0), held: VecDeque::new(), filled_rows: 0 };
    let mut flow = ControlFlow::Continue(());
    reader.scan(&layout.framing, ScanScope::Fields(&wanted), &mut |record| {
        if record.line <= layout.header.line {
            return ControlFlow::Continue(());
        }
        if footer.footer_rows == 0 {
            flow = classifier.take(record, &mut on_row);
            return flow;
        }
        footer.push(record);
        while let Some(mut released) = footer.pop() {
            flow = classifier.take(&mut released, &mut on_row);
            flow?;
        }
        ControlFlow::Continue(())
    })?;
    if flow.is_continue()
        && let Some(mut note) = classifier.last_sentence.take()
    {
        // No row follows, so there is nothing left to stop.
        let _ = on_row(RowKind::Faulty(classifier.note_fault(&note)), &mut note);
    }
    Ok(classifier.notes(reader.location.unit))
}

/// Holds rows back until it is clear that they are not part of the footer.
struct FooterBuffer {
    footer_rows: usize,
    held: VecDeque<Record>,
    /// This many of the held rows are not blank. Blank rows do not count towards the footer.
    filled_rows: usize,
}

impl FooterBuffer {
    fn push(&mut self, record: &Record) {
        self.filled_rows += usize::from(!record.is_blank());
        self.held.push_back(record.clone());
    }

    /// Releases the oldest row, if it lies above the footer.
    fn pop(&mut self) -> Option<Record> {
        if self.filled_rows <= self.footer_rows {
            return None;
        }
        let record = self.held.pop_front()?;
        self.filled_rows -= usize::from(!record.is_blank());
        Some(record)
    }
}

/// The first row of data, whose number of fields all others must have.
#[derive(Clone, Copy)]
struct FirstRow {
    width: usize,
    line: u64,
}

/// Decides for each row under the header whether it is data, a fault, or to be left out.
struct RowClassifier<'a> {
    layout: &'a Layout,
    recipe: &'a Recipe,
    skipped: BTreeSet<u64>,
    /// The first field that the header names.
    first_named: usize,
    has_one_column: bool,
    has_typed_column: bool,
    first_row: Option<FirstRow>,
    /// In a file of one column, these are the empty lines since the last value.
    empty_lines: Range<u64>,
    data_rows: usize,
    /// The number of rows of data above the first empty row that follows any.
    rows_above_gap: Option<usize>,
    /// Whether some row of data has only one value.
    has_lone_value: bool,
    /// A row that holds only a sentence, while no fuller row has followed it.
    last_sentence: Option<Record>,
    /// These three fields hold the first line that was left out for each reason.
    first_empty: Option<u64>,
    first_repeat: Option<u64>,
    first_totals: Option<u64>,
}

impl<'a> RowClassifier<'a> {
    fn new(layout: &'a Layout, recipe: &'a Recipe, skipped: &BTreeSet<u64>) -> Self {
        let is_sheet = matches!(layout.framing, Framing::Sheet(_));
        Self {
            layout,
            recipe,
            skipped: skipped.iter().chain(&recipe.skip_rows).copied().collect(),
            first_named: layout.header.filled().next().unwrap_or(0),
            has_one_column: layout.header.cells.len() == 1 || (is_sheet && layout.header.filled().count() == 1),
            has_typed_column: layout.fields.iter().any(|field| layout.is_text.get(*field) == Some(&false)),
            first_row: None,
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
        on_row: &mut impl FnMut(RowKind, &mut Record) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let Some(row) = self.classify(record) else { return ControlFlow::Continue(()) };
        while let Some(line) = self.empty_lines.next() {
            let mut nulls = Record { line, ..Record::default() };
            self.add_partition_values(&mut nulls);
            on_row(RowKind::Data, &mut nulls)?;
        }
        self.data_rows += 1;
        if !self.layout.partition_values.is_empty() {
            self.add_partition_values(record);
        }
        on_row(row, record)
    }

    fn add_partition_values(&self, record: &mut Record) {
        record.cells.resize(self.layout.header.cells.len(), Cell::Null);
        for value in &self.layout.partition_values {
            let cell = match value.as_deref() {
                None | Some("") => Cell::Null,
                Some(text) => Cell::Unquoted(record.store_text(text)),
            };
            record.cells.push(cell);
        }
    }

    /// Returns `None` for a row that is left out.
    #[inline(always)]
    fn classify(&mut self, record: &Record) -> Option<RowKind> {
        let Layout { header, framing, .. } = self.layout;
        if !self.skipped.is_empty() && self.skipped.contains(&record.line) {
            return None;
        }
        if *framing == Framing::SelfDescribing {
            return Some(RowKind::Data);
        }
        if let Some(field) = record.misquoted {
            let name = excerpt(header.to_text(field).trim());
            let number = field + 1;
            return Some(RowKind::Faulty(format!(
                "field {number} ({name}) goes on after its closing quote; a quote inside quotes must be doubled"
            )));
        }
        // Counting stops at two filled fields.
        let filled = if record.is_blank_at(0) || record.is_blank_at(1) { record.filled().take(2).count() } else { 2 };
        if filled == 0 && self.leaves_out_blank(record) {
            return None;
        }
        match (record.mark, self.recipe.hidden_rows) {
            (RowMark::Totals, _) if self.recipe.totals != Some(RowAction::Keep) => {
                self.first_totals.get_or_insert(record.line);
                return None;
            }
            (RowMark::Hidden, Some(RowAction::Skip)) => return None,
            (RowMark::Hidden, None) => {
                let advice = self.recipe.advice("hidden_rows = \"skip\" leaves such rows out, and \"keep\" reads them");
                return Some(RowKind::Faulty(format!("the row is hidden, by hand or by a filter; {advice}")));
            }
            _ => {}
        }
        if self.repeats_header(record) {
            // Where some column is not text, the header cannot be a row of data.
            let default = if self.has_typed_column { Some(RowAction::Skip) } else { None };
            match self.recipe.repeated_header.or(default) {
                Some(RowAction::Keep) => {}
                Some(RowAction::Skip) => {
                    self.first_repeat.get_or_insert(record.line);
                    return None;
                }
                None => {
                    let choices = "repeated_header = \"skip\" leaves such rows out, and \"keep\" reads them";
                    let advice = self.recipe.advice(choices);
                    return Some(RowKind::Faulty(format!("the row repeats the header; {advice}")));
                }
            }
        }
        if filled > 1 && self.rows_above_gap != Some(self.data_rows) {
            self.last_sentence = None;
        } else if self.is_note(record, filled) {
            return Some(RowKind::Faulty(self.note_fault(record)));
        }
        Some(if matches!(framing, Framing::Sheet(_)) { RowKind::Data } else { self.check_width(record) })
    }

    /// Returns whether a blank row is left out, and records the gap that it makes.
    fn leaves_out_blank(&mut self, record: &Record) -> bool {
        let Layout { fields, is_text, header, framing, .. } = self.layout;
        let is_ragged = record.cells.len() != header.cells.len() && !matches!(framing, Framing::Sheet(_));
        if record.mark == RowMark::Hidden {
            return true;
        }
        if let Some(action) = self.recipe.empty_rows {
            return action == RowAction::Skip || is_ragged;
        }
        if self.has_one_column {
            // An empty line is a NULL once a value follows it. Old Windows programs end a file with Ctrl-Z.
            let is_empty = record.text.is_empty() && record.cells.iter().all(|cell| matches!(cell, Cell::Null));
            if is_empty {
                if self.empty_lines.is_empty() {
                    self.empty_lines = record.line..record.line;
                }
                self.empty_lines.end += 1;
            }
            return is_empty || record.text == "\x1a";
        }
        // A blank row is data if it writes out a blank text, as `""` does, but not its other blanks.
        let writes_blank = |in_text: bool| {
            fields
                .iter()
                .any(|field| is_text.get(*field) == Some(&in_text) && !matches!(record.cell(*field), Cell::Null))
        };
        if !is_ragged && writes_blank(true) && !writes_blank(false) {
            return false;
        }
        if record.cells.len() > 1 {
            self.first_empty.get_or_insert(record.line);
        }
        if self.data_rows > 0 {
            self.rows_above_gap.get_or_insert(self.data_rows);
        }
        true
    }

    /// Whether the row repeats the header, as happens in files that were concatenated.
    #[inline]
    fn repeats_header(&self, record: &Record) -> bool {
        let header = &self.layout.header;
        let same = |field| record.to_text(field).trim_start_matches('\u{feff}') == header.to_text(field);
        let last_byte = |record: &Record| record.text_at(0).map(|text| text.as_bytes().last().copied());
        // Comparing one byte first rules out most rows cheaply.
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
        }
        if filled != 1 || !text.contains(char::is_alphabetic) {
            return false;
        }
        let follows_gap = self.rows_above_gap == Some(self.data_rows);
        let is_footnote = text.starts_with(['*', '†']) && text.len() > 4;
        if follows_gap || is_footnote {
            return true;
        }
        if !self.has_lone_value && self.data_rows > 0 && text.split_whitespace().count() >= 4 {
            self.last_sentence = Some(record.clone());
        }
        self.has_lone_value = true;
        false
    }

    fn note_fault(&self, record: &Record) -> String {
        let text = record.filled().next().map(|field| excerpt(&record.to_text(field))).unwrap_or_default();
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
    fn check_width(&mut self, record: &Record) -> RowKind {
        let header = &self.layout.header;
        let width = record.cells.len();
        let header_width = header.cells.len();
        if width == header_width && self.first_row.is_some_and(|first| first.width == width) {
            return RowKind::Data;
        }
        let differs_by_blanks = (width..header_width).all(|field| header.is_blank_at(field))
            && (header_width..width).all(|field| record.is_blank_at(field));
        if !differs_by_blanks {
            let other = if header.line == 0 { "the table" } else { "the header" };
            return self.width_fault(record, other, header_width);
        }
        let first = *self.first_row.get_or_insert(FirstRow { width, line: record.line });
        if first.width != width {
            return self.width_fault(record, &format!("line {}", first.line), first.width);
        }
        RowKind::Data
    }

    /// `other` names what has the `expected` number of fields.
    fn width_fault(&self, record: &Record, other: &str, expected: usize) -> RowKind {
        let width = record.cells.len();
        let hint = if width <= expected {
            let choices = format!("skip_rows = [{}] leaves it out, and footer = 1 the last row", record.line);
            format!("if it is no data, then {}", self.recipe.advice(&choices))
        } else if self.layout.header.cells.len() == 1 {
            "quote a value that holds the separator, or name another with --separator".to_owned()
        } else {
            "a value that holds the separator needs quotes".to_owned()
        };
        let fields = if width == 1 { "field" } else { "fields" };
        RowKind::Faulty(format!("the row has {width} {fields}, but {other} has {expected}; {hint}"))
    }

    fn notes(&self, unit: LineUnit) -> Vec<String> {
        let mut notes = Vec::new();
        if let Some(line) = self.first_empty {
            notes.push(format!("rows of only empty fields are skipped, the first on {unit} {line}"));
        }
        if let Some(line) = self.first_repeat {
            notes.push(format!("{unit} {line} repeats the header, and is skipped"));
        }
        if let Some(line) = self.first_totals {
            notes.push(format!("{unit} {line} is marked as a row of totals, and is skipped"));
        }
        if self.first_row.is_some_and(|first| first.width > self.layout.header.cells.len()) {
            notes.push("every row ends in more empty fields than the header has, which are ignored".to_owned());
        }
        notes
    }
}
