//! What the reports on a federation share: their formats, times, and the quoting of other members' text.

use clap::ValueEnum;
use orq_catalog::Value;
use orq_error::escape_controls;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum ReportFormat {
    Table,
    Json,
}

/// Spells a time that is given in seconds since 1970, in UTC.
pub fn time(seconds: u64) -> String {
    const YEAR_9999: u64 = 253_370_764_800;
    Value::Timestamp(seconds.min(YEAR_9999) as i64 * 1_000_000).to_string()
}

/// Indents another member's text, and escapes what would steer a terminal, since that member is not trusted.
pub fn escaped_lines(text: &str, indent: &str) -> String {
    text.lines().map(|line| format!("{indent}{}\n", escape_controls(&line.replace('\t', "    ")))).collect()
}
