//! Finds a file's header by the names of the wanted columns.

use std::cmp::Reverse;

use orq_error::excerpt;

use super::guess::guess;
use super::header::{HeaderMatch, field_names, loose_name};
use super::leading_rows::{LeadingRows, MAX_LEADING_ROWS};
use super::messages::{list, refuse_several_sheets};
use super::wanted::WantedColumns;
use crate::error::{IngestError, LineUnit};
use crate::formats::{FileReader, Framing};
use crate::parts::PartitionColumn;
use crate::recipe::Recipe;
use crate::record::Record;

pub(super) struct HeaderSearch<'a> {
    pub wanted: &'a WantedColumns,
    pub partition_columns: &'a [PartitionColumn],
    pub recipe: &'a Recipe,
}

impl HeaderSearch<'_> {
    fn candidate(&self, framing: &Framing, header: Record, has_titles: bool) -> HeaderCandidate {
        let names = HeaderMatch::new(field_names(&header, self.partition_columns), self.wanted);
        HeaderCandidate { framing: framing.clone(), header, names, has_titles }
    }

    fn is_complete(&self, candidate: &HeaderCandidate) -> bool {
        candidate.names.found() == self.wanted.columns.len()
    }

    /// Returns the first of the rows that name the most columns, if any row names one.
    fn best_row(&self, framing: &Framing, records: Vec<Record>) -> Option<HeaderCandidate> {
        let mut best: Option<HeaderCandidate> = None;
        for (titles, header) in records.into_iter().enumerate() {
            if header.misquoted.is_some() || self.recipe.header.is_some_and(|line| line != header.line) {
                continue;
            }
            let candidate = self.candidate(framing, header, titles > 0);
            let is_better = best.as_ref().is_none_or(|best| candidate.names.found() > best.names.found());
            if is_better && candidate.names_a_column() {
                best = Some(candidate);
            }
            if best.as_ref().is_some_and(|best| self.is_complete(best)) {
                break;
            }
        }
        best
    }

    /// Chooses the best header under any of the framings.
    pub fn choose(&self, reader: &mut FileReader<'_>, framings: &[Framing]) -> Result<HeaderCandidate, IngestError> {
        if let Some(header) = reader.stated_header() {
            if reader.is_empty_text() {
                return Err(reader.location.error("the file is empty; it needs at least one object"));
            }
            return Ok(self.candidate(&Framing::SelfDescribing, header, false));
        }
        if framings == [Framing::Tbl] || self.recipe.header == Some(0) {
            return self.without_header(reader, framings);
        }
        let mut candidates = Vec::new();
        for framing in framings {
            let records = LeadingRows::read(reader, framing, self.recipe).records;
            if let Some(candidate) = self.best_row(framing, records) {
                candidates.push(candidate);
            }
        }
        let complete =
            candidates.iter().filter(|candidate| self.is_complete(candidate)).map(|candidate| &candidate.framing);
        refuse_several_sheets(complete, "all have the table's columns", reader, self.recipe)?;
        // Reversing makes the first of equally good candidates win.
        match candidates.into_iter().rev().max_by_key(HeaderCandidate::rank) {
            Some(best) => Ok(best),
            None => self.without_matching_row(reader),
        }
    }

    /// Fields are in the table's order, unless a recipe picks among them as `column1`, `column2` and so on.
    fn without_header(
        &self,
        reader: &mut FileReader<'_>,
        framings: &[Framing],
    ) -> Result<HeaderCandidate, IngestError> {
        let names = self.wanted.columns.iter().map(|column| &column.name);
        let in_order = Record::of_names(names.filter(|name| !self.is_partition_column(name)));
        if let [framing] = framings
            && !self.recipe.has_columns()
        {
            return Ok(self.candidate(framing, in_order, false));
        }
        let guessed = guess(reader, self.recipe)?;
        let header = if self.recipe.has_columns() { guessed.header } else { in_order };
        Ok(self.candidate(&guessed.framing, header, false))
    }

    fn is_partition_column(&self, name: &str) -> bool {
        self.partition_columns.iter().any(|column| loose_name(&column.name) == loose_name(name))
    }

    /// Handles a file in which no row names a column. The error shows the likeliest header, from which the owner can
    /// write a recipe.
    fn without_matching_row(&self, reader: &mut FileReader<'_>) -> Result<HeaderCandidate, IngestError> {
        let guessed = guess(reader, self.recipe)?;
        let candidate = self.candidate(&guessed.framing, guessed.header, false);
        if self.is_complete(&candidate) {
            return Ok(candidate);
        }
        if candidate.header.text.contains('\0') {
            let advice = self.recipe.advice("a line such as encoding = \"utf-16le\" names it, as --encoding does");
            let message = format!("the text is not UTF-8, and does not mark its encoding; {advice}");
            return Err(reader.location.error(message));
        }
        let separator = if reader.location.unit == LineUnit::Line {
            ", and separator = \":\" (or --separator) sets that"
        } else {
            ""
        };
        let error = reader.location.error(format!(
            "no header among the first {MAX_LEADING_ROWS} rows names a column of table {} ({}); {} {} has {}; {}",
            self.wanted.table,
            list(self.wanted.columns.iter().map(|column| column.name.as_str())),
            reader.location.unit,
            candidate.header.line,
            list(candidate.names.unused()),
            self.recipe.advice(&format!("[columns] gives other names, header = 0 says that there is none{separator}"))
        ));
        Err(self.with_starter_recipe(error, &candidate))
    }

    pub fn with_starter_recipe(&self, error: IngestError, candidate: &HeaderCandidate) -> IngestError {
        match candidate.names.starter_recipe(self.wanted, self.recipe) {
            Some(help) => error.with_help(help),
            None => error,
        }
    }
}

/// The row that names most of the wanted columns under one framing.
pub(super) struct HeaderCandidate {
    pub framing: Framing,
    pub header: Record,
    pub names: HeaderMatch,
    /// Whether other rows stand above this one.
    has_titles: bool,
}

impl HeaderCandidate {
    /// Whether the row itself names a wanted column, which a partition's folder could also do.
    fn names_a_column(&self) -> bool {
        self.names.fields.iter().flatten().any(|field| *field < self.header.cells.len())
    }

    /// More columns are better. With as many, a separator that finds the header sooner and splits it further wins.
    fn rank(&self) -> impl Ord + use<> {
        (self.names.found(), Reverse(self.header.line), self.header.cells.len())
    }

    pub fn notes(&self, framings: &[Framing], unit: LineUnit) -> Vec<String> {
        let mut notes = Vec::new();
        match &self.framing {
            Framing::Sheet(name) if framings.len() > 1 => notes.push(format!("sheet '{}' is read", excerpt(name))),
            Framing::Separated(separator) if self.framing != framings[0] => {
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
