//! The public row count that stands for an owner's true one.

/// Every smaller table looks like one of this many rows.
const LEAST_ROWS: usize = 256;

/// A padded count keeps this many leading bits, so padding adds less than a sixteenth.
const KEPT_BITS: u32 = 5;

/// Returns the count that an owner with so many rows shows by default. Many true counts share each one.
pub fn padded_rows(rows: usize) -> usize {
    let rows = rows.max(LEAST_ROWS);
    let step = 1 << (rows.ilog2() + 1 - KEPT_BITS);
    rows.checked_next_multiple_of(step).unwrap_or(rows)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn padding_reaches_256_rows_and_then_adds_at_most_seven_percent() {
        assert_eq!([0, 1, 256, 257, 272, 1_000_000].map(padded_rows), [256, 256, 256, 272, 272, 1_015_808]);
        for rows in 256..100_000 {
            let padded = padded_rows(rows);
            assert!(rows <= padded && padded * 100 <= rows * 107 && padded_rows(padded) == padded, "{rows}");
        }
    }
}
