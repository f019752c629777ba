//! Exact decimal numbers of any size.

use std::fmt;
use std::str::FromStr;

use num_bigint::{BigInt, Sign};

/// A written number may have this many digits, and an exponent of this size.
const MAX_DIGITS: usize = 1000;

/// An exact number of any size: `units / 10^scale`. It parses from text and displays with all its digits.
///
/// Equality compares the scales too, so 1.0 and 1.00 differ.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Decimal {
    #[doc(hidden)]
    pub units: BigInt,
    /// The number of digits after the point.
    pub scale: u32,
}

/// Why there is no [`Decimal`] for some text or a float.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ParseDecimalError {
    /// The text is no number, or the float is not finite.
    #[error("not a number")]
    Malformed,
    /// It has too many digits.
    #[error("a number's digits and its exponent have a limit of {MAX_DIGITS}")]
    TooLong,
}

impl Decimal {
    /// Makes the number `units / 10^scale`, from units of any integer type.
    pub fn new(units: impl Into<BigInt>, scale: u32) -> Self {
        Self { units: units.into(), scale }
    }

    /// Returns the digits as a whole number, without the point, if that fits.
    pub fn to_units(&self) -> Option<i128> {
        i128::try_from(&self.units).ok()
    }

    /// Returns the nearest float.
    pub fn to_f64(&self) -> f64 {
        self.to_string().parse().unwrap_or(f64::NAN)
    }

    /// Returns the same number at another scale, unless that would drop a digit.
    pub fn rescale(&self, scale: u32) -> Option<Decimal> {
        let (floor, ceiling) = self.floor_and_ceiling(scale);
        (floor == ceiling).then_some(Self { units: floor, scale })
    }

    /// Returns the nearest number at `scale`, with halves going away from zero.
    pub fn round(&self, scale: u32) -> Decimal {
        if scale >= self.scale {
            return Self::new(&self.units * power_of_ten(scale - self.scale), scale);
        }
        let divisor = power_of_ten(self.scale - scale);
        let half: BigInt = &divisor / 2;
        let biased = if self.units.sign() == Sign::Minus { &self.units - half } else { &self.units + half };
        Self::new(biased / divisor, scale)
    }

    /// Returns the same number without trailing zeros in its fraction.
    pub fn trimmed(mut self) -> Decimal {
        while self.scale > 0 && &self.units % 10u8 == BigInt::ZERO {
            self.units /= 10u8;
            self.scale -= 1;
        }
        self
    }

    /// Rounds down and up to units at `scale`. The two are equal if the number is exact there.
    pub(crate) fn floor_and_ceiling(&self, scale: u32) -> (BigInt, BigInt) {
        if scale >= self.scale {
            let units = self.round(scale).units;
            return (units.clone(), units);
        }
        let divisor = power_of_ten(self.scale - scale);
        let quotient = &self.units / &divisor;
        match (&self.units % divisor).sign() {
            Sign::Minus => (&quotient - 1, quotient),
            Sign::NoSign => (quotient.clone(), quotient),
            Sign::Plus => (quotient.clone(), quotient + 1),
        }
    }
}

fn power_of_ten(exponent: u32) -> BigInt {
    BigInt::from(10).pow(exponent)
}

impl FromStr for Decimal {
    type Err = ParseDecimalError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        use ParseDecimalError::{Malformed, TooLong};
        let text = text.trim();
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let unsigned = mantissa.strip_prefix(['+', '-']).unwrap_or(mantissa);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let digits = [whole, fraction].concat();
        let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        if !is_digits(&digits) || !is_digits(exponent.strip_prefix(['+', '-']).unwrap_or(exponent)) {
            return Err(Malformed);
        }
        let exponent: i32 = exponent.parse().map_err(|_| TooLong)?;
        if digits.len() > MAX_DIGITS || exponent.unsigned_abs() as usize > MAX_DIGITS {
            return Err(TooLong);
        }
        let magnitude: BigInt = digits.parse().map_err(|_| Malformed)?;
        let units = if mantissa.starts_with('-') { -magnitude } else { magnitude };
        let scale = fraction.len() as i32 - exponent;
        Ok(match u32::try_from(scale) {
            Ok(scale) => Self { units, scale },
            Err(_) => Self { units: units * power_of_ten(scale.unsigned_abs()), scale: 0 },
        })
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scale = self.scale as usize;
        let digits = self.units.magnitude().to_string();
        let digits = "0".repeat((scale + 1).saturating_sub(digits.len())) + &digits;
        let (whole, fraction) = digits.split_at(digits.len() - scale);
        let sign = if self.units.sign() == Sign::Minus { "-" } else { "" };
        let point = if scale > 0 { "." } else { "" };
        write!(out, "{sign}{whole}{point}{fraction}")
    }
}
