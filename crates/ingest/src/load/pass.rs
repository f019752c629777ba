//! One pass over an owner's files, which converts and checks every row.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use orq_catalog::{Origin, TableData};

use super::batches::Batches;
use super::computed::{ComputedColumns, InputFault};
use super::mapping::ColumnMapping;
use super::report::{FaultList, MAX_LISTED_FAULTS, Report};
use super::task::LoadTask;
use super::totals::TotalsDetector;
use crate::conventions::Conventions;
use crate::convert::{ColumnRole, Converter, Remark};
use crate::error::{FileLocation, IngestError, LineUnit};
use crate::files::OwnerFiles;
use crate::layout::Layout;
use crate::recipe::{ColumnOrigin, RowAction};
use crate::record::Record;
use crate::rows::{RowKind, each_row};

/// The file that is being read.
struct CurrentFile<'a> {
    index: usize,
    layout: &'a Layout,
    location: &'a FileLocation,
    /// This holds the field of each column of the table.
    fields: Vec<usize>,
    totals: Option<TotalsDetector>,
    header_is_spaced: bool,
    /// Whether the spaces after separators were dropped in some row.
    has_unpadded: bool,
}

pub(super) struct LoadPass<'a> {
    files: &'a OwnerFiles<'a>,
    mapping: &'a ColumnMapping,
    task: LoadTask<'a>,
    conventions: &'a mut Conventions,
    converters: Vec<Converter<'a>>,
    computed: Option<ComputedColumns<'a>>,
    /// Without batches, the converters hold all rows.
    batches: Option<Batches<'a>>,
    seeks_totals: bool,
    /// For each file, these are the lines of totals that the recipe leaves out.
    found_totals: Vec<BTreeSet<u64>>,
    origin: Origin,
    /// The unit in which the origin counts.
    unit: LineUnit,
    faults: FaultList,
    notes: Vec<String>,
    /// The number of rows so far, with or without faults.
    rows: usize,
    /// The number of rows whose values the converters hold, or have handed over.
    held_rows: usize,
    /// Whether the pass stops before the last row.
    is_cut_short: bool,
}

