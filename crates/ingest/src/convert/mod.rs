//! Reads one cell as its column's type.

mod moments;
mod numbers;
mod tally;
mod texts;

use std::collections::HashMap;

use orq_catalog::{Column, ColumnData, Misfit, SqlType};
use orq_error::excerpt;

pub use self::tally::ColumnSummary;
pub(crate) use self::tally::Tally;
use crate::conventions::{Conventions, Sighting};
use crate::layout::{Custom, Layout};
use crate::recipe::Recipe;
use crate::record::{Cell, Precision, Record};
use crate::spelling::{boolean, is_null, moment};

/// How a column was read, where its owner may like to know. None of these is a guess.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Remark {
    Spaces,
    NullWord,
    Decomposed,
    QuotedNull,
    NumberAsText,
    Thousands,
    Currency,
    Noise,
    Offset,
}

impl Remark {
    pub fn text(self) -> &'static str {
        match self {
            Self::Spaces => "spaces around text are kept, and count in comparisons",
            Self::NullWord => "a word such as NULL or N/A is text here, since the recipe's null does not list it",
            Self::Decomposed => "accents are kept apart from their letters (not NFC), so equal-looking text may differ",
            Self::QuotedNull => "\"\" is NULL here, but an empty string in a text column",
            Self::NumberAsText => "numbers and dates are read as text",
            Self::Thousands => "commas in numbers are read as thousands separators",
            Self::Currency => "currency signs are ignored",
            Self::Noise => "a float's error in the last digits is rounded away",
            Self::Offset => "times with an offset are turned to UTC",
        }
    }
}

/// What is done with a column, besides checking it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Role {
    pub is_held: bool,
    pub is_summarised: bool,
    /// Rows are matched by it.
    pub is_key: bool,
    /// Its values come from a recipe's SQL, which has NULLs of its own.
    pub is_computed: bool,
}

/// Checks one column's cells, and holds them if it is kept.
pub(crate) struct Converter<'a> {
    pub column: Column,
    pub data: Option<ColumnData>,
    pub tally: Tally,
    /// Each kind of remark, with the first line that earned it.
    pub remarks: Vec<(Remark, u64)>,
    recipe: &'a Recipe,
    role: Role,
    custom: Custom,
    is_parquet: bool,
    scale: u32,
    is_text: bool,
    is_numeric: bool,
    has_null_words: bool,
    currency: Option<char>,
    /// The first number with two readings, and its line.
    first_ambiguous: Option<(String, u64)>,
    has_whole_number: bool,
    has_offset: bool,
    has_zoneless_time: bool,
    /// A `CHECK`'s texts by their plain form, once one is needed. `None` where two have the same.
    listed: HashMap<String, Option<String>>,
}

impl<'a> Converter<'a> {
    pub fn new(column: Column, role: Role, recipe: &'a Recipe) -> Self {
        Self {
            data: role.is_held.then(|| ColumnData::new(&column)),
            tally: Tally::default(),
            remarks: Vec::new(),
            recipe,
            role,
            custom: Custom::Unknown,
            is_parquet: false,
            scale: column.ty.scale(),
            is_text: column.ty.is_text(),
            is_numeric: column.ty.is_numeric(),
            has_null_words: !role.is_computed && recipe.null.as_ref().is_some_and(|words| !words.is_empty()),
            currency: None,
            first_ambiguous: None,
            has_whole_number: false,
            has_offset: false,
            has_zoneless_time: false,
            listed: HashMap::new(),
            column,
        }
    }

    pub fn start_file(&mut self, layout: &Layout) {
        self.custom = layout.custom;
        self.is_parquet = layout.is_parquet;
        self.tally.sum = 0;
        self.first_ambiguous = None;
        self.has_whole_number = false;
        self.remarks.clear();
    }

    /// `unpad` drops the spaces that follow a separator.
    #[inline(always)]
    pub fn take(&mut self, record: &Record, field: usize, unpad: bool, file: &mut Conventions) -> Result<(), String> {
        self.tally.last = None;
        if self.has_null_words && self.recipe.spells_null(&record.spelled(field)) {
            return self.push_null();
        }
        match record.cell(field) {
            Cell::Null => self.push_null(),
            Cell::Bare(at) if self.is_text && unpad => match record.text(at).trim_start() {
                "" => self.push_null(),
                text => self.take_text(text, record.line),
            },
            Cell::Bare(at) | Cell::Text(at) if self.is_text => self.take_text(record.text(at), record.line),
            Cell::Text(at) if at.0 == at.1 => {
                self.remark(Remark::QuotedNull, record.line);
                self.push_null()
            }
            Cell::Bare(at) | Cell::Text(at) => match self.usual(&record.text.as_bytes()[at.0..at.1], file) {
                Some(units) => self.push_units(units),
                None => self.take_written(record.text(at).trim(), record.line, file),
            },
            Cell::Scaled(units, scale) if self.is_numeric && scale == self.scale => self.push_units(units.into()),
            Cell::Date(days) if self.column.ty == SqlType::Date => self.push_units(days.into()),
            Cell::Timestamp(micros) if self.column.ty == SqlType::Timestamp => self.push_units(micros.into()),
            _ => self.take_typed(record, field, file),
        }
    }

