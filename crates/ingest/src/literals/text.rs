//! Detects text that looks like another text but is not equal to it, and identifiers that a program took for numbers.

use unicode_normalization::{UnicodeNormalization, is_nfc};

use super::number::Number;
use crate::options::DecimalMark;

/// Whether the character has no width and no script needs it. Copying from a web page or joining files leaves these.
fn is_stray(c: char) -> bool {
    matches!(c, '\u{200b}' | '\u{2060}' | '\u{feff}')
}

fn is_invisible(c: char) -> bool {
    let steers_layout =
        matches!(c, '\u{ad}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    is_stray(c) || steers_layout || (c.is_control() && !c.is_whitespace())
}

fn describe_invisible(c: char) -> String {
    format!("has the unseen character U+{:04X}", u32::from(c))
}

/// Returns what would keep any text from matching its like, as the rest of a sentence.
pub(crate) fn flaw(text: &str) -> Option<String> {
    text.chars().find(|c| is_stray(*c)).map(describe_invisible)
}

/// Returns the same as [`flaw`] for a key, where one wrong byte loses a match.
#[inline]
pub(crate) fn flaw_in_key(text: &str) -> Option<String> {
    if text.bytes().all(|byte| byte.is_ascii_graphic()) {
        return None;
    }
    if text.starts_with(' ') || text.ends_with(' ') {
        return Some("starts or ends with a space".into());
    }
    // Joiners belong inside words of some scripts, but never at their ends.
    let outer_joiner = ['\u{200c}', '\u{200d}'].into_iter().find(|c| text.starts_with(*c) || text.ends_with(*c));
    let found = text.chars().find(|c| is_invisible(*c) || (c.is_whitespace() && *c != ' ')).or(outer_joiner);
    match found {
        Some(c) => Some(describe_invisible(c)),
        None if is_nfc(text) => None,
        None => Some("has accents that are kept apart from their letters".into()),
    }
}

/// Returns the text as it looks: without invisible characters or outer spaces, with plain spaces and composed accents.
pub(crate) fn cleaned(text: &str) -> String {
    let visible = text.chars().filter(|c| !is_invisible(*c));
    let composed: String = visible.map(|c| if c.is_whitespace() { ' ' } else { c }).nfc().collect();
    composed.trim_matches([' ', '\u{200c}', '\u{200d}']).to_owned()
}

/// Whether the text is like `1.23457E+14`, which is all that a spreadsheet or a float has left of a long identifier.
#[inline]
pub(crate) fn is_shortened_number(text: &str) -> bool {
    match text.as_bytes() {
        [b'1'..=b'9', mark @ (b'.' | b','), .., b'e' | b'E', b'+', b'1'..=b'9', b'0'..=b'9'] => {
            Number::parse(text, if *mark == b'.' { DecimalMark::Point } else { DecimalMark::Comma }).is_some()
        }
        _ => false,
    }
}

/// Returns the digits of an identifier such as `10234.0`, which was written from a float. Shorter ones are often codes.
#[inline]
pub(crate) fn digits_before_point_zero(text: &str) -> Option<&str> {
    text.strip_suffix(".0").filter(|digits| digits.len() >= 4 && digits.bytes().all(|byte| byte.is_ascii_digit()))
}
