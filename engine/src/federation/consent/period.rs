//! The calendar periods in which an approval's runs are renewed.

use std::fmt;
use std::str::FromStr;

use orq_catalog::day_of_month;
use serde::{Deserialize, Serialize};

use crate::federation::units::DAY;

/// A period begins at midnight in UTC, and a week on Monday.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Period {
    Day,
    Week,
    Month,
}

impl Period {
    /// Returns the first second of the period that has `time`. Both count from 1970.
    pub(super) fn start(self, time: u64) -> u64 {
        let day = time / DAY.as_secs();
        let days_before = match self {
            Period::Day => 0,
            // The first day of 1970 was a Thursday.
            Period::Week => (day + 3) % 7,
            Period::Month => i32::try_from(day).ok().and_then(day_of_month).map_or(day, |day| u64::from(day) - 1),
        };
        day.saturating_sub(days_before) * DAY.as_secs()
    }

    /// Returns the first second of the period after the one that has `time`.
    pub(super) fn next_start(self, time: u64) -> u64 {
        let most_days = match self {
            Period::Day => 1,
            Period::Week => 7,
            Period::Month => 31,
        };
        self.start(self.start(time).saturating_add(most_days * DAY.as_secs()))
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Period::Day => "day",
            Period::Week => "week",
            Period::Month => "month",
        })
    }
}

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Period, String> {
        let mut periods = [Period::Day, Period::Week, Period::Month].into_iter();
        let period = periods.find(|period| period.to_string().eq_ignore_ascii_case(text));
        period.ok_or_else(|| "a period is day, week or month".into())
    }
}

#[cfg(test)]
mod tests {
    use orq_catalog::parse_timestamp;

    use super::*;

    #[test]
    fn periods_follow_the_calendar() {
        let seconds = |text: &str| parse_timestamp(text).unwrap() as u64 / 1_000_000;
        for (period, time, start, next) in [
            (Period::Day, "2028-02-28 23:59:59", "2028-02-28", "2028-02-29"),
            (Period::Week, "2027-01-03 23:59:59", "2026-12-28", "2027-01-04"),
            (Period::Week, "2027-01-04", "2027-01-04", "2027-01-11"),
            (Period::Month, "2028-02-29 12:00", "2028-02-01", "2028-03-01"),
            (Period::Month, "2027-01-31 23:59:59", "2027-01-01", "2027-02-01"),
            (Period::Month, "2027-12-01", "2027-12-01", "2028-01-01"),
        ] {
            assert_eq!(period.start(seconds(time)), seconds(start), "{period} of {time}");
            assert_eq!(period.next_start(seconds(time)), seconds(next), "{period} after {time}");
        }
    }
}
