//! The options with which a user states what a file does not show. Each value parses from the text of its flag.

use std::num::NonZero;
use std::path::PathBuf;
use std::str::FromStr;

/// Options for reading files that do not show how they were written. Start from the default, and change its fields.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReadOptions {
    /// The character encoding of a text file.
    pub encoding: Option<TextEncoding>,
    /// The character between the fields of a text file.
    pub separator: Option<Separator>,
    /// The decimal mark in numbers that are written as text.
    pub decimal_mark: Option<DecimalMark>,
    /// The order of day and month in dates that are written as text.
    pub date_order: Option<DateOrder>,
    /// The name of the sheet in a workbook.
    pub sheet: Option<String>,
    /// A recipe that is used in place of the one beside a file. What a recipe states wins over the other options.
    pub recipe: Option<PathBuf>,
    /// Has an owner read in batches of so many rows, rounded up to a multiple of 64, and spill them all. This is for
    /// tests.
    #[doc(hidden)]
    pub batch_rows: Option<NonZero<usize>>,
}

/// A character encoding. It parses from a name such as `windows-1252`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TextEncoding(pub(crate) &'static encoding_rs::Encoding);

/// One ASCII character, which is neither a letter, a digit, a quote nor a line end. It parses from itself, or
/// from a name such as `tab`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Separator(pub(crate) u8);

/// What stands before a number's fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DecimalMark {
    /// One and a half is written 1.5.
    Point,
    /// One and a half is written 1,5.
    Comma,
}

/// The order in a date such as 03/04/2024. One that starts with its year needs none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DateOrder {
    /// 03/04 is the third of April.
    DayFirst,
    /// 03/04 is the fourth of March.
    MonthFirst,
}

impl FromStr for TextEncoding {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let name = name.to_lowercase().replace('_', "-");
        let name = match name.as_str() {
            "utf-8-sig" => "utf-8",
            "macroman" | "mac-roman" => "macintosh",
            other => other,
        };
        let labels = [name.to_owned(), name.replace('-', ""), name.replace("utf16", "utf-16")];
        let known = labels.iter().find_map(|label| encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()));
        known.map(Self).ok_or_else(|| "expected an encoding such as utf-8, utf-16le, windows-1252 or shift_jis".into())
    }
}

const SEPARATOR_NAMES: [(&str, u8); 6] =
    [("comma", b','), ("semicolon", b';'), ("tab", b'\t'), ("\\t", b'\t'), ("bar", b'|'), ("space", b' ')];

impl FromStr for Separator {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some((_, byte)) = SEPARATOR_NAMES.iter().find(|(name, _)| text.eq_ignore_ascii_case(name)) {
            return Ok(Self(*byte));
        }
        match text.as_bytes() {
            [byte] if !byte.is_ascii_alphanumeric() && !b"\"\r\n".contains(byte) => Ok(Self(*byte)),
            _ => Err("expected comma, semicolon, tab, bar, space or one punctuation character".into()),
        }
    }
}

impl Separator {
    pub(crate) fn name(self) -> String {
        match SEPARATOR_NAMES.iter().find(|(_, byte)| *byte == self.0) {
            Some((name, _)) => (*name).to_owned(),
            None => format!("{:?}", char::from(self.0)),
        }
    }
}

impl FromStr for DecimalMark {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.to_lowercase().as_str() {
            "." | "point" | "dot" | "period" => Ok(Self::Point),
            "," | "comma" => Ok(Self::Comma),
            _ => Err("expected point or comma".into()),
        }
    }
}

impl FromStr for DateOrder {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.to_lowercase().as_str() {
            "dmy" | "day-first" => Ok(Self::DayFirst),
            "mdy" | "month-first" => Ok(Self::MonthFirst),
            _ => Err("expected dmy or mdy".into()),
        }
    }
}
