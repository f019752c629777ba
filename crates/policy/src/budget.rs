//! The amounts of differential privacy. They are whole numbers, so that every member adds them up alike.

use std::fmt;

use serde::{Deserialize, Serialize};

/// An epsilon, in millionths.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Epsilon(pub u64);

/// A delta, in units of 10^-18.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Delta(pub u64);

/// What a budget allows, what has been spent of it, or what one query takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PrivacyLoss {
    pub epsilon: Epsilon,
    pub delta: Delta,
}

impl Epsilon {
    pub const ONE: Epsilon = Epsilon(1_000_000);

    /// Says which numbers [`Epsilon::new`] takes, for a message.
    pub const ALLOWED: &str = "a number from 0.000001 to 1000000000, with at most six digits after the point";

    const MAX: f64 = 1e9;

    pub fn new(value: f64) -> Option<Epsilon> {
        let epsilon = Epsilon((value * Epsilon::ONE.0 as f64).round() as u64);
        (value > 0.0 && value <= Epsilon::MAX && epsilon.to_f64() == value).then_some(epsilon)
    }

    pub fn to_f64(self) -> f64 {
        self.0 as f64 / Epsilon::ONE.0 as f64
    }
}

impl Delta {
    pub const ONE: Delta = Delta(1_000_000_000_000_000_000);

    /// A rule that names no delta has this one, 10^-6.
    pub const DEFAULT: Delta = Delta(1_000_000_000_000);

    /// Says which numbers [`Delta::new`] takes, for a message.
    pub const ALLOWED: &str = "0, or a number from 1e-18 to below 1";

    pub fn new(value: f64) -> Option<Delta> {
        let is_allowed = value == 0.0 || (1e-18..1.0).contains(&value);
        is_allowed.then(|| Delta((value * Delta::ONE.0 as f64).round() as u64))
    }

    pub fn to_f64(self) -> f64 {
        self.0 as f64 / Delta::ONE.0 as f64
    }
}

impl PrivacyLoss {
    /// Takes the lesser epsilon and the lesser delta.
    pub(crate) fn least(self, other: PrivacyLoss) -> PrivacyLoss {
        PrivacyLoss { epsilon: self.epsilon.min(other.epsilon), delta: self.delta.min(other.delta) }
    }

    pub fn plus(self, other: PrivacyLoss) -> PrivacyLoss {
        let epsilon = Epsilon(self.epsilon.0.saturating_add(other.epsilon.0));
        let delta = Delta(self.delta.0.saturating_add(other.delta.0));
        PrivacyLoss { epsilon, delta }
    }

    /// Gives what is left of this budget. A new policy may have set it below what is spent.
    pub fn minus(self, spent: PrivacyLoss) -> PrivacyLoss {
        let epsilon = Epsilon(self.epsilon.0.saturating_sub(spent.epsilon.0));
        let delta = Delta(self.delta.0.saturating_sub(spent.delta.0));
        PrivacyLoss { epsilon, delta }
    }

    /// Gives the greater epsilon and the greater delta. Of two accounts of one ledger, the higher is the safe one.
    pub fn highest(self, other: PrivacyLoss) -> PrivacyLoss {
        PrivacyLoss { epsilon: self.epsilon.max(other.epsilon), delta: self.delta.max(other.delta) }
    }

    pub fn is_zero(&self) -> bool {
        *self == PrivacyLoss::default()
    }

    pub fn covers(self, other: PrivacyLoss) -> bool {
        other.epsilon <= self.epsilon && other.delta <= self.delta
    }

    /// Gives the same share of this delta as `epsilon` is of this epsilon, rounded down.
    pub fn delta_for(self, epsilon: Epsilon) -> Delta {
        let share = u128::from(self.delta.0) * u128::from(epsilon.0) / u128::from(self.epsilon.max(epsilon).0.max(1));
        Delta(share as u64)
    }
}

impl fmt::Display for PrivacyLoss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "epsilon {}", self.epsilon)?;
        if self.delta != Delta(0) {
            write!(f, " and delta {}", self.delta)?;
        }
        Ok(())
    }
}

impl fmt::Display for Epsilon {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_f64().fmt(f)
    }
}

impl fmt::Display for Delta {
    /// Shows three digits, since a share of a delta is seldom round.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 == 0 {
            return f.write_str("0");
        }
        let rounded = format!("{:.2e}", self.to_f64());
        f.write_str(&rounded.replace(".00e", "e").replace("0e", "e"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_epsilon_is_kept_exactly_or_refused() {
        for (value, millionths) in
            [(0.000001, 1), (0.1, 100_000), (0.3, 300_000), (2.675, 2_675_000), (1e9, 10u64.pow(15))]
        {
            assert_eq!(Epsilon::new(value), Some(Epsilon(millionths)));
        }
        for value in [0.0, -1.0, 1e-7, 0.1234567, 1e10, f64::NAN, f64::INFINITY] {
            assert_eq!(Epsilon::new(value), None, "{value}");
        }
    }

    #[test]
    fn shares_of_delta_use_it_up_with_the_epsilon() {
        let budget = PrivacyLoss { epsilon: Epsilon(3_000_000), delta: Delta::DEFAULT };
        let mut spent = PrivacyLoss::default();
        let mut shares = Vec::new();
        for _ in 0..3 {
            let delta = budget.minus(spent).delta_for(Epsilon::ONE);
            shares.push(delta.to_string());
            spent = spent.plus(PrivacyLoss { epsilon: Epsilon::ONE, delta });
        }
        assert_eq!(shares, ["3.33e-7"; 3]);
        assert_eq!(spent, budget);
        assert_eq!(
            [Delta::DEFAULT, Delta(25 * 10u64.pow(10)), Delta(0)].map(|delta| delta.to_string()),
            ["1e-6", "2.5e-7", "0"]
        );
    }
}
