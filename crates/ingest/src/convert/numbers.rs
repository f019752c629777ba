//! Reads numbers. Only a float's own error is ever rounded away, unless the column or the recipe asks for more.

use orq_catalog::{Misfit, SqlType};
use orq_error::excerpt;

use super::converter::{AmbiguousNumber, Converter};
use super::messages::complaint;
use super::remark::Remark;
use crate::conventions::{Alternative, Conventions};
use crate::layout::NumberStyle;
use crate::literals::is_null;
use crate::literals::number::{Number, ShortNumber, UnitsError};
use crate::options::DecimalMark;
use crate::record::{Precision, Record};

const POWERS_OF_TEN: [i64; 19] = {
    let mut powers = [1; 19];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

impl Converter<'_> {
    /// Returns the units of a short, plain number, or `None` if the slow path must read it.
    #[inline(always)]
    pub(super) fn short_number(&mut self, text: &[u8], conventions: &Conventions) -> Option<i128> {
        let ShortNumber { units, scale } = ShortNumber::parse(text)?;
        if scale == 0 {
            self.has_whole_number = true;
        } else if conventions.mark.settled() != Some(DecimalMark::Point) {
            return None;
        }
        let factor = *POWERS_OF_TEN.get(self.scale.checked_sub(scale)? as usize)?;
        Some(i128::from(units) * i128::from(factor))
    }

    /// Returns the units of a number in text, which may settle the file's decimal mark.
    pub(super) fn written_number(
        &mut self,
        text: &str,
        line: u64,
        conventions: &mut Conventions,
    ) -> Result<i128, String> {
        let has_comma = text.contains(',');
        // Three digits after the usual mark must suit the column, and those after a thousands separator must not.
        let is_usual = match self.number_style {
            NumberStyle::Commas if has_comma => self.scale < 3,
            NumberStyle::Commas | NumberStyle::Points => !has_comma && self.scale >= 3,
            NumberStyle::Unknown => false,
        };
        let readings = DecimalMark::BOTH.map(|mark| Number::parse(text, mark));
        match readings {
            [Some(first), Some(second)] if first == second => self.has_whole_number = true,
            [Some(_), Some(_)] if !has_comma && self.first_ambiguous.is_none() => {
                self.first_ambiguous = Some(AmbiguousNumber { text: text.to_owned(), line });
            }
            _ => {}
        }
        let Some(number) = conventions.mark.pick(readings, self.occurrence(text, line), is_usual)? else {
            if text.ends_with('%') {
                return Err(complaint(text, "is a percentage, which has two readings; save it as a plain number"));
            }
            return Err(self.no_value(text, "is not a number"));
        };
        if let Some(sign) = number.currency {
            self.remark(Remark::Currency, line);
            let first = *self.currency.get_or_insert(sign);
            if first != sign {
                let why = format!("is in another currency than earlier values, which are in {first}");
                return Err(complaint(text, &why));
            }
        }
        if has_comma && conventions.mark.settled() != Some(DecimalMark::Comma) {
            self.remark(Remark::Thousands, line);
        }
        self.printed_number(number, text, line)
    }

    /// Reports a column such as 950 and 2.500 as ambiguous in any kind of file, since its points may separate
    /// thousands.
    pub fn finish_file(&self, conventions: &mut Conventions) {
        if self.has_whole_number
            && let Some(AmbiguousNumber { text, line }) = &self.first_ambiguous
        {
            conventions.mark.guess(self.occurrence(text, *line), false);
        }
    }

    /// Returns the units of a typed cell's number, from its text. One that a program has `printed` may come from a
    /// float.
    pub(super) fn typed_number(&mut self, text: &str, printed: bool, line: u64) -> Result<i128, String> {
        let number = Number::parse(text, DecimalMark::Point).filter(|_| !is_null(text));
        let number = number.ok_or_else(|| self.no_value(text, "is not a number"))?;
        if printed { self.printed_number(number, text, line) } else { self.fit(number, text, false, line) }
    }

    fn printed_number(&mut self, number: Number, text: &str, line: u64) -> Result<i128, String> {
        let is_long_float = self.scale == 0 && text.ends_with(".0") && number.whole_digits() > 16;
        if (number.shortened || is_long_float) && self.column.ty != SqlType::Double {
            let why = "looks like a long number whose last digits a spreadsheet or a float dropped; save it in full";
            return Err(complaint(text, why));
        }
        self.fit(number, text, true, line)
    }

    /// Refuses a float that is too large to have kept all the digits of what it was made from.
    pub(super) fn check_digits(&self, number: f64, precision: Precision) -> Result<(), String> {
        if number.abs() < precision.exact_below() || self.column.ty == SqlType::Double {
            return Ok(());
        }
        Err(match precision {
            Precision::Sheet => {
                format!("{number} has more than the 15 digits that a spreadsheet keeps; save it as text")
            }
            _ => format!(
                "{} is stored as a float, which does not keep all digits of so long a number; export it as an \
                 integer, a decimal or text",
                excerpt(&number.to_string())
            ),
        })
    }

    pub(super) fn float_units(
        &mut self,
        number: f64,
        precision: Precision,
        record: &Record,
        field: usize,
    ) -> Result<i128, String> {
        // Most floats are the nearest to a short decimal, which needs no printing to be found.
        if precision != Precision::Single && (self.scale as usize) < POWERS_OF_TEN.len() {
            for digits in [self.scale.min(4), self.scale] {
                let unit = POWERS_OF_TEN[digits as usize] as f64;
                let units = (number * unit).round();
                if units.abs() < 1e15 && units / unit == number {
                    return Ok(i128::from(units as i64) * i128::from(POWERS_OF_TEN[(self.scale - digits) as usize]));
                }
            }
        }
        let text = record.to_text(field);
        let parsed = Number::parse(&text, DecimalMark::Point).ok_or_else(|| complaint(&text, "is not a number"))?;
        self.fit(parsed, &text, true, record.line)
    }

    /// Returns the number in the column's units. `may_be_noisy` says that it may carry a float's rounding error.
    fn fit(&mut self, number: Number, text: &str, may_be_noisy: bool, line: u64) -> Result<i128, String> {
        let ty = self.column.ty;
        let rounded = match number.units(self.scale, false) {
            Err(UnitsError::TooPrecise) => number.units(self.scale, true),
            exact => return exact.map_err(|_| self.column.outside_type(text).to_string()),
        };
        let units = rounded.map_err(|_| self.column.outside_type(text).to_string())?;
        if self.recipe.round || (ty == SqlType::Double && units != 0) {
            return Ok(units);
        }
        if units != 0 && may_be_noisy && (number.is_noisy_at(self.scale) || self.is_widened(text, units)) {
            self.remark(Remark::Noise, line);
            return Ok(units);
        }
        let fault = match ty {
            SqlType::Double => complaint(text, "is too small for DOUBLE PRECISION, which would hold it as zero"),
            _ => Misfit::TooPrecise { value: excerpt(text), ty }.to_string(),
        };
        Err(format!("{fault}; {}", self.recipe.advice("round = true rounds such values")))
    }

    /// Whether the text is the float of 32 bits for these units, printed as one of 64: 19.989999771118164 for 19.99.
    fn is_widened(&self, text: &str, units: i128) -> bool {
        let narrow = (units as f64 / 10f64.powi(self.scale as i32)) as f32;
        units.abs() < 1 << 23 && text.parse::<f64>() == Ok(narrow.into())
    }
}
