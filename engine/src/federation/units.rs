//! Times and sizes as people read them.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use orq_catalog::Value;

pub const DAY: Duration = Duration::from_secs(86_400);

pub fn unix_seconds(time: SystemTime) -> u64 {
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

/// Parses a number of bytes, such as `500MB` or `1.5GiB`.
pub fn size(text: &str) -> std::result::Result<u64, String> {
    let size = text.trim().parse::<bytesize::ByteSize>();
    size.map(|size| size.as_u64()).map_err(|_| "expected a size such as 500MB, 16GB or 1.5GiB".into())
}

#[cfg(test)]
mod tests {
    #[test]
    fn sizes_are_read_with_their_units() {
        for (text, bytes) in [("0", 0), ("12b", 12), ("500 MB", 500_000_000), ("16g", 16_000_000_000), ("1.5KiB", 1536)]
        {
            assert_eq!(super::size(text), Ok(bytes));
        }
        assert!(["", "GB", "-1GB", "5 bytes", "1,5GB", "nan"].iter().all(|text| super::size(text).is_err()));
    }
}
