//! Finds a file's header where no schema says what its names are.

use orq_error::excerpt;

use super::header::field_names;
use super::leading_rows::LeadingRows;
use super::messages::refuse_several_sheets;
use crate::error::IngestError;
use crate::formats::{FileReader, Framing};
use crate::literals::number::Number;
use crate::literals::{boolean, datetime, is_null};
use crate::options::DecimalMark;
use crate::parts::PartitionColumn;
use crate::recipe::Recipe;
use crate::record::{Cell, Record};

/// These words head columns of text, and are nobody's name, home or trade.
const HEADER_WORDS: [&str; 40] = [
    "id",
    "key",
    "code",
    "name",
    "firstname",
    "lastname",
    "surname",
    "username",
    "title",
    "label",
    "tag",
    "text",
    "description",
    "comment",
    "note",
    "notes",
    "type",
    "kind",
    "category",
    "status",
    "group",
    "value",
    "email",
    "mail",
    "phone",
    "address",
    "street",
    "town",
    "country",
    "region",
    "postcode",
    "zip",
    "gender",
    "sex",
    "date",
    "dept",
    "department",
    "role",
    "vorname",
    "nom",
];

/// These words count only as a whole name, since they are also part of places' names.
const HEADER_NAMES: [&str; 4] = ["city", "state", "county", "company"];

/// A row that may be the header, under one framing.
pub(super) struct HeaderGuess {
    pub framing: Framing,
    /// If the file is known to have no header, this one is on line 0 and has numbered names.
    pub header: Record,
    /// The first rows under the header.
    body: Vec<Record>,
}

/// Guesses the header. The separator is the one under which most rows are as wide as the header.
pub(super) fn guess(reader: &mut FileReader<'_>, recipe: &Recipe) -> Result<HeaderGuess, IngestError> {
    let mut guesses = Vec::new();
    let mut first_fault = None;
    for framing in reader.framings()? {
        let LeadingRows { mut records, fault } = LeadingRows::read(reader, &framing, recipe);
        first_fault = first_fault.or(fault);
        if framing == Framing::Tbl || recipe.header == Some(0) {
            // A sheet's row ends at its last value.
            let rows = if matches!(framing, Framing::Sheet(_)) { records.len() } else { 1 };
            if let Some(width) = records.iter().take(rows).map(|record| record.cells.len()).max() {
                let header = Record::of_names((1..=width).map(|number| format!("column{number}")));
                guesses.push(HeaderGuess { framing, header, body: records });
            }
        } else if let Some(at) = header_among(&records, recipe) {
            let body = records.split_off(at + 1);
            // One line that happens to hold a separator is no table under a title.
            let is_table = at == 0 || body.iter().any(|record| record.cells.len() > 1);
            let header = records.swap_remove(at);
            if is_table {
                guesses.push(HeaderGuess { framing, header, body });
            }
        }
    }
    refuse_several_sheets(guesses.iter().map(|guess| &guess.framing), "all have rows", reader, recipe)?;
    // Reversing makes the first of equally good guesses win.
    if let Some(best) = guesses.into_iter().rev().max_by_key(HeaderGuess::rank) {
        return Ok(best);
    }
    Err(first_fault.unwrap_or_else(|| reader.location.error("the file is empty; it needs at least a header")))
}

/// Finds the first row that is about as full as any. Titles fill fewer cells.
fn header_among(records: &[Record], recipe: &Recipe) -> Option<usize> {
    if let Some(line) = recipe.header {
        return records.iter().position(|record| record.line == line);
    }
    let fullest = records.iter().map(|record| record.filled().count()).max()?;
    let nearly_full = |record: &Record| {
        let filled = record.filled().count();
        record.misquoted.is_none() && filled * 2 > fullest && filled + 1 >= fullest
    };
    records.iter().position(nearly_full).or_else(|| records.iter().position(|record| record.misquoted.is_none()))
}

