//! Assembles records from a sheet's cells, whatever the workbook's format.

use std::ops::ControlFlow;

use calamine::{DataRef, Dimensions, ExcelDateTime};
use orq_catalog::{MICROS_PER_DAY, date_from_parts};

use super::error::Result;
use super::marks::{MAX_COLUMNS, MAX_ROWS, Position, SheetMarks};
use crate::formats::scan::OnRecord;
use crate::literals::datetime::format_time_of_day;
use crate::recipe::{MergedCells, Recipe};
use crate::record::{Cell, PaddedField, Padding, Precision, Record};

/// A merged range that has started, with a copy of its first cell.
struct OpenMerge {
    range: Dimensions,
    first: Record,
}

/// Takes a sheet's cells in order, and hands each finished row on with the sheet's marks applied.
pub(super) struct RowAssembler<'a> {
    /// The merged ranges in the marks are those that are yet to start, with the first at the end.
    marks: SheetMarks,
    /// The merged ranges that reach the current row.
    merges: Vec<OpenMerge>,
    wanted: &'a [bool],
    /// The wanted fields that are hidden.
    hidden: Vec<usize>,
    recipe: &'a Recipe,
    record: Record,
    on_record: OnRecord<'a>,
    /// Whether `on_record` has asked for no more rows.
    has_enough: bool,
}

impl<'a> RowAssembler<'a> {
    pub fn new(mut marks: SheetMarks, wanted: &'a [bool], recipe: &'a Recipe, on_record: OnRecord<'a>) -> Self {
        marks.merged.sort_by_key(|range| std::cmp::Reverse(range.start));
        if recipe.formulas.is_some() {
            marks.uncomputed.clear();
        }
        let mut hidden = Vec::new();
        if recipe.hidden_columns.is_none() {
            let is_hidden = |field: usize| marks.hidden_columns.iter().any(|range| range.contains(&(field as u32)));
            hidden.extend((0..wanted.len()).filter(|field| wanted[*field] && is_hidden(*field)));
        }
        let record = Record { line: 1, ..Record::default() };
        Self { marks, merges: Vec::new(), wanted, hidden, recipe, record, on_record, has_enough: false }
    }

