//! Finds a file's header by the names of the wanted columns.

use orq_error::excerpt;

use super::guess::guess;
use super::header::{Match, loose, names_with};
use super::leading_rows::{HEAD_ROWS, Head};
use super::messages::{list, refuse_several_sheets};
use super::wanted::{Constants, Wanted};
use crate::error::IngestError;
use crate::formats::{Reading, Source};
use crate::recipe::Recipe;
use crate::record::Record;

pub(super) struct Search<'a> {
    pub wanted: &'a Wanted,
    pub constants: &'a Constants,
    pub recipe: &'a Recipe,
}

impl Search<'_> {
    fn candidate(&self, reading: &Reading, header: Record, has_titles: bool) -> Candidate {
        let names = Match::new(names_with(&header, self.constants), self.wanted);
        Candidate { reading: reading.clone(), header, names, has_titles }
    }

    fn is_complete(&self, candidate: &Candidate) -> bool {
        candidate.names.found() == self.wanted.columns.len()
    }

    /// The first of the best rows, if any names a column.
    fn best_row(&self, reading: &Reading, records: Vec<Record>) -> Option<Candidate> {
        let mut best: Option<Candidate> = None;
        let names_own = |it: &Candidate| it.names.fields.iter().flatten().any(|field| *field < it.header.cells.len());
        for (titles, header) in records.into_iter().enumerate() {
            if header.misquoted.is_some() || self.recipe.header.is_some_and(|line| line != header.line) {
                continue;
            }
            let candidate = self.candidate(reading, header, titles > 0);
            if names_own(&candidate) && best.as_ref().is_none_or(|best| candidate.names.found() > best.names.found()) {
                best = Some(candidate);
            }
            if best.as_ref().is_some_and(|best| self.is_complete(best)) {
                break;
            }
        }
        best
    }

    pub fn choose(&self, source: &mut Source<'_>, readings: &[Reading]) -> Result<Candidate, IngestError> {
        if let Some(header) = source.names() {
            if source.is_empty_text() {
                return Err(source.place.error("the file is empty; it needs at least one object"));
            }
            return Ok(self.candidate(&Reading::Named, header, false));
        } else if readings == [Reading::Tbl] || self.recipe.header == Some(0) {
            return self.without_header(source, readings);
        }
        let mut candidates = Vec::new();
        for reading in readings {
            candidates.extend(self.best_row(reading, Head::read(source, reading, self.recipe).records));
        }
        let complete = candidates.iter().filter(|candidate| self.is_complete(candidate));
        refuse_several_sheets(complete.map(|it| &it.reading), "all have the table's columns", source, self.recipe)?;
        // More columns are better. With as many, a separator that splits the header and finds it sooner wins.
        let rank = |it: &Candidate| (it.names.found(), std::cmp::Reverse(it.header.line), it.header.cells.len());
        match candidates.into_iter().rev().max_by_key(rank) {
            Some(best) => Ok(best),
            None => self.nameless(source),
        }
    }

    /// Fields are in the table's order, unless a recipe picks among them as `column1`, `column2` and so on.
    fn without_header(&self, source: &mut Source<'_>, readings: &[Reading]) -> Result<Candidate, IngestError> {
        let is_constant = |name: &&String| self.constants.iter().any(|(key, _)| loose(key) == loose(name));
        let in_order =
            Record::of_names(self.wanted.columns.iter().map(|want| &want.name).filter(|it| !is_constant(it)));
        if let ([reading], false) = (readings, self.recipe.has_columns()) {
            return Ok(self.candidate(reading, in_order, false));
        }
        let guessed = guess(source, self.recipe)?;
        Ok(self.candidate(&guessed.reading, if self.recipe.has_columns() { guessed.header } else { in_order }, false))
    }

    /// No row names a column. The error shows the likeliest header, from which the owner can write a recipe.
    fn nameless(&self, source: &mut Source<'_>) -> Result<Candidate, IngestError> {
        let guessed = guess(source, self.recipe)?;
        let candidate = self.candidate(&guessed.reading, guessed.header, false);
        if self.is_complete(&candidate) {
            return Ok(candidate);
        } else if candidate.header.text.contains('\0') {
            let advice = self.recipe.advice("a line such as encoding = \"utf-16le\" names it, as --encoding does");
            return Err(source.place.error(format!("the text is not UTF-8, and does not mark its encoding; {advice}")));
        }
        let separator =
            if source.place.unit == "line" { ", and separator = \":\" (or --separator) sets that" } else { "" };
        let error = source.place.error(format!(
            "no header among the first {HEAD_ROWS} rows names a column of table {} ({}); {} {} has {}; {}",
            self.wanted.table,
            list(self.wanted.columns.iter().map(|want| want.name.as_str())),
            source.place.unit,
            candidate.header.line,
            list(candidate.names.unused()),
            self.recipe.advice(&format!("[columns] gives other names, header = 0 says that there is none{separator}"))
        ));
        Err(self.with_starter_recipe(error, &candidate))
    }

    pub fn with_starter_recipe(&self, error: IngestError, candidate: &Candidate) -> IngestError {
        match candidate.names.starter_recipe(self.wanted, self.recipe) {
            Some(help) => error.with_help(help),
            None => error,
        }
    }
}

/// The row that names most of the wanted columns under one reading.
pub(super) struct Candidate {
    pub reading: Reading,
    pub header: Record,
    pub names: Match,
    pub has_titles: bool,
}

impl Candidate {
    pub fn notes(&self, readings: &[Reading], unit: &str) -> Vec<String> {
        let mut notes = Vec::new();
        match &self.reading {
            Reading::Sheet(name) if readings.len() > 1 => notes.push(format!("sheet '{}' is read", excerpt(name))),
            Reading::Separated(separator) if self.reading != readings[0] => {
                notes.push(format!("fields are separated by a {}", separator.name()));
            }
            _ => {}
        }
        if self.has_titles {
            notes.push(format!("the header is on {unit} {}; what is above it is skipped", self.header.line));
        }
        if self.names.unused().next().is_some() {
            notes.push(format!("not in the schema, and so not read: {}", list(self.names.unused())));
        }
        notes
    }
}
