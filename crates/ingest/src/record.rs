//! One row of a file in any format. A single record is reused for a whole file, so a field costs no allocation.

use std::borrow::Cow;
use std::fmt::{Display, Write};
use std::sync::Arc;

use orq_catalog::{Decimal, Value};

use crate::literals::number_format::NumberFormat;

/// Where a cell's text lies in its record.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TextSpan {
    pub start: usize,
    pub end: usize,
}

impl TextSpan {
    #[inline]
    pub fn is_empty(self) -> bool {
        self.start == self.end
    }
}

/// A value as its file stores it, before it is converted to a column's type.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Cell {
    Null,
    /// A field without quotes, which is never empty.
    Unquoted(TextSpan),
    /// A quoted field, or text in a typed file.
    Text(TextSpan),
    /// A number as programs write it: with a point, and perhaps an exponent.
    Numeral(TextSpan),
    /// A binary floating-point number, which is neither NaN nor infinite.
    Float(f64, Precision),
    /// The exact number `units * 10^-scale`.
    Scaled {
        units: i64,
        scale: u32,
    },
    /// The digits of an exact number whose units do not fit into 64 bits.
    WideDecimal(TextSpan),
    Boolean(bool),
    /// A date, in days since 1970.
    Date(i32),
    /// A timestamp, in microseconds since 1970.
    Timestamp(i64),
    /// A timestamp that had digits past the microsecond, rounded to the nearest one.
    FineTimestamp(i64),
    /// A length of time, in nanoseconds.
    Duration(f64),
    /// A cell without a usable value. Its text says why.
    Unreadable(TextSpan),
}

/// Which digits of a float count.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Precision {
    Single,
    Double,
    /// The 15 digits that a spreadsheet keeps.
    Sheet,
}

/// How a sheet pads a number with zeros.
#[derive(Clone, Debug)]
pub(crate) enum Padding {
    /// The cell's number format adds the zeros.
    Format(Arc<NumberFormat>),
    /// The workbook has saved the text that it shows.
    Displayed(TextSpan),
}

/// What a workbook says of a whole row.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum RowMark {
    #[default]
    None,
    Hidden,
    /// The row is the totals row of a table.
    Totals,
    /// A formula in the row adds up the cells above.
    AddsUp,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Record {
    pub line: u64,
    /// The texts of all cells lie in this one buffer.
    pub text: String,
    pub cells: Vec<Cell>,
    /// The first field whose closing quote has more text after it.
    pub misquoted: Option<usize>,
    pub mark: RowMark,
    pub padded: Vec<PaddedField>,
}

/// A field whose number a sheet pads with zeros.
#[derive(Clone, Debug)]
pub(crate) struct PaddedField {
    pub field: usize,
    pub padding: Padding,
}

impl Record {
    /// Makes a header on line 0, for a file that has none among its rows.
    pub fn of_names(names: impl Iterator<Item = impl Display>) -> Self {
        let mut header = Self::default();
        for name in names {
            let span = header.store(name);
            header.cells.push(Cell::Text(span));
        }
        header
    }

    /// Empties the record for the row on this line, and keeps its buffers.
    pub fn start(&mut self, line: u64) {
        self.line = line;
        self.text.clear();
        self.cells.clear();
        self.misquoted = None;
        self.mark = RowMark::None;
        self.padded.clear();
    }

    #[inline]
    pub fn store_text(&mut self, text: &str) -> TextSpan {
        let start = self.text.len();
        self.text.push_str(text);
        TextSpan { start, end: self.text.len() }
    }

    /// Sets a cell, with NULLs before it where the row is shorter.
    #[inline]
    pub fn put(&mut self, position: usize, cell: Cell) {
        if position >= self.cells.len() {
            self.cells.resize(position + 1, Cell::Null);
        }
        self.cells[position] = cell;
    }

    pub fn unreadable(&mut self, why: impl Display) -> Cell {
        Cell::Unreadable(self.store(why))
    }

    /// Returns the cell's text, if it holds text.
    #[inline(always)]
    pub fn text_at(&self, position: usize) -> Option<&str> {
        match self.cell(position) {
            Cell::Unquoted(span) | Cell::Text(span) => Some(self.text(span)),
            _ => None,
        }
    }

