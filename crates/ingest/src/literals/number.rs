//! Parses numbers with signs, thousands separators, either decimal mark, exponents and currency signs.

use crate::options::DecimalMark;

/// The number `digits * 10^exponent`, where `digits` does not end in a zero.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Number {
    negative: bool,
    digits: u128,
    exponent: i32,
    /// Whether digits past the 38th were dropped, and not all were zeros.
    truncated: bool,
    /// The number of fractional digits as written, with trailing zeros.
    pub written_scale: u32,
    pub currency: Option<char>,
    /// Whether it has the form that a spreadsheet or a float gives a long number after dropping its last digits.
    pub shortened: bool,
}

/// Why a number has no count of units at some scale.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum UnitsError {
    TooPrecise,
    TooLarge,
}

/// The number `units * 10^-scale`, written in the usual way: like `-123.45`, with up to 18 digits.
pub(crate) struct ShortNumber {
    pub units: i64,
    pub scale: u32,
}

impl ShortNumber {
    #[inline]
    pub fn parse(text: &[u8]) -> Option<Self> {
        let unsigned = text.strip_prefix(b"-").unwrap_or(text);
        if unsigned.len() > 18 {
            return None;
        }
        let mut units = 0i64;
        let mut fraction_start = None;
        for (at, byte) in unsigned.iter().enumerate() {
            match byte {
                b'0'..=b'9' => units = units * 10 + i64::from(byte - b'0'),
                b'.' if fraction_start.is_none() => fraction_start = Some(at + 1),
                _ => return None,
            }
        }
        if !unsigned.last().is_some_and(u8::is_ascii_digit) {
            return None;
        }
        let scale = unsigned.len() - fraction_start.unwrap_or(unsigned.len());
        let is_negative = unsigned.len() < text.len();
        Some(Self { units: if is_negative { -units } else { units }, scale: scale as u32 })
    }
}

impl Number {
    /// Returns `None` unless all of `text` is a number under this mark. The other mark may separate thousands.
    pub fn parse(text: &str, mark: DecimalMark) -> Option<Self> {
        let Unsigned { negative, currency, body } = strip_signs(text)?;
        let (mantissa, exponent) = body.split_once(['e', 'E']).unwrap_or((body, "0"));
        let exponent = i32::from(exponent.parse::<i16>().ok()?);
        let point = if mark == DecimalMark::Point { '.' } else { ',' };
        let (whole, fraction) = mantissa.split_once(point).unwrap_or((mantissa, ""));
        let well_formed = all_digits(fraction) && (all_digits(whole) || is_grouped(whole));
        if !well_formed || whole.len() + fraction.len() == 0 || mantissa.len() > 2000 {
            return None;
        }
        let exponent = exponent - fraction.len() as i32;
        let written_scale = exponent.min(0).unsigned_abs();
        let mut number = Self { negative, currency, exponent, written_scale, ..Self::default() };
        number.take_digits(mantissa.bytes().filter(u8::is_ascii_digit));
        let is_scientific = mantissa.len() < body.len();
        let lacks_digits = exponent > 0 && number.whole_digits() > 11 && body.contains('+');
        let is_past_floats = is_scientific && whole.len() == 1 && number.whole_digits() > 16;
        number.shortened = number.digits > 9 && (lacks_digits || is_past_floats);
        Some(number)
    }

    fn take_digits(&mut self, digits: impl Iterator<Item = u8>) {
        let mut held = 0;
        let mut zeros = 0;
        for digit in digits.map(|digit| digit - b'0').skip_while(|digit| *digit == 0) {
            if digit == 0 || held + zeros >= 38 {
                self.truncated |= digit != 0;
                zeros += 1;
            } else {
                self.digits = self.digits * 10u128.pow(zeros + 1) + u128::from(digit);
                held += zeros + 1;
                zeros = 0;
            }
        }
        self.exponent += zeros as i32;
    }

    pub fn is_negative(&self) -> bool {
        self.negative && self.digits != 0
    }

    pub fn whole_digits(&self) -> u32 {
        self.digits.checked_ilog10().map_or(0, |log| (log as i32 + 1 + self.exponent).max(0) as u32)
    }

