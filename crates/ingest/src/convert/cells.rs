//! Chooses how a cell is converted, by the kind of cell and the type of its column.

use orq_catalog::SqlType;

use super::converter::Converter;
use super::remark::Remark;
use crate::conventions::Conventions;
use crate::literals::{boolean, datetime, is_null};
use crate::record::{Cell, Precision, Record};

impl Converter<'_> {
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
            datetime::iso_date(text).map(i128::from)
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
}
