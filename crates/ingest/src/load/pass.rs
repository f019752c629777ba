//! One pass over an owner's files, which converts and checks every row.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use orq_catalog::{Origin, TableData};

use super::computed::Computed;
use super::mapping::Mapping;
use super::report::{Faults, MAX_LISTED_FAULTS, Report};
use super::task::Task;
use super::totals::Totals;
use crate::conventions::Conventions;
use crate::convert::{Converter, Remark, Role};
use crate::error::{IngestError, Place};
use crate::files::Files;
use crate::layout::Layout;
use crate::recipe::{Fate, Feed};
use crate::record::Record;
use crate::rows::{Row, each_row};

/// The file that is being read.
struct Current<'a> {
    index: usize,
    layout: &'a Layout,
    place: &'a Place,
    /// For each column of the table, its field.
    fields: Vec<usize>,
    totals: Option<Totals>,
    header_is_spaced: bool,
    has_unpadded: bool,
}

pub(super) struct Pass<'a> {
    files: &'a Files<'a>,
    mapping: &'a Mapping,
    task: Task<'a>,
    conventions: &'a mut Conventions,
    converters: Vec<Converter<'a>>,
    computed: Option<Computed<'a>>,
    seeks_totals: bool,
    /// For each file, the lines of totals that the recipe leaves out.
    found_totals: Vec<BTreeSet<u64>>,
    origin: Origin,
    /// What the origin counts in.
    unit: &'static str,
    faults: Faults,
    notes: Vec<String>,
    rows: usize,
    held_rows: usize,
    /// It stops before the last row.
    is_cut_short: bool,
}

impl<'a> Pass<'a> {
    pub fn new(
        files: &'a Files<'a>,
        mapping: &'a Mapping,
        task: Task<'a>,
        conventions: &'a mut Conventions,
        seeks_totals: bool,
    ) -> Result<Self, IngestError> {
        let table = task.table;
        let mut converters = Vec::new();
        for (position, column) in table.columns.iter().enumerate() {
            let is_unique = table.keys.iter().any(|key| key.contains(&position));
            let role = Role {
                is_held: is_unique || task.wants(position),
                is_summarised: !task.is_hasty,
                is_key: is_unique || table.foreign_keys.iter().any(|key| key.columns.contains(&position)),
                is_computed: matches!(mapping.feeds[position], Feed::Formula(_)),
            };
            converters.push(Converter::new(column.clone(), role, files.recipe));
        }
        Ok(Self {
            files,
            mapping,
            task,
            conventions,
            converters,
            computed: Computed::new(files, table, mapping, task.evaluator)?,
            seeks_totals,
            found_totals: vec![BTreeSet::new(); files.pieces.len()],
            // The rows of a folder are counted through all its files.
            origin: Origin::new(&files.place.file, "row"),
            unit: "row",
            faults: Faults::default(),
            notes: Vec::new(),
            rows: 0,
            held_rows: 0,
            is_cut_short: false,
        })
    }

