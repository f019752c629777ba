//! Errors as PostgreSQL's clients expect them: with an SQLSTATE, a position and a hint.

use std::fmt::Display;
use std::io;

use orq_catalog::{SqlError, excerpt};
use orq_engine::ErrorKind;
use pgwire::error::PgWireError;
use sqlparser::tokenizer::Location;

pub type Result<T = ()> = std::result::Result<T, Fault>;

pub const PROTOCOL_VIOLATION: &str = "08P01";
pub const NOT_SUPPORTED: &str = "0A000";
pub const BAD_VALUE: &str = "22023";
pub const SYNTAX: &str = "42601";
pub const PAST_LIMIT: &str = "54000";
pub const CANCELLED: &str = "57014";
pub const INTERNAL: &str = "XX000";
pub const CHEATING: &str = "XX001";

/// The engine has one kind for all bad SQL, so its words choose the code. The first match counts.
const INVALID: &[(&str, &str)] = &[
    ("syntax error", SYNTAX),
    ("there is no column", "42703"),
    ("there is no table", "42P01"),
    ("there is no operator", "42883"),
    ("cannot compare", "42883"),
    ("the function", "42883"),
    ("cannot cast", "42846"),
    ("is ambiguous", "42702"),
    ("must be in the GROUP BY", "42803"),
    ("an aggregate is not allowed", "42803"),
    ("only queries run here", "25006"),
    ("not supported", NOT_SUPPORTED),
    ("' is not a", "22P02"),
    ("more than one row", "21000"),
];

#[derive(Debug)]
pub struct Fault {
    pub code: &'static str,
    pub message: String,
    hint: Option<String>,
    /// In the statement.
    place: Option<Location>,
    /// In all that the client sent, in characters from 1.
    position: Option<usize>,
    /// The connection ends.
    pub is_fatal: bool,
}

impl Fault {
    pub fn new(code: &'static str, message: impl Display) -> Fault {
        Fault { code, message: message.to_string(), hint: None, place: None, position: None, is_fatal: false }
    }

    pub fn fatal(code: &'static str, message: impl Display) -> Fault {
        Fault { is_fatal: true, ..Fault::new(code, message) }
    }

    pub fn missing(code: &'static str, kind: &str, name: &str) -> Fault {
        Fault::new(code, format!("there is no {kind} \"{}\"", excerpt(name)))
    }

    pub fn hint(self, hint: impl Display) -> Fault {
        Fault { hint: Some(hint.to_string()), ..self }
    }

    pub fn at(self, place: Location) -> Fault {
        Fault { place: Some(place).filter(|place| place.line > 0), ..self }
    }

    /// A place in rewritten SQL says nothing of what the client wrote.
    pub fn in_place_of(self, rewritten: &str, written: &str) -> Fault {
        Fault { place: self.place.filter(|_| rewritten == written), ..self }
    }

    /// Turns the place in a statement that begins at byte `start` of `source` into a position.
    pub fn within(mut self, source: &str, start: usize) -> Fault {
        if let Some(Location { line, column }) = self.place.take() {
            let lines_above = source[start..].split_inclusive('\n').take(line as usize - 1);
            let end = start + lines_above.map(str::len).sum::<usize>();
            self.position = Some(source[..end].chars().count() + column as usize);
        }
        self
    }

    /// The fields of an error or a notice.
    pub fn fields(&self, severity: &str) -> Vec<(u8, String)> {
        let (message, detail) = self.message.split_once('\n').unzip();
        let position = self.position.map(|position| position.to_string());
        let fields = [
            (b'S', Some(severity)),
            (b'V', Some(severity)),
            (b'C', Some(self.code)),
            (b'M', message.or(Some(&self.message))),
            (b'D', detail.map(str::trim_start)),
            (b'H', self.hint.as_deref()),
            (b'P', position.as_deref()),
        ];
        fields.into_iter().filter_map(|(tag, text)| Some((tag, text?.replace('\0', "\\0")))).collect()
    }
}

fn code_of_invalid(message: &str) -> &'static str {
    INVALID.iter().find(|(words, _)| message.contains(words)).map_or("42000", |(_, code)| code)
}

impl From<SqlError> for Fault {
    fn from(error: SqlError) -> Fault {
        let code = if error.limit { PAST_LIMIT } else { code_of_invalid(&error.message) };
        Fault { hint: error.help, place: error.span.map(|span| span.start), ..Fault::new(code, error.message) }
    }
}

/// Takes apart what [`SqlError::render`] wrote: an error from a party arrives only as that text.
impl From<orq_engine::Error> for Fault {
    fn from(error: orq_engine::Error) -> Fault {
        let text = error.to_string();
        let (rest, hint) = text.split_once("\n  help: ").unzip();
        let rest = rest.unwrap_or(&text);
        let (message, place) = rest.split_once("\n  at line ").unwrap_or((rest, ""));
        let code = match error.kind() {
            ErrorKind::Invalid => code_of_invalid(message),
            ErrorKind::Refused if message.starts_with("refused by policy") => "42501",
            ErrorKind::Refused => PAST_LIMIT,
            ErrorKind::Cancelled => CANCELLED,
            ErrorKind::Cheating => CHEATING,
            _ => "58000",
        };
        let place = place.lines().next().and_then(|place| place.split_once(", column "));
        let place = place.and_then(|(line, column)| Some(Location::new(line.parse().ok()?, column.parse().ok()?)));
        let fault = Fault { hint: hint.map(String::from), is_fatal: code == CHEATING, ..Fault::new(code, message) };
        fault.at(place.unwrap_or(Location::empty()))
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Fault {
        Fault::fatal("08006", format!("the connection failed: {error}"))
    }
}

impl From<PgWireError> for Fault {
    fn from(error: PgWireError) -> Fault {
        Fault::fatal(PROTOCOL_VIOLATION, format!("bad message: {error}"))
    }
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Fault {
        let why = match error {
            rusqlite::Error::SqlInputError { msg, .. } => msg,
            other => other.to_string(),
        };
        Fault::new("42000", format!("the catalog cannot answer this: {why}"))
    }
}
