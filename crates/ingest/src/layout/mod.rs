//! Finds the table inside a file: its separator or sheet, its header, and the field of each column.

mod guess;
mod header;
mod leading_rows;
mod messages;
mod search;
mod wanted;

pub(crate) use self::guess::column_names;
use self::search::{Candidate, Search};
use self::wanted::Constants;
pub(crate) use self::wanted::{Want, Wanted};
use crate::error::IngestError;
use crate::formats::{Reading, Source};
use crate::options::Separator;
use crate::recipe::Recipe;
use crate::record::Record;

/// No text file has this between its fields, so each line is one field.
const NO_SEPARATOR: Separator = Separator(0);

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
