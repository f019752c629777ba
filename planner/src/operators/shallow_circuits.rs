//! Circuits on few rows get logarithmic depth at the price of more gates.
//!
//! Sound because both forms of each circuit compute the same function.

use super::prices::Prices;
use crate::rewrite::{Rule, Rules};

/// Below this many rows, a round is worth more than a gate for each row.
pub fn shallow_rows(prices: &Prices<'_>, rules: &Rules) -> usize {
    if rules.allows(Rule::ShallowCircuits) {
        (prices.rounds(1.0) / prices.gate.max(f64::MIN_POSITIVE)) as usize
    } else {
        0
    }
}