    pub fn read_files(&mut self) -> Result<(), IngestError> {
        let files = self.files;
        let mut wanted = self.mapping.wanted.clone();
        let inputs = self.computed.iter().flat_map(|computed| &computed.inputs);
        for (want, input) in wanted.columns[self.mapping.first_input()..].iter_mut().zip(inputs) {
            want.is_text = input.column.ty.is_text();
        }
        for index in 0..files.pieces.len() {
            let Some((mut source, layout)) = files.open(index, &wanted)? else { continue };
            let place = source.place.clone();
            let mut file = self.start_file(index, &layout, &place);
            let outcome = each_row(&mut source, &layout, files.recipe, &files.totals[index], |row, record| {
                self.take(row, record, &mut file);
                self.is_cut_short |= self.has_failed() || self.conventions.guessed_wrong();
                if self.is_cut_short { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            });
            self.finish_batch(&mut file);
            match outcome {
                Ok(notes) => self.finish_file(file, notes),
                Err(fault) => self.give_up(fault),
            }
            if self.is_cut_short {
                break;
            }
        }
        Ok(())
    }

    /// A fault that follows from a guess, or from a row of totals that is to be left out, may yet turn out to be none.
    #[inline]
    fn has_failed(&self) -> bool {
        self.faults.count > 0 && self.task.is_hasty && !self.conventions.is_pending() && !self.skips_totals()
    }

    fn skips_totals(&self) -> bool {
        self.seeks_totals && self.files.recipe.totals == Some(Fate::Skip)
    }

    fn give_up(&mut self, fault: IngestError) {
        self.faults.add(|| fault);
        self.is_cut_short = true;
    }

    fn all_converters(&mut self) -> impl Iterator<Item = &mut Converter<'a>> {
        self.converters.iter_mut().chain(self.computed.iter_mut().flat_map(|computed| &mut computed.inputs))
    }

    fn start_file<'f>(&mut self, index: usize, layout: &'f Layout, place: &'f Place) -> Current<'f> {
        if !self.files.is_folder {
            self.origin = Origin::new(&place.file, place.unit);
            self.unit = place.unit;
        }
        self.conventions.enter(place);
        for converter in self.all_converters() {
            converter.start_file(layout);
        }
        Current {
            index,
            layout,
            place,
            fields: self.mapping.fields(layout),
            totals: (self.seeks_totals && layout.is_editable()).then(|| Totals::new(&self.converters)),
            header_is_spaced: layout.header.is_spaced(),
            has_unpadded: false,
        }
    }

    #[inline(always)]
    fn take(&mut self, row: Row, record: &Record, file: &mut Current<'_>) {
        self.rows += 1;
        match (row, &mut self.computed) {
            (Row::Faulty(why), _) => self.faults.add(|| file.place.error(why).on(record.line)),
            (Row::Data, None) => self.take_values(record, file),
            (Row::Data, Some(computed)) => {
                let unpad = file.header_is_spaced && record.is_spaced();
                if let Err((input, why)) = computed.add(record, file.layout, unpad, self.conventions) {
                    self.faults.add(|| file.place.error(why).on(record.line).in_column(&input));
                } else if computed.is_full() {
                    self.finish_batch(file);
                }
            }
        }
    }

    fn finish_batch(&mut self, file: &mut Current<'_>) {
        let Some(computed) = &mut self.computed else { return };
        match computed.finish_batch(file.layout, file.place) {
            Ok(records) => {
                for record in &records {
                    self.take_values(record, file);
                }
            }
            Err(fault) => self.give_up(fault),
        }
    }

    fn take_values(&mut self, record: &Record, file: &mut Current<'_>) {
        let unpad = file.header_is_spaced && record.is_spaced();
        file.has_unpadded |= unpad;
        let faults_before = self.faults.count;
        let mut is_whole = true;
        let mut has_first_null = false;
        for (converter, field) in self.converters.iter_mut().zip(&file.fields) {
            if let Err(why) = converter.take(record, *field, unpad && *field > 0, self.conventions) {
                self.faults.add(|| file.place.error(why).on(record.line).in_column(&converter.column.name));
                is_whole &= converter.data.is_none();
            }
            has_first_null |= converter.tally.last.is_none() && converter.tally.nulls == 1;
        }
        if is_whole {
            if !self.files.is_folder {
                self.origin.record(self.held_rows, record.line);
            }
            self.held_rows += 1;
        } else {
            for data in self.converters.iter_mut().filter_map(|converter| converter.data.as_mut()) {
                data.truncate(self.held_rows);
            }
        }
        if let Some(totals) = &mut file.totals
            && totals.is_total(record, &self.converters, self.faults.count > faults_before, has_first_null)
        {
            self.found_total(record.line, file);
        }
    }

