//! Streams a file's rows into columns, and gathers its faults.

use std::ops::ControlFlow;
use std::path::Path;

use orq_catalog::{Origin, Table, TableData};

use crate::conventions::Conventions;
use crate::convert::{Converter, Custom, Remark};
use crate::error::Place;
use crate::layout::{Layout, Row, RowSorter};
use crate::record::Record;
use crate::source::{Reading, Source};
use crate::{IngestError, ReadOptions};

/// A report counts the faults past this many.
pub const MAX_LISTED_FAULTS: usize = 100;

/// What [`validate`] found.
#[derive(Debug)]
pub struct Report {
    /// Rows of data, with or without faults.
    pub rows: usize,
    /// In the order of the file.
    pub faults: Vec<IngestError>,
    pub unlisted_faults: usize,
    pub notes: Vec<String>,
    /// The columns of the table's keys and `checks`, in the rows where they could be read.
    pub data: TableData,
}

/// Checks every value and key, and returns the data with notes on how the file was read.
///
/// The data holds the columns that `keep` marks, and those of the table's `checks`, which the caller must evaluate.
pub fn read(
    path: &Path,
    table: &Table,
    keep: &[bool],
    options: &ReadOptions,
) -> Result<(TableData, Vec<String>), IngestError> {
    read_source(Source::open(path, options)?, table, keep, options)
}

/// Like [`read`] with all columns, for the bytes of a Parquet file.
pub fn read_parquet(
    bytes: Vec<u8>,
    table: &Table,
    options: &ReadOptions,
) -> Result<(TableData, Vec<String>), IngestError> {
    let source = Source::of_parquet(bytes, &format!("table {}", table.name));
    read_source(source, table, &vec![true; table.columns.len()], options)
}

fn read_source(
    source: Source,
    table: &Table,
    keep: &[bool],
    options: &ReadOptions,
) -> Result<(TableData, Vec<String>), IngestError> {
    let Report { faults, notes, mut data, .. } = load(source, table, keep, options, true)?;
    if let Some(first) = faults.into_iter().next() {
        return Err(first);
    }
    for position in (0..table.columns.len()).filter(|position| !is_wanted(table, keep, *position)) {
        data.columns[position] = None;
    }
    Ok((data, notes))
}

/// Lists a file's faults. It fails only if the file cannot be opened or has no header that fits.
pub fn validate(path: &Path, table: &Table, options: &ReadOptions) -> Result<Report, IngestError> {
    load(Source::open(path, options)?, table, &[], options, false)
}

/// The number of rows that [`read`] would give. No value is parsed.
pub fn count_rows(path: &Path, table: &Table, options: &ReadOptions) -> Result<usize, IngestError> {
    let mut source = Source::open(path, options)?;
    let layout = Layout::find(&mut source, table, options)?;
    if layout.reading == Reading::Parquet {
        return source.parquet_rows();
    }
    let (mut sorter, mut rows) = (RowSorter::new(&layout), 0);
    source.scan(&layout.reading, &mut |record| {
        rows += usize::from(!matches!(sorter.sort(record), Row::Skipped));
        ControlFlow::Continue(())
    })?;
    Ok(rows)
}

fn is_wanted(table: &Table, keep: &[bool], position: usize) -> bool {
    keep.get(position) == Some(&true) || table.checks.iter().any(|check| check.columns.contains(&position))
}

