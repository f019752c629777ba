//! The formats with which a spreadsheet adds zeros to a number, as `00000` does to a postcode.

#[derive(Debug)]
pub(crate) enum NumberFormat {
    Padded {
        /// What stands before the point, from left to right.
        whole: Vec<Slot>,
        fraction_digits: usize,
    },
    /// It adds zeros in a way that is not followed here.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Slot {
    DigitOrZero,
    DigitOrNothing,
    Literal(char),
}

impl NumberFormat {
    /// `None` if the format adds no zeros, or is one for amounts.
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
                ('[', _) => _ = characters.by_ref().find(|c| *c == ']'),
                ('_' | '*', _) => _ = characters.next(),
                ('.', None) => fraction_digits = Some(0),
                ('.', Some(_)) => return Some(Self::Other),
                ('0', Some(digits)) => *digits += 1,
                ('#' | '?', Some(_)) => {}
                // A unit after the fraction makes the number an amount.
                (_, Some(_)) => return None,
                ('0', None) => whole.push(Slot::DigitOrZero),
                ('#' | '?', None) => whole.push(Slot::DigitOrNothing),
                ('"', None) => whole.extend(characters.by_ref().take_while(|c| *c != '"').map(Slot::Literal)),
                ('\\', None) => whole.extend(characters.next().map(Slot::Literal)),
                (literal, None) => whole.push(Slot::Literal(literal)),
            }
        }
        let fraction_digits = fraction_digits.unwrap_or(0);
        let zeros = whole.iter().filter(|slot| **slot == Slot::DigitOrZero).count();
        (zeros > 1 || fraction_digits > 0).then_some(Self::Padded { whole, fraction_digits })
    }

    /// Shows a number that is written plainly. Where a sheet would round it, all its digits are kept.
    pub fn show(&self, number: &str) -> Option<String> {
        let Self::Padded { whole: slots, fraction_digits } = self else { return None };
        let unsigned = number.trim_start_matches('-');
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let mut digits = whole.chars().rev();
        let first_digit = slots.iter().position(|slot| !matches!(slot, Slot::Literal(_)));
        let mut reversed = Vec::new();
        for (place, slot) in slots.iter().enumerate().rev() {
            match slot {
                Slot::DigitOrZero => reversed.push(digits.next().unwrap_or('0')),
                Slot::DigitOrNothing => reversed.extend(digits.next()),
                Slot::Literal(literal) => reversed.push(*literal),
            }
            if Some(place) == first_digit {
                reversed.extend(digits.by_ref());
            }
        }
        reversed.extend(digits);
        let sign = if unsigned.len() < number.len() { "-" } else { "" };
        let point = if fraction.is_empty() && *fraction_digits == 0 { "" } else { "." };
        Some(format!("{sign}{}{point}{fraction:0<fraction_digits$}", String::from_iter(reversed.into_iter().rev())))
    }
}