    /// Whether only a float's error separates this number from a number of this scale, as with 3.3000000000000003.
    pub fn is_noisy_at(&self, scale: u32) -> bool {
        let excess = -(self.exponent + scale as i32);
        let Some(unit) = u32::try_from(excess).ok().and_then(|excess| 10u128.checked_pow(excess)) else {
            return false;
        };
        let error = (self.digits % unit).min(unit - self.digits % unit);
        // A float prints all its digits, and its error is in the last of them. After a subtraction the error is far
        // larger than that, but still a small part of the column's unit.
        let is_in_last_digits = error <= self.digits / 10u128.pow(15) && error <= unit / 100;
        let has_all_digits = self.digits >= 10u128.pow(12);
        has_all_digits && self.whole_digits() + scale <= 15 && (is_in_last_digits || error <= unit / 100_000)
    }

    /// Returns the number as a count of `10^-scale`. Rounding takes halves away from zero.
    pub fn units(&self, scale: u32, may_round: bool) -> Result<i128, UnitsError> {
        let shift = self.exponent + scale as i32;
        let power = 10u128.checked_pow(shift.unsigned_abs());
        let magnitude = match power {
            _ if self.digits == 0 => 0,
            _ if self.whole_digits() + scale > 38 => return Err(UnitsError::TooLarge),
            _ if !may_round && (shift < 0 || self.truncated) => return Err(UnitsError::TooPrecise),
            Some(power) if shift >= 0 => self.digits * power,
            Some(power) => (self.digits + power / 2) / power,
            None => 0,
        } as i128;
        Ok(if self.negative { -magnitude } else { magnitude })
    }
}

/// A number's text, and the signs that were taken off it.
struct Unsigned<'a> {
    negative: bool,
    currency: Option<char>,
    body: &'a str,
}

/// Takes off one sign, which may be brackets or follow the digits, and one currency sign.
fn strip_signs(text: &str) -> Option<Unsigned<'_>> {
    const CURRENCIES: [char; 6] = ['$', '€', '£', '¥', '₹', '₩'];
    const MINUS: [char; 2] = ['-', '\u{2212}'];
    let mut body = text;
    let mut negative = None;
    let mut currency = None;
    loop {
        let first = body.chars().next()?;
        let last = body.chars().next_back()?;
        let bracketed = || body.strip_prefix('(')?.strip_suffix(')');
        if let Some(rest) = body.strip_prefix(CURRENCIES) {
            set_once(&mut currency, first)?;
            body = rest;
        } else if let Some(rest) = body.strip_suffix(CURRENCIES) {
            set_once(&mut currency, last)?;
            body = rest;
        } else if let Some(rest) = body.strip_prefix('+') {
            set_once(&mut negative, false)?;
            body = rest;
        } else if let Some(rest) = body.strip_prefix(MINUS).or(body.strip_suffix(MINUS)).or_else(bracketed) {
            set_once(&mut negative, true)?;
            body = rest;
        } else {
            return Some(Unsigned { negative: negative == Some(true), currency, body });
        }
        body = body.trim();
    }
}

/// Fills the slot, or returns `None` if it is already filled.
fn set_once<T>(slot: &mut Option<T>, value: T) -> Option<()> {
    if slot.is_some() {
        return None;
    }
    *slot = Some(value);
    Some(())
}

fn all_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether the digits are in groups of three under one separator, or grouped in the Indian way, as in 12,34,567.
fn is_grouped(whole: &str) -> bool {
    const SEPARATORS: [char; 8] = [',', '.', ' ', '\'', '\u{2019}', '\u{a0}', '\u{2009}', '\u{202f}'];
    let Some(separator) = whole.chars().find(|c| SEPARATORS.contains(c)) else { return false };
    let mut groups = whole.split(separator);
    let Some(first) = groups.next() else { return false };
    let Some(last) = groups.next_back() else { return false };
    let fits = |size: usize| (1..=size).contains(&first.len()) && groups.clone().all(|group| group.len() == size);
    whole.split(separator).all(all_digits)
        && !first.starts_with('0')
        && last.len() == 3
        && (fits(3) || (separator == ',' && fits(2)))
}