impl HeaderGuess {
    /// A separator that splits most rows like the header is best. Then more such rows win, and then more fields.
    fn rank(&self) -> impl Ord + use<> {
        let width = self.header.cells.len();
        let agreeing = self.body.iter().filter(|record| record.cells.len() == width).count();
        (width > 1 && agreeing * 2 >= self.body.len(), agreeing, width)
    }

    /// Returns why the header may be a row of values, unless its names or the rows under it show that it is not.
    fn doubt(&self) -> Option<String> {
        let header = &self.header;
        if let Some(field) = header.filled().find(|field| is_value(header, *field)) {
            return Some(format!("'{}' looks like a value", excerpt(&header.to_text(field))));
        }
        let has_evident_name =
            header.filled().any(|field| self.stands_out(field) || is_usual_name(&header.to_text(field)));
        if has_evident_name { None } else { Some("it looks like the rows under it".into()) }
    }

    /// Whether the name differs from all its column's values, as `pay` does from numbers and from `A1`.
    fn stands_out(&self, field: usize) -> bool {
        let name = self.header.to_text(field);
        let has_value = |record: &&Record| !is_null(record.to_text(field).trim()) && record.to_text(field) != name;
        let rows = Vec::from_iter(self.body.iter().filter(has_value));
        let has_digit = |text: &str| text.contains(|c: char| c.is_ascii_digit());
        let all_are_values = rows.iter().all(|record| is_value(record, field));
        let all_have_digits = !has_digit(&name) && rows.iter().all(|record| has_digit(&record.to_text(field)));
        let all_are_capitalised = name.chars().all(|c| c.is_lowercase() || c == '_')
            && rows.iter().all(|record| record.to_text(field).starts_with(char::is_uppercase));
        !rows.is_empty()
            && name.contains(char::is_alphabetic)
            && (all_are_values || all_have_digits || all_are_capitalised)
    }
}

fn is_usual_name(name: &str) -> bool {
    let name = name.trim().to_lowercase();
    let mut words = name.rsplit(|c: char| !c.is_alphanumeric());
    HEADER_NAMES.contains(&name.as_str()) || words.next().is_some_and(|last| HEADER_WORDS.contains(&last))
}

/// Whether the cell is a number, a date, a truth value, an address or a mark of a missing value.
fn is_value(record: &Record, field: usize) -> bool {
    if !matches!(record.cell(field), Cell::Unquoted(_) | Cell::Text(_)) {
        return true;
    }
    let text = record.to_text(field);
    let text = text.trim();
    let is_address = text.split_once('@').is_some_and(|(user, host)| !user.is_empty() && host.contains('.'));
    let is_digits = text.contains(|c: char| c.is_ascii_digit()) && !text.contains(char::is_alphabetic);
    let is_truth = text.len() > 2 && boolean(text).is_some();
    is_digits
        || is_address
        || is_truth
        || (text.len() > 2 && is_null(text))
        || Number::parse(text, DecimalMark::Point).is_some()
        || datetime::parse(text).is_ok()
}

/// Returns the names of a file's columns. They become public in a schema, so a header in doubt is refused.
pub(crate) fn column_names(
    reader: &mut FileReader<'_>,
    partition_columns: &[PartitionColumn],
    recipe: &Recipe,
) -> Result<Vec<String>, IngestError> {
    let header = match reader.stated_header() {
        Some(header) => header,
        None => confident_guess(reader, recipe)?,
    };
    let mut names = field_names(&header, partition_columns);
    names.retain(|name| !name.trim().is_empty());
    Ok(names)
}

fn confident_guess(reader: &mut FileReader<'_>, recipe: &Recipe) -> Result<Record, IngestError> {
    let guessed = guess(reader, recipe)?;
    let line = guessed.header.line;
    if recipe.header.is_none()
        && line > 0
        && let Some(doubt) = guessed.doubt()
    {
        let advice = recipe.advice(&format!(
            "header = {line} says that it is the header, header = 0 that there is none, and separator = \":\" what \
             splits it"
        ));
        return Err(reader.location.error(format!("this may be no header, since {doubt}; {advice}")).at_line(line));
    }
    Ok(guessed.header)
}
