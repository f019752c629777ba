//! Times as people read them.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use orq_catalog::Value;

pub const DAY: Duration = Duration::from_secs(86_400);

fn unix_seconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs())
}

/// Returns the seconds since 1970.
pub fn now() -> u64 {
    unix_seconds(SystemTime::now())
}

/// Writes the day in UTC, such as 2031-05-17.
pub(crate) fn date(time: SystemTime) -> String {
    Value::Date((unix_seconds(time) / DAY.as_secs()) as i32).to_string()
}

/// Writes seconds since 1970 as a time, such as 2031-05-17 23:59:59 UTC.
pub fn moment(seconds: u64) -> String {
    const END_OF_9999: u64 = 253_402_300_799;
    format!("{} UTC", Value::Timestamp(seconds.min(END_OF_9999) as i64 * 1_000_000))
}
