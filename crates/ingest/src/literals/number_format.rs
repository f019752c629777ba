//! The formats with which a spreadsheet adds zeros to a number, as `00000` does to a postcode.

#[derive(Debug)]
pub(crate) enum NumberFormat {
    Padded {
        /// What stands before the point, from left to right.
        whole: Vec<Slot>,
        fraction_digits: usize,
    },
    /// The format adds zeros in a way that is not followed here.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Slot {
    DigitOrZero,
    DigitOrNothing,
    Literal(char),
}

impl NumberFormat {
    /// Returns `None` if the format adds no zeros, or is one for amounts.
    pub fn parse(code: &str) -> Option<Self> {
        if code.contains("00") && ["[<", "[>", "[="].iter().any(|condition| code.contains(condition)) {
            return Some(Self::Other);
        }
        let mut whole = Vec::new();
        let mut fraction_digits = None;
        let mut characters = code.chars();
        while let Some(character) = characters.next() {
            match (character, &mut fraction_digits) {
                (';', _) => break,
                (',' | '%' | 'E' | 'e', _) => return None,
                // A colour or a locale stands in brackets.
                ('[', _) => {
                    characters.find(|c| *c == ']');
                }
                // The next character only makes room or fills the cell.
                ('_' | '*', _) => {
                    characters.next();
                }
                ('.', None) => fraction_digits = Some(0),
                ('.', Some(_)) => return Some(Self::Other),
                ('0', Some(digits)) => *digits += 1,
                ('#' | '?', Some(_)) => {}
                // A unit after the fraction makes the number an amount.
                (_, Some(_)) => return None,
                ('0', None) => whole.push(Slot::DigitOrZero),
                ('#' | '?', None) => whole.push(Slot::DigitOrNothing),
                ('"', None) => whole.extend(characters.by_ref().take_while(|c| *c != '"').map(Slot::Literal)),
                ('\\', None) => {
                    if let Some(escaped) = characters.next() {
                        whole.push(Slot::Literal(escaped));
                    }
                }
                (literal, None) => whole.push(Slot::Literal(literal)),
            }
        }
        let fraction_digits = fraction_digits.unwrap_or(0);
        let zeros = whole.iter().filter(|slot| **slot == Slot::DigitOrZero).count();
        if zeros > 1 || fraction_digits > 0 { Some(Self::Padded { whole, fraction_digits }) } else { None }
    }

    /// Formats a number that is written plainly. Where a sheet would round it, all its digits are kept.
    pub fn apply(&self, number: &str) -> Option<String> {
        let Self::Padded { whole: slots, fraction_digits } = self else { return None };
        let unsigned = number.trim_start_matches('-');
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let mut digits = whole.chars().rev();
        let first_digit = slots.iter().position(|slot| !matches!(slot, Slot::Literal(_)));
        let mut reversed = Vec::new();
        for (position, slot) in slots.iter().enumerate().rev() {
            match slot {
                Slot::DigitOrZero => reversed.push(digits.next().unwrap_or('0')),
                Slot::DigitOrNothing => {
                    if let Some(digit) = digits.next() {
                        reversed.push(digit);
                    }
                }
                Slot::Literal(literal) => reversed.push(*literal),
            }
            if Some(position) == first_digit {
                reversed.extend(digits.by_ref());
            }
        }
        reversed.extend(digits);
        let sign = if unsigned.len() < number.len() { "-" } else { "" };
        let point = if fraction.is_empty() && *fraction_digits == 0 { "" } else { "." };
        Some(format!("{sign}{}{point}{fraction:0<fraction_digits$}", String::from_iter(reversed.into_iter().rev())))
    }
}
