//! Finds the table inside a file: its separator or sheet, its header, and the field of each column.

mod guess;
mod header;

use std::ops::ControlFlow;

use orq_error::excerpt;

pub(crate) use self::guess::column_names;
use self::guess::guess;
use self::header::Match;
pub(crate) use self::header::list;
use crate::error::IngestError;
use crate::options::Separator;
use crate::recipe::Recipe;
use crate::record::Record;
use crate::source::{Need, Reading, Source};

/// The header must be among this many first rows, unless a recipe gives its line.
const HEAD_ROWS: usize = 100;

/// No text file has this between its fields, so each line is one field.
const NO_SEPARATOR: Separator = Separator(0);

/// The columns to find in a file.
#[derive(Clone)]
pub(crate) struct Wanted {
    pub table: String,
    pub columns: Vec<Want>,
}

#[derive(Clone)]
pub(crate) struct Want {
    pub name: String,
    pub is_text: bool,
    /// The name is in a recipe's `[columns]`, and not the table's own.
    pub is_from_recipe: bool,
}

/// The columns that a file's `key=value` folders give to each of its rows.
pub(crate) type Constants = [(String, Option<String>)];

/// What the kind of file says about a number such as 1.234 or 1,234, when no other value does.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Custom {
    /// A point is the decimal mark, and a comma separates thousands.
    Commas,
    /// A point is the decimal mark.
    Points,
    /// Nothing: such files come from places with either mark.
    Unknown,
}

pub(crate) struct Layout {
    pub reading: Reading,
    /// On line 0 if the file has none among its rows.
    pub header: Record,
    /// The values of the fields that follow the header's.
    pub constants: Vec<Option<String>>,
    /// For each wanted column, its field.
    pub fields: Vec<usize>,
    /// For each field of the header, whether a column of text reads it.
    pub is_text: Vec<bool>,
    pub custom: Custom,
    /// Each column has a type and NULLs of its own.
    pub is_parquet: bool,
    pub notes: Vec<String>,
}

/// The first rows under one reading.
struct Head {
    /// Those that are not blank.
    records: Vec<Record>,
    /// What cut them short.
    fault: Option<IngestError>,
}

impl Head {
    fn read(source: &mut Source<'_>, reading: &Reading, recipe: &Recipe) -> Self {
        let mut records = Vec::new();
        let mut rows = 0;
        let mut size = 0;
        let outcome = source.scan(reading, Need::Head, &mut |record| {
            if record.line >= recipe.header.unwrap_or(0) && !recipe.skip_rows.contains(&record.line) {
                records.extend((!record.is_blank()).then(|| record.clone()));
                rows += 1;
                size += record.cells.len() * size_of::<crate::record::Cell>() + record.text.len();
            }
            if rows >= HEAD_ROWS || size > 32 << 20 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        Self { records, fault: outcome.err() }
    }
}

/// The row that names most of the wanted columns under one reading.
struct Candidate {
    reading: Reading,
    header: Record,
    names: Match,
    has_titles: bool,
}

/// The header's names, and then those of the constants. A file that has such a column itself keeps its own.
fn names_with(header: &Record, constants: &Constants) -> Vec<String> {
    let mut names = Vec::from_iter((0..header.cells.len()).map(|field| header.spelled(field).into_owned()));
    for (key, _) in constants {
        let is_own = names.iter().any(|name| header::loose(name) == header::loose(key));
        names.push(if is_own { String::new() } else { key.clone() });
    }
    names
}

struct Search<'a> {
    wanted: &'a Wanted,
    constants: &'a Constants,
    recipe: &'a Recipe,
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

    fn choose(&self, source: &mut Source<'_>, readings: &[Reading]) -> Result<Candidate, IngestError> {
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
        let is_constant =
            |name: &&String| self.constants.iter().any(|(key, _)| header::loose(key) == header::loose(name));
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

    fn with_starter_recipe(&self, error: IngestError, candidate: &Candidate) -> IngestError {
        match candidate.names.starter_recipe(self.wanted, self.recipe) {
            Some(help) => error.with_help(help),
            None => error,
        }
    }
}

fn refuse_several_sheets<'a>(
    readings: impl Iterator<Item = &'a Reading>,
    why: &str,
    source: &Source<'_>,
    recipe: &Recipe,
) -> Result<(), IngestError> {
    let sheets =
        Vec::from_iter(readings.filter_map(|it| if let Reading::Sheet(name) = it { Some(name) } else { None }));
    if sheets.len() <= 1 {
        return Ok(());
    }
    let names = list(sheets.into_iter().map(String::as_str));
    let advice = recipe.advice("sheet = \"NAME\"");
    Err(source.place.error(format!("the sheets {names} {why}; choose with --sheet or, {advice}")))
}

impl Layout {
    pub fn find(
        source: &mut Source<'_>,
        wanted: &Wanted,
        constants: &Constants,
        recipe: &Recipe,
    ) -> Result<Self, IngestError> {
        let readings = source.readings()?;
        let search = Search { wanted, constants, recipe };
        let chosen = search.choose(source, &readings)?;
        if let Some(fault) = chosen.names.fault(wanted) {
            return Err(search.with_starter_recipe(source.place.error(fault).on(chosen.header.line), &chosen));
        }
        let notes = chosen.notes(&readings, source.place.unit);
        let Candidate { mut reading, header, names, .. } = chosen;
        let fields = Vec::from_iter(names.fields.into_iter().flatten());
        let mut is_text = vec![false; header.cells.len()];
        for (field, want) in fields.iter().zip(&wanted.columns).filter(|(field, _)| **field < header.cells.len()) {
            is_text[*field] |= want.is_text;
        }
        // Alone on its line, 1,5 can only be one number.
        if is_text == [false] && recipe.separator.is_none() && reading == Reading::Separated(Separator(b',')) {
            reading = Reading::Separated(NO_SEPARATOR);
        }
        let custom = match reading {
            Reading::Separated(Separator(b',')) | Reading::Tbl => Custom::Commas,
            Reading::Separated(NO_SEPARATOR) | Reading::Named => Custom::Points,
            Reading::Separated(_) | Reading::Sheet(_) => Custom::Unknown,
        };
        let constants = constants.iter().map(|(_, value)| value.clone()).collect();
        Ok(Self {
            reading,
            header,
            constants,
            fields,
            is_text,
            custom,
            is_parquet: source.stated_rows().is_some(),
            notes,
        })
    }

    /// The number of fields in a row of data, with the constants.
    pub fn width(&self) -> usize {
        self.header.cells.len() + self.constants.len()
    }

    /// People edit such files, and may put totals and notes around the rows. Only programs write the others.
    pub fn is_editable(&self) -> bool {
        matches!(self.reading, Reading::Separated(_) | Reading::Sheet(_))
    }
}

impl Candidate {
    fn notes(&self, readings: &[Reading], unit: &str) -> Vec<String> {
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
