//! Chooses how a cell is converted, by the kind of cell and the type of its column.

use orq_catalog::SqlType;

use super::converter::Converter;
use super::remark::Remark;
use crate::conventions::Conventions;
use crate::literals::{boolean, datetime, is_null};
use crate::record::{Cell, Precision, Record};

impl Converter<'_> {
    /// Converts the record's cell in this field, and appends it. `unpad` drops the spaces that follow a separator.
    #[inline(always)]
    pub fn take(
        &mut self,
        record: &Record,
        field: usize,
        unpad: bool,
        conventions: &mut Conventions,
    ) -> Result<(), String> {
        self.stats.last = None;
        if self.has_null_words && self.recipe.is_null_word(&record.to_text(field)) {
            return self.push_null();
        }
        match record.cell(field) {
            Cell::Null => self.push_null(),
            Cell::Unquoted(span) if self.is_text && unpad => match record.text(span).trim_start() {
                "" => self.push_null(),
                text => self.take_text(text, record.line),
            },
            Cell::Unquoted(span) | Cell::Text(span) if self.is_text => self.take_text(record.text(span), record.line),
            Cell::Text(span) if span.is_empty() => {
                self.remark(Remark::QuotedNull, record.line);
                self.push_null()
            }
            Cell::Unquoted(span) | Cell::Text(span) => {
                match self.parse_fast(&record.text.as_bytes()[span.start..span.end], conventions) {
                    Some(units) => self.push_units(units),
                    None => self.take_written(record.text(span).trim(), record.line, conventions),
                }
            }
            Cell::Scaled { units, scale } if self.is_numeric && scale == self.scale => self.push_units(units.into()),
            Cell::Date(days) if self.column.ty == SqlType::Date => self.push_units(days.into()),
            Cell::Timestamp(micros) if self.column.ty == SqlType::Timestamp => self.push_units(micros.into()),
            _ => self.take_typed(record, field, conventions),
        }
    }

    /// This fast path reads most cells: an ISO date, or a short number that tells nothing new about the decimal mark.
    #[inline(always)]
    fn parse_fast(&mut self, text: &[u8], conventions: &Conventions) -> Option<i128> {
        if self.is_numeric {
            self.short_number(text, conventions)
        } else if self.column.ty == SqlType::Date {
            datetime::iso_date(text).map(i128::from)
        } else {
            None
        }
    }

    /// Converts text to a column that is not one of text.
    #[inline(never)]
    fn take_written(&mut self, text: &str, line: u64, conventions: &mut Conventions) -> Result<(), String> {
        if is_null(text) {
            return self.push_null();
        }
        let units = match self.column.ty {
            SqlType::Boolean => boolean(text).ok_or_else(|| self.no_value(text, "is neither true nor false"))?.into(),
            SqlType::Date | SqlType::Timestamp => self.written_datetime(text, line, conventions)?,
            _ => self.written_number(text, line, conventions)?,
        };
        self.push_units(units)
    }

    /// Converts a cell that has a type of its own, and so depends on no convention.
    #[inline(never)]
    fn take_typed(&mut self, record: &Record, field: usize, conventions: &mut Conventions) -> Result<(), String> {
        let line = record.line;
        let cell = record.cell(field);
        match cell {
            Cell::Unreadable(why) => return Err(record.text(why).to_owned()),
            Cell::Duration(nanos) => return self.take_duration(nanos, line, conventions),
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
            let text = record.displayed(field).ok_or(
                "the cell's number format adds zeros in a way that is not followed here; store the column as text",
            )?;
            self.remark(Remark::NumberAsText, line);
            return self.take_text(&text, line);
        }
        let text = record.to_text(field);
        if !self.is_numeric {
            return self.take_written(&text, line, conventions);
        }
        let units = self.typed_number(&text, matches!(cell, Cell::Numeral(_)), line)?;
        self.push_units(units)
    }

    fn take_duration(&mut self, nanos: f64, line: u64, conventions: &mut Conventions) -> Result<(), String> {
        let Some(unit) = self.recipe.durations else {
            let choices = "durations = \"seconds\" reads it as a count of those, or of days, hours or minutes";
            return Err(format!("the value is a duration, and no column has a unit; {}", self.recipe.advice(choices)));
        };
        let cells = vec![Cell::Float(nanos / unit.nanos(), Precision::Double)];
        self.take_typed(&Record { line, cells, ..Record::default() }, 0, conventions)
    }
}
