//! Reads written dates and timestamps.

use orq_catalog::{MICROS_PER_DAY, SqlType};
use orq_error::excerpt;

use super::converter::Converter;
use super::messages::complaint;
use super::remark::Remark;
use crate::conventions::Conventions;
use crate::literals::datetime::{self, DateTime, Day};

impl Converter<'_> {
    /// Returns the days of a date, or the microseconds of a timestamp in UTC.
    pub(super) fn written_datetime(
        &mut self,
        text: &str,
        line: u64,
        conventions: &mut Conventions,
    ) -> Result<i128, String> {
        let DateTime { day, time } = datetime::parse(text).map_err(|why| self.no_value(text, why))?;
        let days = match day {
            Day::Certain(days) => Some(days),
            Day::ByOrder { day_first, month_first } => {
                conventions.order.pick([day_first, month_first], self.occurrence(text, line), false)?
            }
        };
        let days = i128::from(days.ok_or_else(|| complaint(text, "is not a date"))?);
        if time.is_rounded && !self.recipe.round {
            return Err(self.too_fine(&format!("'{}'", excerpt(text))));
        }
        match time.offset {
            None => self.has_zoneless_time = true,
            Some(0) => {}
            Some(_) => {
                self.has_offset = true;
                self.remark(Remark::Offset, line);
            }
        }
        if self.has_offset && self.has_zoneless_time && self.recipe.zoneless_times.is_none() {
            let advice = self.recipe.advice("zoneless_times = \"utc\" says that the others are in UTC");
            return Err(complaint(text, &format!("is in a column where only some times have a time zone; {advice}")));
        }
        match (self.column.ty, time.micros - time.offset.unwrap_or(0)) {
            (SqlType::Date, 0) => Ok(days),
            (SqlType::Date, _) if time.micros == 0 => {
                Err(complaint(text, "has a time zone, and is a time of day in UTC; save dates without one"))
            }
            (SqlType::Date, _) => Err(complaint(text, "has a time of day, which a DATE cannot hold; use TIMESTAMP")),
            (_, micros) => Ok(days * i128::from(MICROS_PER_DAY) + i128::from(micros)),
        }
    }

    /// Returns the message for a time with digits past the microsecond. `subject` starts its sentence.
    pub(super) fn too_fine(&self, subject: &str) -> String {
        let advice = self.recipe.advice("round = true rounds such values");
        format!("{subject} is finer than a microsecond, and is not rounded; {advice}")
    }
}
