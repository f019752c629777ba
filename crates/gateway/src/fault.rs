//! Errors as PostgreSQL's clients expect them: with an SQLSTATE, a position and a hint.

use std::fmt::Display;
use std::io;

use orq_catalog::SqlError;
use orq_engine::{ErrorCode, ErrorKind};
use orq_error::{escape_lines, excerpt};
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

fn sqlstate(error: &orq_engine::Error) -> &'static str {
    match (error.code(), error.kind()) {
        (_, ErrorKind::Cheating) => CHEATING,
        (_, ErrorKind::Cancelled) => CANCELLED,
        (ErrorCode::Syntax, _) => SYNTAX,
        (ErrorCode::UndefinedColumn, _) => "42703",
        (ErrorCode::UndefinedTable, _) => "42P01",
        (ErrorCode::UndefinedFunction, _) => "42883",
        (ErrorCode::AmbiguousColumn, _) => "42702",
        (ErrorCode::Grouping, _) => "42803",
        (ErrorCode::CannotCast, _) => "42846",
        (ErrorCode::InvalidText, _) => "22P02",
        (ErrorCode::OutOfRange, _) => "22003",
        (ErrorCode::Cardinality, _) => "21000",
        (ErrorCode::RepeatedKey, _) => "23505",
        (ErrorCode::ReadOnly, _) => "25006",
        (ErrorCode::NotSupported, _) => NOT_SUPPORTED,
        (ErrorCode::Policy, _) => "42501",
        (_, ErrorKind::Invalid) => "42000",
        (_, ErrorKind::Refused) => PAST_LIMIT,
        _ => "58000",
    }
}

impl From<SqlError> for Fault {
    fn from(error: SqlError) -> Fault {
        error.in_source("").into()
    }
}

impl From<orq_engine::Error> for Fault {
    fn from(error: orq_engine::Error) -> Fault {
        let code = sqlstate(&error);
        let message = match error.origin() {
            Some(member) if matches!(error.kind(), ErrorKind::Failed | ErrorKind::Cheating) => {
                format!("{member}: {}", error.message())
            }
            _ => error.message().to_owned(),
        };
        let place = error.place().map_or(Location::empty(), |place| Location::new(place.line, place.column));
        let hint = error.help().map(escape_lines);
        Fault { hint, is_fatal: code == CHEATING, ..Fault::new(code, escape_lines(&message)) }.at(place)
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