    fn found_total(&mut self, line: u64, file: &Current<'_>) {
        if self.skips_totals() {
            self.found_totals[file.index].insert(line);
            return;
        }
        let advice =
            self.files.recipe.advice("totals = \"skip\" leaves such rows out, and \"keep\" reads them as data");
        let message = format!("the row looks like a total of other rows, which would count them twice; {advice}");
        self.faults.replace(file.place.error(message).on(line));
    }

    fn finish_file(&mut self, mut file: Current<'_>, row_notes: Vec<String>) {
        if self.is_cut_short {
            return;
        }
        if let Some(line) = file.totals.take().and_then(|totals| totals.finish(&self.converters)) {
            self.found_total(line, &file);
        }
        for converter in self.converters.iter().chain(self.computed.iter().flat_map(|computed| &computed.inputs)) {
            converter.finish_file(self.conventions);
        }
        // The parts of a folder are alike, and there may be thousands.
        if self.notes.is_empty() {
            self.notes = self.notes_on(&file, row_notes);
        }
    }

    /// A hasty pass says nothing of the columns that it only checked.
    fn notes_on(&self, file: &Current<'_>, row_notes: Vec<String>) -> Vec<String> {
        let Place { file: name, unit } = file.place;
        let mut general = [file.layout.notes.clone(), row_notes].concat();
        general.extend(
            self.files.totals[file.index].first().map(|line| format!("totals are skipped, the first on {unit} {line}")),
        );
        general.extend(self.conventions.notes());
        general.extend(file.has_unpadded.then(|| "spaces after separators are not part of the text".to_owned()));
        let mut notes = Vec::from_iter(general.iter().map(|note| format!("{name}: {note}")));
        for converter in self.converters.iter().filter(|it| it.data.is_some() || !self.task.is_hasty) {
            // Programs mean the spaces that they write.
            let remarks =
                converter.remarks.iter().filter(|(kind, _)| file.layout.is_editable() || *kind != Remark::Spaces);
            for (kind, line) in remarks {
                notes.push(format!("{name}, {unit} {line}, column {}: {}", converter.column.name, kind.text()));
            }
        }
        notes
    }

    /// Whether the files have shown that earlier rows were read in the wrong way.
    pub fn must_be_repeated(&self) -> bool {
        self.conventions.guessed_wrong()
    }

    pub fn totals_to_skip(&self) -> Option<Vec<BTreeSet<u64>>> {
        self.found_totals.iter().any(|lines| !lines.is_empty()).then(|| self.found_totals.clone())
    }

    pub fn finish(mut self) -> Report {
        let table = self.task.table;
        if !self.is_cut_short {
            // An ambiguous value is reported as that, and not as what the guess made of it.
            for ambiguity in self.conventions.ambiguities() {
                self.faults.replace(ambiguity);
            }
        }
        let summaries = self.converters.iter().map(|it| it.tally.summary(&it.column)).collect();
        let columns = self.converters.into_iter().map(|converter| converter.data).collect();
        let data = TableData { rows: self.held_rows, columns, origin: self.origin };
        let Faults { listed: mut faults, mut count } = self.faults;
        if !self.is_cut_short && (!self.task.is_hasty || count == 0) {
            let repeats = data.repeated_keys(table);
            count += repeats.len();
            let place = Place { unit: self.unit, ..self.files.place.clone() };
            let located = |repeat| place.error(data.describe(table, repeat)).on(data.origin.line(repeat.row));
            faults.extend(repeats.iter().take(MAX_LISTED_FAULTS).map(located));
            faults.sort_by(|a, b| (&a.file, a.line.unwrap_or(u64::MAX)).cmp(&(&b.file, b.line.unwrap_or(u64::MAX))));
        }
        faults.truncate(MAX_LISTED_FAULTS);
        let unlisted_faults = count - faults.len();
        Report { rows: self.rows, faults, unlisted_faults, notes: self.notes, columns: summaries, data }
    }
}
