//! Parses values as people and programs write them. These parsers know no column and keep no state.

pub(crate) mod datetime;
pub(crate) mod number;
pub(crate) mod number_format;
pub(crate) mod text;

/// Programs write a missing value in these ways. In text, other cases of them are names, such as Nan, Na and Null.
const MISSING: [&str; 14] =
    ["NULL", "null", "(null)", "\\N", "NA", "N/A", "n/a", "N/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "NaT"];

/// A spreadsheet shows these for a formula that failed, or in place of `#N/A` in other languages.
const SHEET_ERRORS: [&str; 13] = [
    "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!", "#NV", "#N/D", "#N/B",
    "#WERT!",
];

/// Whether the text stands for NULL in a column that is not one of text.
#[inline]
pub(crate) fn is_null(text: &str) -> bool {
    let is_number = text.starts_with(|c: char| c.is_ascii_digit());
    text.is_empty() || (!is_number && MISSING.iter().any(|word| text.eq_ignore_ascii_case(word)))
}

/// Whether a text may well stand for no value, so that its owner must say whether it does.
#[inline]
pub(crate) fn may_mean_null(text: &str) -> bool {
    matches!(text.as_bytes(), [b'N' | b'n' | b'#' | b'<' | b'(' | b'\\', ..])
        && text.len() <= 8
        && (MISSING.contains(&text) || SHEET_ERRORS.contains(&text))
}

/// Parses a truth value, including the words that spreadsheets write in some other languages.
pub(crate) fn boolean(text: &str) -> Option<bool> {
    const TRUE: [&str; 13] =
        ["true", "t", "yes", "y", "1", "on", "1.0", "wahr", "ja", "vrai", "oui", "verdadero", "vero"];
    const FALSE: [&str; 12] = ["false", "f", "no", "n", "0", "off", "0.0", "falsch", "nein", "faux", "non", "falso"];
    let among = |words: &[&str]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    if among(&TRUE) {
        Some(true)
    } else if among(&FALSE) {
        Some(false)
    } else {
        None
    }
}