    /// Most cells: an ISO date, or a short number whose decimal point is no news.
    #[inline(always)]
    fn usual(&mut self, text: &[u8], file: &Conventions) -> Option<i128> {
        if self.is_numeric {
            self.usual_number(text, file)
        } else if self.column.ty == SqlType::Date {
            moment::iso_date(text).map(i128::from)
        } else {
            None
        }
    }

    #[inline(never)]
    fn take_written(&mut self, text: &str, line: u64, file: &mut Conventions) -> Result<(), String> {
        if is_null(text) {
            return self.push_null();
        }
        let units = match self.column.ty {
            SqlType::Boolean => boolean(text).ok_or_else(|| self.no_value(text, "is neither true nor false"))?.into(),
            SqlType::Date | SqlType::Timestamp => self.written_moment(text, line, file)?,
            _ => self.written_number(text, line, file)?,
        };
        self.push_units(units)
    }

    /// A typed cell needs no convention.
    #[inline(never)]
    fn take_typed(&mut self, record: &Record, field: usize, file: &mut Conventions) -> Result<(), String> {
        let line = record.line;
        let cell = record.cell(field);
        match cell {
            Cell::Unreadable(why) => return Err(record.text(why).to_owned()),
            Cell::Duration(nanos) => return self.take_duration(nanos, line, file),
            Cell::FineTimestamp(_) if !self.recipe.round => return Err(self.too_fine("the timestamp")),
            Cell::Float(number, precision) => {
                self.check_digits(number, precision)?;
                if self.is_numeric {
                    let units = self.float_units(number, precision, record, field)?;
                    return self.push_units(units);
                }
            }
            _ => {}
        }
        if self.is_text {
            let text = record.shown(field).ok_or(
                "the cell's number format adds zeros in a way that is not followed here; store the column as text",
            )?;
            self.remark(Remark::NumberAsText, line);
            return self.take_text(&text, line);
        }
        let text = record.spelled(field);
        if !self.is_numeric {
            return self.take_written(&text, line, file);
        }
        let units = self.typed_number(&text, matches!(cell, Cell::Numeral(_)), line)?;
        self.push_units(units)
    }

    fn take_duration(&mut self, nanos: f64, line: u64, file: &mut Conventions) -> Result<(), String> {
        let Some(unit) = self.recipe.durations else {
            let choices = "durations = \"seconds\" reads it as a count of those, or of days, hours or minutes";
            return Err(format!("the value is a duration, and no column has a unit; {}", self.recipe.advice(choices)));
        };
        let cells = vec![Cell::Float(nanos / unit.nanos(), Precision::Double)];
        self.take_typed(&Record { line, cells, ..Record::default() }, 0, file)
    }

    fn sighting<'t>(&'t self, text: &'t str, line: u64) -> Sighting<'t> {
        Sighting { text, line, column: &self.column.name }
    }

    /// The complaint about a text that is no value of the column's type. One without digits may stand for none.
    #[cold]
    fn no_value(&self, text: &str, why: &str) -> String {
        let complaint = complaint(text, why);
        if text.contains(char::is_numeric) && !text.starts_with('#') {
            return complaint;
        }
        format!("{complaint}; {}", self.recipe.advice(&format!("{} makes it NULL", null_line(text))))
    }

    fn push_null(&mut self) -> Result<(), String> {
        self.data.as_mut().map_or_else(|| self.column.check_null(), ColumnData::push_null).map_err(misfit)?;
        self.tally.nulls += 1;
        Ok(())
    }

    #[inline(always)]
    fn push_units(&mut self, units: i128) -> Result<(), String> {
        match &mut self.data {
            Some(data) => data.push_units(units).map_err(misfit)?,
            None => _ = self.column.encode_units(units).map_err(misfit)?,
        }
        self.tally.add_units(units);
        if self.role.is_summarised {
            self.tally.bound_units(units);
        }
        Ok(())
    }

    fn remark(&mut self, remark: Remark, line: u64) {
        if self.remarks.iter().all(|(earlier, _)| *earlier != remark) {
            self.remarks.push((remark, line));
        }
    }
}

#[cold]
fn complaint(value: &str, why: &str) -> String {
    format!("'{}' {why}", excerpt(value))
}

#[cold]
fn misfit(why: Misfit) -> String {
    why.to_string()
}

/// The line of a recipe that makes this text NULL.
fn null_line(text: &str) -> String {
    format!("null = [{}]", toml_edit::Value::from(excerpt(text)))
}
