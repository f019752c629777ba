//! One row of any source. A single record is reused for a whole file, so a field costs no allocation.

use std::borrow::Cow;
use std::sync::Arc;

use orq_catalog::{Decimal, Value};

use crate::literals::number_format::NumberFormat;

/// Where a cell's text lies in its record.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Extent(pub usize, pub usize);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Cell {
    Null,
    /// A field without quotes; never empty.
    Bare(Extent),
    /// A quoted field, or text in a typed file.
    Text(Extent),
    /// A number as programs write it: with a point, and perhaps an exponent.
    Numeral(Extent),
    /// A binary floating-point number, which is neither NaN nor infinite.
    Float(f64, Precision),
    /// An exact number, as its units and its scale.
    Scaled(i64, u32),
    /// An exact number that is too long for that.
    Wide(Extent),
    Boolean(bool),
    Date(i32),
    Timestamp(i64),
    /// A timestamp with digits past the microsecond: the nearest microsecond.
    FineTimestamp(i64),
    /// A length of time, in nanoseconds.
    Duration(f64),
    /// The text says why the cell has no value.
    Unreadable(Extent),
}

/// Which digits of a float count.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Precision {
    Single,
    Double,
    /// The 15 digits that a spreadsheet keeps.
    Sheet,
}

#[derive(Clone, Debug)]
pub(crate) enum Padding {
    By(Arc<NumberFormat>),
    /// The workbook has saved the text that it shows.
    Shown(Extent),
}

/// What a workbook says of a whole row.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum RowMark {
    #[default]
    None,
    Hidden,
    /// It is the totals row of a table.
    Totals,
    /// A formula in it adds up the cells above.
    AddsUp,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Record {
    pub line: u64,
    pub text: String,
    pub cells: Vec<Cell>,
    /// A cell whose closing quote has more text after it.
    pub misquoted: Option<usize>,
    pub mark: RowMark,
    /// The fields whose numbers a sheet pads with zeros.
    pub padded: Vec<(usize, Padding)>,
}

impl Record {
    /// A header on line 0, for a file that has none among its rows.
    pub fn of_names(names: impl Iterator<Item = impl std::fmt::Display>) -> Self {
        let mut header = Self::default();
        for name in names {
            let extent = header.store(name);
            header.cells.push(Cell::Text(extent));
        }
        header
    }

    pub fn start(&mut self, line: u64) {
        self.line = line;
        self.text.clear();
        self.cells.clear();
        self.misquoted = None;
        self.mark = RowMark::None;
        self.padded.clear();
    }

    #[inline]
    pub fn store_text(&mut self, text: &str) -> Extent {
        let start = self.text.len();
        self.text.push_str(text);
        Extent(start, self.text.len())
    }

    /// Sets a cell, with NULLs before it where the row is shorter.
    #[inline]
    pub fn put(&mut self, position: usize, cell: Cell) {
        if position >= self.cells.len() {
            self.cells.resize(position + 1, Cell::Null);
        }
        self.cells[position] = cell;
    }

    pub fn unreadable(&mut self, why: impl std::fmt::Display) -> Cell {
        Cell::Unreadable(self.store(why))
    }

    /// The cell's text, if it holds text.
    #[inline(always)]
    pub fn text_at(&self, position: usize) -> Option<&str> {
        match self.cell(position) {
            Cell::Bare(at) | Cell::Text(at) => Some(self.text(at)),
            _ => None,
        }
    }

    /// The cell as its sheet shows it, with the zeros of its format. `None` if that format is not understood.
    pub fn shown(&self, position: usize) -> Option<Cow<'_, str>> {
        match self.padded.iter().find(|(field, _)| *field == position) {
            None => Some(self.spelled(position)),
            Some((_, Padding::Shown(at))) => Some(self.text(*at).into()),
            Some((_, Padding::By(format))) => format.show(&self.spelled(position)).map(Cow::Owned),
        }
    }

    /// Sets a cell to one of another record.
    pub fn copy_cell(&mut self, position: usize, from: &Record, field: usize) {
        let mut cell = from.cell(field);
        if let Cell::Bare(at) | Cell::Text(at) | Cell::Numeral(at) | Cell::Wide(at) | Cell::Unreadable(at) = &mut cell {
            *at = self.store_text(from.text(*at));
        }
        self.put(position, cell);
        let padding = match from.padded.iter().find(|(padded, _)| *padded == field) {
            Some((_, Padding::Shown(at))) => Padding::Shown(self.store_text(from.text(*at))),
            Some((_, format)) => format.clone(),
            None => return,
        };
        self.padded.push((position, padding));
    }

    /// The fields that are not blank.
    pub fn filled(&self) -> impl Iterator<Item = usize> {
        (0..self.cells.len()).filter(|field| !self.is_blank_at(*field))
    }

    pub fn store(&mut self, text: impl std::fmt::Display) -> Extent {
        use std::fmt::Write;
        let start = self.text.len();
        // Writing to a string cannot fail.
        let _ = write!(self.text, "{text}");
        Extent(start, self.text.len())
    }

    #[inline]
    pub fn text(&self, extent: Extent) -> &str {
        &self.text[extent.0..extent.1]
    }

    /// A workbook's row ends at its last value, so cells past the end are NULL.
    #[inline]
    pub fn cell(&self, position: usize) -> Cell {
        self.cells.get(position).copied().unwrap_or(Cell::Null)
    }

    /// The cell as text; empty for NULL.
    pub fn spelled(&self, position: usize) -> Cow<'_, str> {
        match self.cell(position) {
            Cell::Null => "".into(),
            Cell::Bare(at) | Cell::Text(at) | Cell::Numeral(at) | Cell::Wide(at) | Cell::Unreadable(at) => {
                self.text(at).into()
            }
            Cell::Float(number, Precision::Sheet) => as_shown(number).to_string().into(),
            Cell::Float(number, Precision::Single) if number.abs() < Precision::Single.exact_below() => {
                (number as f32).to_string().into()
            }
            Cell::Float(number, _) => number.to_string().into(),
            Cell::Duration(nanos) => format!("{} s", nanos / 1e9).into(),
            Cell::Scaled(units, scale) => Decimal::new(units, scale).to_string().into(),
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
            Cell::Bare(at) | Cell::Text(at) => {
                let starts_visibly = at.0 < at.1 && self.text.as_bytes()[at.0].is_ascii_graphic();
                !starts_visibly && self.text(at).chars().all(blank)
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
        let spaced = |cell: &Cell| matches!(cell, Cell::Bare(at) if self.text(*at).starts_with(' '));
        let mut bare = self.cells.iter().skip(1).filter(|cell| matches!(cell, Cell::Bare(_))).peekable();
        bare.peek().is_some() && bare.all(spaced)
    }
}

impl Precision {
    /// From here on, whole numbers lose their last digits.
    pub fn exact_below(self) -> f64 {
        match self {
            Self::Single => 16_777_216.0,
            Self::Double => 9_007_199_254_740_992.0,
            Self::Sheet => 1e15,
        }
    }
}

/// The number at the 15 significant digits that a spreadsheet keeps.
fn as_shown(number: f64) -> f64 {
    format!("{number:.14e}").parse().unwrap_or(number)
}
