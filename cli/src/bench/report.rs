//! The columns and numbers of the benchmarks' tables.

use orq_catalog::{Decimal, SqlType, Value};
use orq_engine::Stats;
use orq_export::Heading;

/// A numeric column of a report.
pub struct Figure {
    pub name: &'static str,
    /// The digits after the point.
    pub scale: u32,
}

impl Figure {
    pub fn heading(&self) -> Heading {
        (self.name.to_owned(), SqlType::Decimal { precision: 18, scale: self.scale })
    }

    pub fn rounded(&self, number: f64) -> Value {
        Decimal::new((number * 10f64.powi(self.scale as i32)).round() as i64, self.scale).into()
    }
}

pub fn text_heading(name: &str) -> Heading {
    (name.to_owned(), SqlType::Text { max_bytes: 256 })
}

/// Returns the bytes that a party sent, on average.
pub fn mean_bytes_sent(stats: &Stats) -> f64 {
    stats.bytes_sent.iter().sum::<u64>() as f64 / stats.bytes_sent.len().max(1) as f64
}

pub fn geometric_mean(numbers: &[f64]) -> f64 {
    let logs: f64 = numbers.iter().map(|number| number.ln()).sum();
    (logs / numbers.len().max(1) as f64).exp()
}