    /// Takes the next cell. `padding` gives the zeros of its format, and is called for a number alone.
    #[inline]
    pub fn put(
        &mut self,
        position: Position,
        value: &DataRef<'_>,
        padding: impl FnOnce(&mut Record) -> Option<Padding>,
    ) -> Result<ControlFlow<()>> {
        let (row, column) = position;
        if *value == DataRef::Empty {
            return Ok(ControlFlow::Continue(()));
        }
        if u64::from(row) + 1 < self.record.line || row >= MAX_ROWS || column >= MAX_COLUMNS {
            return Err("its cells are out of order or outside the sheet".into());
        }
        if self.advance_to(row).is_break() {
            return Ok(ControlFlow::Break(()));
        }
        let cell = cell(value, &mut self.record);
        self.record.put(column as usize, cell);
        if let Cell::Float(..) = cell
            && let Some(padding) = padding(&mut self.record)
        {
            self.record.padded.push(PaddedField { field: column as usize, padding });
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Hands on the last rows. Those with a formula count, even if no result is saved.
    pub fn finish(mut self) {
        let after_values = self.record.line as u32 - u32::from(self.record.cells.is_empty());
        let after_formulas = self.marks.uncomputed.last().map_or(0, |(row, _)| row.saturating_add(1).min(MAX_ROWS));
        // No row follows, so there is nothing left to stop.
        let _ = self.advance_to(after_values.max(after_formulas));
    }

    /// Hands on all rows above this one.
    #[inline]
    fn advance_to(&mut self, row: u32) -> ControlFlow<()> {
        while self.record.line <= u64::from(row) && !self.has_enough {
            let line = self.record.line;
            self.apply_marks(line as u32 - 1);
            self.has_enough = (self.on_record)(&mut self.record).is_break();
            self.record.start(line + 1);
        }
        if self.has_enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    /// A cell whose value is in doubt becomes unreadable, which matters only if a column reads it.
    fn apply_marks(&mut self, row: u32) {
        self.record.mark = self.marks.rows.get(&row).copied().unwrap_or_default();
        for (_, column) in self.marks.uncomputed.range((row, 0)..(row, MAX_COLUMNS)) {
            let advice = self.recipe.advice("formulas = \"saved\" takes the results as they are saved");
            let cell = self.record.unreadable(format_args!(
                "the cell's formula was never computed; open and save the workbook, or, {advice}"
            ));
            self.record.put(*column as usize, cell);
        }
        self.apply_merges(row);
        if !self.hidden.is_empty() && !self.record.is_blank() {
            let advice = self.recipe.advice("hidden_columns = \"keep\" reads it all the same");
            let cell = self.record.unreadable(format_args!("the sheet's column is hidden; {advice}"));
            for field in &self.hidden {
                self.record.put(*field, cell);
            }
        }
    }

    fn apply_merges(&mut self, row: u32) {
        self.merges.retain(|merge| merge.range.end.0 >= row);
        while let Some(range) = self.marks.merged.pop_if(|range| range.start.0 <= row) {
            // An empty range is empty under any reading.
            if !self.record.is_blank_at(range.start.1 as usize) {
                let mut first = Record::default();
                first.copy_cell(0, &self.record, range.start.1 as usize);
                self.merges.push(OpenMerge { range, first });
            }
        }
        // Where nothing else stands beside a merged range, it is one tall row.
        if self.merges.is_empty() || (self.wanted.len() > 1 && self.record.is_blank()) {
            return;
        }
        for OpenMerge { range, first } in &self.merges {
            let fields = range.start.1 as usize..self.wanted.len().min(range.end.1 as usize + 1);
            for field in fields.filter(|field| self.wanted[*field] && (row, *field as u32) != range.start) {
                match self.recipe.merged_cells {
                    Some(MergedCells::Fill) => self.record.copy_cell(field, first, 0),
                    Some(MergedCells::First) => self.record.put(field, Cell::Null),
                    None => {
                        let advice = self.recipe.advice(
                            "merged_cells = \"fill\" gives each of its cells the value, and \"first\" only the first",
                        );
                        let cell = self.record.unreadable(format_args!("the cell is part of a merged range; {advice}"));
                        self.record.put(field, cell);
                    }
                }
            }
        }
    }
}

#[inline]
fn cell(value: &DataRef<'_>, record: &mut Record) -> Cell {
    match value {
        DataRef::Int(whole) => Cell::Float(*whole as f64, Precision::Sheet),
        DataRef::Float(number) if number.is_finite() => Cell::Float(*number, Precision::Sheet),
        DataRef::Float(number) => Cell::Numeral(record.store(number)),
        DataRef::Bool(truth) => Cell::Boolean(*truth),
        DataRef::SharedString(text) => Cell::Text(record.store_text(text)),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            Cell::Text(record.store_text(text))
        }
        DataRef::DateTime(serial) => datetime_cell(serial, record)
            .unwrap_or_else(|| record.unreadable("the cell's date is not a day of the calendar")),
        // An error reads as it does once the sheet is saved as CSV.
        DataRef::Error(error) => Cell::Text(record.store(error)),
        DataRef::Empty => Cell::Null,
    }
}

fn datetime_cell(serial: &ExcelDateTime, record: &mut Record) -> Option<Cell> {
    // A spreadsheet counts in days, and shows nothing finer than a millisecond.
    let nanos = (serial.as_f64() * 86_400e3).round() * 1e6;
    if serial.is_duration() {
        return Some(Cell::Duration(nanos));
    }
    if (0.0..1.0).contains(&serial.as_f64()) {
        return Some(Cell::Text(record.store(format_time_of_day(nanos as i64))));
    }
    if !(1.0..3e6).contains(&serial.as_f64()) {
        return None;
    }
    let (year, month, day, hour, minute, second, milli) = serial.to_ymd_hms_milli();
    let days = date_from_parts(year.into(), month.into(), day.into())?;
    let seconds = (i64::from(hour) * 60 + i64::from(minute)) * 60 + i64::from(second);
    Some(match (seconds * 1000 + i64::from(milli)) * 1000 {
        0 => Cell::Date(days),
        micros => Cell::Timestamp(i64::from(days) * MICROS_PER_DAY + micros),
    })
}
