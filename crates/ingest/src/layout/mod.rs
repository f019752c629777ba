//! Finds the table inside a file: its separator or sheet, its header, and the field of each column.

mod guess;
mod header;
mod leading_rows;
mod messages;
mod search;
mod wanted;

pub(crate) use self::guess::column_names;
use self::search::{HeaderCandidate, HeaderSearch};
pub(crate) use self::wanted::{WantedColumn, WantedColumns};
use crate::error::IngestError;
use crate::formats::{FileReader, Framing};
use crate::options::Separator;
use crate::parts::PartitionColumn;
use crate::recipe::Recipe;
use crate::record::Record;

/// No text file has this between its fields, so each line is one field.
const NO_SEPARATOR: Separator = Separator(0);

/// What the kind of file says about a number such as 1.234 or 1,234, when no other value does.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum NumberStyle {
    /// A point is the decimal mark, and a comma separates thousands.
    Commas,
    /// A point is the decimal mark.
    Points,
    /// Such files are written with either mark.
    Unknown,
}

/// Where the table and its columns are in one file.
pub(crate) struct Layout {
    pub framing: Framing,
    /// The header is on line 0 if the file has none among its rows.
    pub header: Record,
    /// The values of the partition columns, whose fields follow the header's.
    pub partition_values: Vec<Option<String>>,
    /// This holds the field of each wanted column.
    pub fields: Vec<usize>,
    /// This tells for each field of the header whether a column of text reads it.
    pub is_text: Vec<bool>,
    pub number_style: NumberStyle,
    /// In Parquet, each column has a type and NULLs of its own.
    pub is_parquet: bool,
    pub notes: Vec<String>,
}

impl Layout {
    pub fn find(
        reader: &mut FileReader<'_>,
        wanted: &WantedColumns,
        partition_columns: &[PartitionColumn],
        recipe: &Recipe,
    ) -> Result<Self, IngestError> {
        let framings = reader.framings()?;
        let search = HeaderSearch { wanted, partition_columns, recipe };
        let chosen = search.choose(reader, &framings)?;
        if let Some(fault) = chosen.names.fault(wanted) {
            return Err(search.with_starter_recipe(reader.location.error(fault).at_line(chosen.header.line), &chosen));
        }
        let notes = chosen.notes(&framings, reader.location.unit);
        let HeaderCandidate { mut framing, header, names, .. } = chosen;
        let fields = Vec::from_iter(names.fields.into_iter().flatten());
        let mut is_text = vec![false; header.cells.len()];
        for (&field, column) in fields.iter().zip(&wanted.columns) {
            if field < is_text.len() {
                is_text[field] |= column.is_text;
            }
        }
        // Alone on its line, 1,5 can only be one number.
        if is_text == [false] && recipe.separator.is_none() && framing == Framing::Separated(Separator(b',')) {
            framing = Framing::Separated(NO_SEPARATOR);
        }
        let number_style = match framing {
            Framing::Separated(Separator(b',')) | Framing::Tbl => NumberStyle::Commas,
            Framing::Separated(NO_SEPARATOR) | Framing::SelfDescribing => NumberStyle::Points,
            Framing::Separated(_) | Framing::Sheet(_) => NumberStyle::Unknown,
        };
        let partition_values = partition_columns.iter().map(|column| column.value.clone()).collect();
        Ok(Self {
            framing,
            header,
            partition_values,
            fields,
            is_text,
            number_style,
            is_parquet: reader.stated_rows().is_some(),
            notes,
        })
    }

    /// Returns the number of fields in a row of data, with the partition columns.
    pub fn width(&self) -> usize {
        self.header.cells.len() + self.partition_values.len()
    }

    /// Whether people edit such files, and so may put totals and notes around the rows. Only programs write the others.
    pub fn is_editable(&self) -> bool {
        matches!(self.framing, Framing::Separated(_) | Framing::Sheet(_))
    }
}