impl<'a> LoadPass<'a> {
    pub fn new(
        files: &'a OwnerFiles<'a>,
        mapping: &'a ColumnMapping,
        task: LoadTask<'a>,
        conventions: &'a mut Conventions,
        seeks_totals: bool,
        batches: Option<Batches<'a>>,
    ) -> Result<Self, IngestError> {
        let table = task.table;
        let mut converters = Vec::new();
        for (position, column) in table.columns.iter().enumerate() {
            let is_unique = table.keys.iter().any(|key| key.contains(&position));
            let role = ColumnRole {
                is_held: is_unique || task.wants(position),
                is_summarised: !task.fails_fast,
                is_key: is_unique || table.foreign_keys.iter().any(|key| key.columns.contains(&position)),
                is_computed: matches!(mapping.origins[position], ColumnOrigin::Formula(_)),
            };
            converters.push(Converter::new(column.clone(), role, files.recipe));
        }
        Ok(Self {
            files,
            mapping,
            task,
            conventions,
            converters,
            computed: ComputedColumns::new(files, table, mapping, task.evaluator)?,
            batches,
            seeks_totals,
            found_totals: vec![BTreeSet::new(); files.list.len()],
            // The rows of a folder are counted through all its files.
            origin: Origin::new(&files.location.file, LineUnit::Row.name()),
            unit: LineUnit::Row,
            faults: FaultList::default(),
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
        for (column, input) in wanted.columns[self.mapping.first_input()..].iter_mut().zip(inputs) {
            column.is_text = input.column.ty.is_text();
        }
        for index in 0..files.list.len() {
            let Some((mut reader, layout)) = files.open(index, &wanted)? else { continue };
            let location = reader.location.clone();
            let mut file = self.start_file(index, &layout, &location);
            let outcome = each_row(&mut reader, &layout, files.recipe, &files.totals[index], |row, record| {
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

    /// Whether the pass can stop because it has a certain fault.
    /// A fault that follows from a guess, or from a row of totals that is to be left out, may yet turn out to be none.
    #[inline]
    fn has_failed(&self) -> bool {
        self.faults.count > 0 && self.task.fails_fast && !self.conventions.is_pending() && !self.skips_totals()
    }

    fn skips_totals(&self) -> bool {
        self.seeks_totals && self.files.recipe.totals == Some(RowAction::Skip)
    }

    fn give_up(&mut self, fault: IngestError) {
        self.faults.add(|| fault);
        self.is_cut_short = true;
    }

    fn all_converters(&mut self) -> impl Iterator<Item = &mut Converter<'a>> {
        self.converters.iter_mut().chain(self.computed.iter_mut().flat_map(|computed| &mut computed.inputs))
    }

    fn start_file<'f>(&mut self, index: usize, layout: &'f Layout, location: &'f FileLocation) -> CurrentFile<'f> {
        if !self.files.is_folder {
            self.origin = Origin::new(&location.file, location.unit.name());
            self.unit = location.unit;
        }
        self.conventions.enter(location);
        for converter in self.all_converters() {
            converter.start_file(layout);
        }
        CurrentFile {
            index,
            layout,
            location,
            fields: self.mapping.fields(layout),
            totals: (self.seeks_totals && layout.is_editable()).then(|| TotalsDetector::new(&self.converters)),
            header_is_spaced: layout.header.is_spaced(),
            has_unpadded: false,
        }
    }

    #[inline(always)]
    fn take(&mut self, row: RowKind, record: &Record, file: &mut CurrentFile<'_>) {
        self.rows += 1;
        match (row, &mut self.computed) {
            (RowKind::Faulty(why), _) => self.faults.add(|| file.location.error(why).at_line(record.line)),
            (RowKind::Data, None) => self.take_values(record, file),
            (RowKind::Data, Some(computed)) => {
                let unpad = file.header_is_spaced && record.is_spaced();
                if let Err(fault) = computed.add(record, file.layout, unpad, self.conventions) {
                    let InputFault { column, message } = fault;
                    self.faults.add(|| file.location.error(message).at_line(record.line).in_column(&column));
                } else if computed.is_full() {
                    self.finish_batch(file);
                }
            }
        }
    }

    fn finish_batch(&mut self, file: &mut CurrentFile<'_>) {
        let Some(computed) = &mut self.computed else { return };
        match computed.finish_batch(file.layout, file.location) {
            Ok(records) => {
                for record in &records {
                    self.take_values(record, file);
                }
            }
            Err(fault) => self.give_up(fault),
        }
    }

    fn take_values(&mut self, record: &Record, file: &mut CurrentFile<'_>) {
        let unpad = file.header_is_spaced && record.is_spaced();
        file.has_unpadded |= unpad;
        let faults_before = self.faults.count;
        // A row is dropped if a column that is held has a fault in it.
        let mut is_held = true;
        let mut has_first_null = false;
        for (place, (converter, field)) in self.converters.iter_mut().zip(&file.fields).enumerate() {
            if let Err(why) = converter.take(record, *field, unpad && *field > 0, self.conventions) {
                let why = self.task.table.explain_misfit(place, why);
                self.faults.add(|| file.location.error(why).at_line(record.line).in_column(&converter.column.name));
                is_held &= converter.data.is_none();
            }
            has_first_null |= converter.stats.last.is_none() && converter.stats.nulls == 1;
        }
        if is_held {
            if !self.files.is_folder {
                self.origin.record(self.held_rows, record.line);
            }
            self.held_rows += 1;
            if self.batches.as_ref().is_some_and(|batches| batches.is_full(self.held_rows)) {
                self.hand_over();
            }
        } else {
            let handed_rows = self.batches.as_ref().map_or(0, |batches| batches.handed_rows);
            for data in self.converters.iter_mut().filter_map(|converter| converter.data.as_mut()) {
                data.truncate(self.held_rows - handed_rows);
            }
        }
        if let Some(totals) = &mut file.totals
            && totals.is_total(record, &self.converters, self.faults.count > faults_before, has_first_null)
        {
            self.found_total(record.line, file);
        }
    }

    #[cold]
    fn hand_over(&mut self) {
        if let Some(batches) = &mut self.batches
            && batches.hand_over(&mut self.converters, &self.origin, self.held_rows).is_break()
        {
            self.give_up(self.files.location.error("its rows cannot be kept"));
        }
    }

    fn found_total(&mut self, line: u64, file: &CurrentFile<'_>) {
        if self.skips_totals() {
            self.found_totals[file.index].insert(line);
            return;
        }
        let advice =
            self.files.recipe.advice("totals = \"skip\" leaves such rows out, and \"keep\" reads them as data");
        let message = format!("the row looks like a total of other rows, which would count them twice; {advice}");
        self.faults.replace(file.location.error(message).at_line(line));
    }

    fn finish_file(&mut self, mut file: CurrentFile<'_>, row_notes: Vec<String>) {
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

    /// Collects the notes on one file. A pass that fails fast says nothing of the columns that it only checked.
    fn notes_on(&self, file: &CurrentFile<'_>, row_notes: Vec<String>) -> Vec<String> {
        let FileLocation { file: name, unit } = file.location;
        let mut general = file.layout.notes.clone();
        general.extend(row_notes);
        if let Some(line) = self.files.totals[file.index].first() {
            general.push(format!("totals are skipped, the first on {unit} {line}"));
        }
        general.extend(self.conventions.notes());
        if file.has_unpadded {
            general.push("spaces after separators are not part of the text".to_owned());
        }
        let mut notes = Vec::from_iter(general.iter().map(|note| format!("{name}: {note}")));
        for converter in &self.converters {
            if self.task.fails_fast && converter.data.is_none() {
                continue;
            }
            for (remark, line) in &converter.remarks {
                // Programs mean the spaces that they write.
                if *remark != Remark::Spaces || file.layout.is_editable() {
                    notes.push(format!("{name}, {unit} {line}, column {}: {}", converter.column.name, remark.text()));
                }
            }
        }
        notes
    }

    /// Whether the files have shown that earlier rows were read in the wrong way.
    pub fn must_be_repeated(&self) -> bool {
        self.conventions.guessed_wrong()
    }

    /// Returns the lines of totals in each file, if there are any for another pass to skip.
    pub fn totals_to_skip(&self) -> Option<Vec<BTreeSet<u64>>> {
        if self.found_totals.iter().all(BTreeSet::is_empty) { None } else { Some(self.found_totals.clone()) }
    }

    pub fn finish(mut self) -> Report {
        let table = self.task.table;
        self.hand_over();
        if !self.is_cut_short {
            // An ambiguous value is reported as that, and not as what the guess made of it.
            for ambiguity in self.conventions.ambiguities() {
                self.faults.replace(ambiguity);
            }
        }
        let summaries = self.converters.iter().map(|converter| converter.stats.summary(&converter.column)).collect();
        let columns = match self.batches {
            Some(batches) => batches.whole,
            None => self.converters.into_iter().map(|converter| converter.data).collect(),
        };
        let data = TableData { rows: self.held_rows, columns, origin: self.origin };
        let FaultList { listed: mut faults, mut count } = self.faults;
        if !self.is_cut_short && (!self.task.fails_fast || count == 0) {
            let repeats = data.repeated_keys(table);
            count += repeats.len();
            let location = FileLocation { unit: self.unit, ..self.files.location.clone() };
            for repeat in repeats.iter().take(MAX_LISTED_FAULTS) {
                faults.push(location.error(data.describe(table, repeat)).at_line(data.origin.line(repeat.row)));
            }
            faults.sort_by(|a, b| (&a.file, a.line.unwrap_or(u64::MAX)).cmp(&(&b.file, b.line.unwrap_or(u64::MAX))));
        }
        faults.truncate(MAX_LISTED_FAULTS);
        let unlisted_faults = count - faults.len();
        Report { rows: self.rows, faults, unlisted_faults, notes: self.notes, columns: summaries, data }
    }
}
