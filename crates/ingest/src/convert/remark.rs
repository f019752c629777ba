//! The notes that tell an owner how a column was read.

/// How a column was read, where its owner may like to know. None of these is a guess.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Remark {
    Spaces,
    NullWord,
    Decomposed,
    QuotedNull,
    NumberAsText,
    Thousands,
    Currency,
    Noise,
    Offset,
}

impl Remark {
    pub fn text(self) -> &'static str {
        match self {
            Self::Spaces => "spaces around text are kept, and count in comparisons",
            Self::NullWord => "a word such as NULL or N/A is text here, since the recipe's null does not list it",
            Self::Decomposed => "accents are kept apart from their letters (not NFC), so equal-looking text may differ",
            Self::QuotedNull => "\"\" is NULL here, but an empty string in a text column",
            Self::NumberAsText => "numbers and dates are read as text",
            Self::Thousands => "commas in numbers are read as thousands separators",
            Self::Currency => "currency signs are ignored",
            Self::Noise => "a float's error in the last digits is rounded away",
            Self::Offset => "times with an offset are turned to UTC",
        }
    }
}
