//! Errors as PostgreSQL's clients expect them: with an SQLSTATE, a detail, a hint and a position.

use std::fmt::Display;
use std::io;

use orq_catalog::SqlError;
use orq_engine::ErrorKind;
use orq_error::{escape_lines, excerpt};
use pgwire::error::PgWireError;
use sqlparser::tokenizer::Location;

use crate::sqlstate;

pub type Result<T = ()> = std::result::Result<T, PgError>;

/// An error on its way to a client.
#[derive(Debug)]
pub struct PgError {
    pub code: &'static str,
    pub message: String,
    hint: Option<String>,
    /// The line and column in the statement, until [`PgError::within`] turns them into `position`.
    location: Option<Location>,
    /// The character, from 1, in all the text that the client sent.
    position: Option<usize>,
    /// A fatal error ends the connection.
    pub is_fatal: bool,
}

impl PgError {
    pub fn new(code: &'static str, message: impl Display) -> PgError {
        PgError { code, message: message.to_string(), hint: None, location: None, position: None, is_fatal: false }
    }

    pub fn fatal(code: &'static str, message: impl Display) -> PgError {
        PgError { is_fatal: true, ..PgError::new(code, message) }
    }

    /// Says that there is no object of this kind and name.
    pub fn missing(code: &'static str, kind: &str, name: &str) -> PgError {
        PgError::new(code, format!("there is no {kind} \"{}\"", excerpt(name)))
    }

    pub fn hint(self, hint: impl Display) -> PgError {
        PgError { hint: Some(hint.to_string()), ..self }
    }

    /// Points the error at a location in the statement. The tokenizer's empty location is on line 0.
    pub fn at(self, location: Location) -> PgError {
        PgError { location: (location.line > 0).then_some(location), ..self }
    }

    /// Drops the location if the SQL was rewritten, since it then says nothing of what the client wrote.
    pub fn after_rewrite(mut self, rewritten: &str, written: &str) -> PgError {
        if rewritten != written {
            self.location = None;
        }
        self
    }

    /// Turns the location in a statement that begins at byte `start` of `source` into a position.
    pub fn within(mut self, source: &str, start: usize) -> PgError {
        if let Some(Location { line, column }) = self.location.take() {
            let lines_above = source[start..].split_inclusive('\n').take(line as usize - 1);
            let line_start = start + lines_above.map(str::len).sum::<usize>();
            self.position = Some(source[..line_start].chars().count() + column as usize);
        }
        self
    }

    /// Returns the tagged fields of an `ErrorResponse` or a `NoticeResponse`.
    pub fn fields(&self, severity: &str) -> Vec<(u8, String)> {
        // The protocol's primary message is one line, so any further lines, whatever they say, are the detail.
        let (primary, detail) = match self.message.split_once('\n') {
            Some((first_line, rest)) => (first_line, Some(rest.trim_start())),
            None => (self.message.as_str(), None),
        };
        let position = self.position.map(|position| position.to_string());
        let candidates = [
            (b'S', Some(severity)),
            (b'V', Some(severity)),
            (b'C', Some(self.code)),
            (b'M', Some(primary)),
            (b'D', detail),
            (b'H', self.hint.as_deref()),
            (b'P', position.as_deref()),
        ];
        let mut fields = Vec::new();
        for (tag, text) in candidates {
            if let Some(text) = text {
                // A NUL would end the field early.
                fields.push((tag, text.replace('\0', "\\0")));
            }
        }
        fields
    }
}

impl From<SqlError> for PgError {
    fn from(error: SqlError) -> PgError {
        error.in_source("").into()
    }
}

impl From<orq_engine::Error> for PgError {
    fn from(error: orq_engine::Error) -> PgError {
        let code = sqlstate::of(&error);
        let message = match error.origin() {
            Some(member) if matches!(error.kind(), ErrorKind::Failed | ErrorKind::Cheating) => {
                format!("{member}: {}", error.message())
            }
            _ => error.message().to_owned(),
        };
        let location = error.place().map_or(Location::empty(), |place| Location::new(place.line, place.column));
        let mut converted = PgError::new(code, escape_lines(&message)).at(location);
        converted.hint = error.help().map(escape_lines);
        converted.is_fatal = code == sqlstate::CHEATING;
        converted
    }
}

impl From<io::Error> for PgError {
    fn from(error: io::Error) -> PgError {
        PgError::fatal(sqlstate::CONNECTION_FAILURE, format!("the connection failed: {error}"))
    }
}

impl From<PgWireError> for PgError {
    fn from(error: PgWireError) -> PgError {
        PgError::fatal(sqlstate::PROTOCOL_VIOLATION, format!("bad message: {error}"))
    }
}

impl From<rusqlite::Error> for PgError {
    fn from(error: rusqlite::Error) -> PgError {
        let why = match error {
            rusqlite::Error::SqlInputError { msg, .. } => msg,
            other => other.to_string(),
        };
        PgError::new(sqlstate::SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION, format!("the catalog cannot answer this: {why}"))
    }
}
