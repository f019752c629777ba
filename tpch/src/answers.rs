//! Validates a result against the published answers for scale 1, as clause 2.1.3.5 of the specification does.

use tpchgen::q_and_a::answers_sf1;

/// Checks that `rows`, without a header, answer query `number` at scale 1. The error names the first difference.
pub fn check_answer(number: usize, rows: &[Vec<String>]) -> Result<(), String> {
    let answer = i32::try_from(number).ok().and_then(answers_sf1::answer);
    let answer = answer.ok_or_else(|| format!("TPC-H has queries 1 to 22, and no query {number}"))?;
    let mut lines = answer.trim().lines().map(|line| line.split('|').map(str::trim).collect::<Vec<_>>());
    let header = lines.next().unwrap_or_default();
    let expected: Vec<_> = lines.collect();
    if rows.len() != expected.len() {
        return Err(format!("{} rows, but the answer has {}", rows.len(), expected.len()));
    }
    for (position, (row, expected)) in (1..).zip(rows.iter().zip(&expected)) {
        if row.len() != header.len() {
            return Err(format!("row {position} has {} columns, but the answer has {}", row.len(), header.len()));
        }
        for ((value, expected), column) in row.iter().zip(expected).zip(&header) {
            // The published text is padded, which hides spaces at a value's ends.
            if !Tolerance::of(number, column).allows(value.trim(), expected) {
                return Err(format!("row {position} has `{value}` for {column}, but the answer has `{expected}`"));
            }
        }
    }
    Ok(())
}

/// How far a value may be from the published one.
#[derive(Clone, Copy)]
enum Tolerance {
    /// Stored values, counts and sums of quantities must be equal.
    Exact,
    /// Sums of money must be within 100.
    Sum,
    /// Averages must be within 1% after rounding to hundredths.
    Average,
    /// A sum that is divided must meet both of the above.
    Ratio,
    /// `tpchgen` publishes one key without its last two digits.
    Hundreds,
}

impl Tolerance {
    fn of(number: usize, column: &str) -> Tolerance {
        match (number, column) {
            (11, "ps_partkey") => Tolerance::Hundreds,
            (_, "sum_base_price" | "sum_disc_price" | "sum_charge" | "sum_profit") => Tolerance::Sum,
            (_, "revenue" | "total_revenue" | "value" | "totacctbal") => Tolerance::Sum,
            (_, "avg_qty" | "avg_price" | "avg_disc") => Tolerance::Average,
            (_, "mkt_share" | "promo_revenue" | "avg_yearly") => Tolerance::Ratio,
            _ => Tolerance::Exact,
        }
    }

    fn allows(self, value: &str, expected: &str) -> bool {
        if let Tolerance::Hundreds = self {
            return value.parse::<u64>().is_ok_and(|key| key / 100 == expected.parse().unwrap_or(0));
        }
        // The published numbers have at most 14 digits, so different ones stay different as floats.
        match (value.parse(), expected.parse()) {
            (Ok(value), Ok(expected)) => self.allows_number(value, expected),
            _ => value == expected,
        }
    }

    fn allows_number(self, value: f64, expected: f64) -> bool {
        let within_100 = (value - expected).abs() <= 100.0;
        let within_1_percent = ((value * 100.0).round() / 100.0 - expected).abs() <= expected.abs() / 100.0;
        match self {
            Tolerance::Exact | Tolerance::Hundreds => value == expected,
            Tolerance::Sum => within_100,
            Tolerance::Average => within_1_percent,
            Tolerance::Ratio => within_100 && within_1_percent,
        }
    }
}