    /// Returns the cell as its sheet displays it, with the zeros of its format, or `None` if that format is not
    /// understood.
    pub fn displayed(&self, position: usize) -> Option<Cow<'_, str>> {
        match self.padding(position) {
            None => Some(self.to_text(position)),
            Some(Padding::Displayed(span)) => Some(self.text(*span).into()),
            Some(Padding::Format(format)) => format.apply(&self.to_text(position)).map(Cow::Owned),
        }
    }

    fn padding(&self, field: usize) -> Option<&Padding> {
        self.padded.iter().find(|padded| padded.field == field).map(|padded| &padded.padding)
    }

    /// Returns about how much memory a copy of the record takes.
    pub fn size_in_bytes(&self) -> usize {
        self.text.len() + self.cells.len() * size_of::<Cell>()
    }

    /// Sets a cell to a copy of one in another record.
    pub fn copy_cell(&mut self, position: usize, from: &Record, field: usize) {
        let mut cell = from.cell(field);
        if let Cell::Unquoted(span)
        | Cell::Text(span)
        | Cell::Numeral(span)
        | Cell::WideDecimal(span)
        | Cell::Unreadable(span) = &mut cell
        {
            *span = self.store_text(from.text(*span));
        }
        self.put(position, cell);
        let padding = match from.padding(field) {
            Some(Padding::Displayed(span)) => Padding::Displayed(self.store_text(from.text(*span))),
            Some(format) => format.clone(),
            None => return,
        };
        self.padded.push(PaddedField { field: position, padding });
    }

    /// Returns the fields that are not blank.
    pub fn filled(&self) -> impl Iterator<Item = usize> {
        (0..self.cells.len()).filter(|field| !self.is_blank_at(*field))
    }

    pub fn store(&mut self, text: impl Display) -> TextSpan {
        let start = self.text.len();
        // Writing to a string cannot fail.
        let _ = write!(self.text, "{text}");
        TextSpan { start, end: self.text.len() }
    }

    #[inline]
    pub fn text(&self, span: TextSpan) -> &str {
        &self.text[span.start..span.end]
    }

    /// A workbook's row ends at its last value, so cells past the end are NULL.
    #[inline]
    pub fn cell(&self, position: usize) -> Cell {
        self.cells.get(position).copied().unwrap_or(Cell::Null)
    }

    /// Returns the cell as text, which is empty for NULL.
    pub fn to_text(&self, position: usize) -> Cow<'_, str> {
        match self.cell(position) {
            Cell::Null => "".into(),
            Cell::Unquoted(span)
            | Cell::Text(span)
            | Cell::Numeral(span)
            | Cell::WideDecimal(span)
            | Cell::Unreadable(span) => self.text(span).into(),
            Cell::Float(number, Precision::Sheet) => round_like_sheet(number).to_string().into(),
            Cell::Float(number, Precision::Single) if number.abs() < Precision::Single.exact_below() => {
                (number as f32).to_string().into()
            }
            Cell::Float(number, _) => number.to_string().into(),
            Cell::Duration(nanos) => format!("{} s", nanos / 1e9).into(),
            Cell::Scaled { units, scale } => Decimal::new(units, scale).to_string().into(),
            Cell::Boolean(truth) => truth.to_string().into(),
            Cell::Date(days) => Value::Date(days).to_string().into(),
            Cell::Timestamp(micros) | Cell::FineTimestamp(micros) => Value::Timestamp(micros).to_string().into(),
        }
    }

    #[inline(always)]
    pub fn is_blank_at(&self, position: usize) -> bool {
        // Old Windows programs end a file with Ctrl-Z.
        let blank = |c: char| c.is_whitespace() || c == '\x1a';
        match self.cell(position) {
            Cell::Null => true,
            Cell::Unquoted(span) | Cell::Text(span) => {
                let starts_visibly = span.start < span.end && self.text.as_bytes()[span.start].is_ascii_graphic();
                !starts_visibly && self.text(span).chars().all(blank)
            }
            _ => false,
        }
    }

    #[inline]
    pub fn is_blank(&self) -> bool {
        (0..self.cells.len()).all(|position| self.is_blank_at(position))
    }

    /// Whether a space follows every separator, as in `1, Ayr, 2.50`.
    pub fn is_spaced(&self) -> bool {
        let mut has_unquoted = false;
        for cell in self.cells.iter().skip(1) {
            if let Cell::Unquoted(span) = cell {
                if !self.text(*span).starts_with(' ') {
                    return false;
                }
                has_unquoted = true;
            }
        }
        has_unquoted
    }
}

impl Precision {
    /// Returns the magnitude from which whole numbers lose their last digits.
    pub fn exact_below(self) -> f64 {
        match self {
            Self::Single => 16_777_216.0,
            Self::Double => 9_007_199_254_740_992.0,
            Self::Sheet => 1e15,
        }
    }
}

/// Rounds the number to the 15 significant digits that a spreadsheet keeps.
fn round_like_sheet(number: f64) -> f64 {
    format!("{number:.14e}").parse().unwrap_or(number)
}