/// A `hasty` load stops at the first fault.
fn load(
    mut source: Source,
    table: &Table,
    keep: &[bool],
    options: &ReadOptions,
    hasty: bool,
) -> Result<Report, IngestError> {
    let layout = Layout::find(&mut source, table, options)?;
    let place = source.place.clone();
    let mut conventions = Conventions::new(options, &place);
    // Each further pass starts with one more convention settled.
    loop {
        let mut pass = Pass::new(table, keep, &layout, &place);
        let mut complete = true;
        let outcome = source.scan(&layout.reading, &mut |record| {
            pass.take(record, &mut conventions);
            // A fault that follows from a guess may yet turn out to be none.
            let has_failed = hasty && pass.faults.count > 0 && !conventions.is_pending();
            complete = !has_failed && !conventions.guessed_wrong();
            if complete { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        if !conventions.guessed_wrong() {
            match outcome {
                Err(fault) => pass.faults.add(|| fault),
                Ok(()) if complete => pass.faults.put_first(conventions.ambiguities()),
                Ok(()) => {}
            }
            return Ok(pass.finish(table, &conventions, hasty));
        }
        conventions.forget_guesses();
    }
}

#[derive(Default)]
struct Faults {
    listed: Vec<IngestError>,
    count: usize,
}

impl Faults {
    fn add(&mut self, fault: impl FnOnce() -> IngestError) {
        if self.count < MAX_LISTED_FAULTS {
            self.listed.push(fault());
        }
        self.count += 1;
    }

    /// An ambiguous value is reported as that, and not as what the guess made of it.
    fn put_first(&mut self, ambiguities: impl Iterator<Item = IngestError>) {
        for ambiguity in ambiguities {
            let before = self.listed.len();
            self.listed.retain(|fault| (fault.line, &fault.column) != (ambiguity.line, &ambiguity.column));
            self.count = self.count + 1 - (before - self.listed.len());
            self.listed.insert(0, ambiguity);
        }
    }
}

/// One trip through the file.
struct Pass<'a> {
    layout: &'a Layout,
    place: &'a Place,
    sorter: RowSorter<'a>,
    converters: Vec<Converter<'a>>,
    origin: Origin,
    faults: Faults,
    rows: usize,
    held_rows: usize,
    header_is_spaced: bool,
    has_unpadded: bool,
}

impl<'a> Pass<'a> {
    fn new(table: &'a Table, keep: &[bool], layout: &'a Layout, place: &'a Place) -> Self {
        let is_held =
            |position| is_wanted(table, keep, position) || table.keys.iter().any(|key| key.contains(&position));
        let columns = table.columns.iter().enumerate();
        Self {
            layout,
            place,
            sorter: RowSorter::new(layout),
            converters: columns.map(|(at, column)| Converter::new(column, is_held(at), layout.custom)).collect(),
            origin: Origin::new(&place.file, place.unit),
            faults: Faults::default(),
            rows: 0,
            held_rows: 0,
            header_is_spaced: layout.header.is_spaced(),
            has_unpadded: false,
        }
    }

    fn take(&mut self, record: &Record, conventions: &mut Conventions) {
        match self.sorter.sort(record) {
            Row::Skipped => return,
            Row::Malformed(why) => self.faults.add(|| self.place.error(why).on(record.line)),
            Row::Data => self.take_values(record, conventions),
        }
        self.rows += 1;
    }

    fn take_values(&mut self, record: &Record, conventions: &mut Conventions) {
        let unpad = self.header_is_spaced && record.is_spaced();
        self.has_unpadded |= unpad;
        let mut is_whole = true;
        for (converter, field) in self.converters.iter_mut().zip(&self.layout.fields) {
            if let Err(why) = converter.take(record, *field, unpad && *field > 0, conventions) {
                self.faults.add(|| self.place.error(why).on(record.line).in_column(&converter.column.name));
                is_whole &= converter.data.is_none();
            }
        }
        if is_whole {
            self.origin.record(self.held_rows, record.line);
            self.held_rows += 1;
        } else {
            let held = self.converters.iter_mut().filter_map(|converter| converter.data.as_mut());
            held.for_each(|data| data.truncate(self.held_rows));
        }
    }

    /// A hasty pass says nothing of the columns that it only checked.
    fn notes(&self, conventions: &Conventions, hasty: bool) -> Vec<String> {
        let Place { file, unit } = self.place;
        let mut notes = self.layout.notes.clone();
        notes.extend(self.sorter.notes(unit).chain(conventions.notes(self.layout.custom == Custom::Commas)));
        notes.extend(self.has_unpadded.then(|| "spaces after separators are not part of the text".to_owned()));
        notes.iter_mut().for_each(|note| *note = format!("{file}: {note}"));
        for Converter { column, remarks, .. } in self.converters.iter().filter(|each| each.data.is_some() || !hasty) {
            // Programs write these files, and mean their spaces.
            let is_generated = matches!(self.layout.reading, Reading::Tbl | Reading::Parquet);
            let remarks = remarks.iter().filter(|(kind, _)| !is_generated || *kind != Remark::Spaces);
            notes.extend(
                remarks.map(|(kind, line)| format!("{file}, {unit} {line}, column {}: {}", column.name, kind.text())),
            );
        }
        notes
    }

    fn finish(self, table: &Table, conventions: &Conventions, hasty: bool) -> Report {
        let notes = self.notes(conventions, hasty);
        let columns = self.converters.into_iter().map(|converter| converter.data).collect();
        let data = TableData { rows: self.held_rows, columns, origin: self.origin };
        let Faults { listed: mut faults, mut count } = self.faults;
        if !hasty || count == 0 {
            let repeats = data.repeated_keys(table);
            count += repeats.len();
            let located = |repeat| self.place.error(data.describe(table, repeat)).on(data.origin.line(repeat.row));
            faults.extend(repeats.iter().take(MAX_LISTED_FAULTS).map(located));
            faults.sort_by_key(|fault| fault.line.unwrap_or(u64::MAX));
        }
        faults.truncate(MAX_LISTED_FAULTS);
        Report { rows: self.rows, unlisted_faults: count - faults.len(), faults, notes, data }
    }
}
