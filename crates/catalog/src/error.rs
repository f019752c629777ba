//! Errors that point into SQL.

use orq_error::{Error, ErrorCode, ErrorKind, Place, escape_controls, render_error};
use sqlparser::tokenizer::Span;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct SqlError {
    pub message: String,
    pub span: Option<Span>,
    pub help: Option<String>,
    pub code: ErrorCode,
}

impl SqlError {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), span: None, help: None, code: ErrorCode::Other }
    }

    pub fn limit(message: impl Into<String>) -> Self {
        Self::new(message).code(ErrorCode::Limit)
    }

    pub fn policy(message: impl Into<String>) -> Self {
        Self::new(message).code(ErrorCode::Policy)
    }

    pub fn code(mut self, code: ErrorCode) -> Self {
        self.code = code;
        self
    }

    /// Whether the SQL is valid, and a limit or a policy says no.
    pub fn is_refusal(&self) -> bool {
        matches!(self.code, ErrorCode::Limit | ErrorCode::Policy)
    }

    /// The first span given is the innermost, so it stays.
    pub fn at(mut self, span: Span) -> Self {
        self.span = self.span.or((span.start.line > 0).then_some(span));
        self
    }

    pub fn help(mut self, text: impl Into<String>) -> Self {
        self.help = Some(text.into());
        self
    }

    /// Where in `source` the fault is, if it has a place.
    pub fn place(&self, source: &str) -> Option<Place> {
        let span = self.span?;
        let mut lines = source.trim_start_matches('\u{feff}').lines();
        let line = lines.nth(span.start.line.saturating_sub(1) as usize);
        let marked = line.map(|line| underline(line, span)).unwrap_or_default();
        Some(Place::new(span.start.line, span.start.column, marked))
    }

    /// This fault as an [`Error`], with the place in `source` that it points to.
    pub fn in_source(&self, source: &str) -> Error {
        let kind = match self.code {
            ErrorCode::Cancelled => ErrorKind::Cancelled,
            _ if self.is_refusal() => ErrorKind::Refused,
            _ => ErrorKind::Invalid,
        };
        let error = Error::new(kind, &self.message).with_code(self.code).with_place(self.place(source));
        match &self.help {
            Some(help) => error.with_help(help),
            None => error,
        }
    }

    /// The message, the place in `source` with carets under it, and the help.
    pub fn render(&self, source: &str) -> String {
        render_error(&self.message, self.place(source).as_ref(), self.help.as_deref())
    }
}

fn underline(line: &str, span: Span) -> String {
    const BEFORE: usize = 50;
    const SHOWN: usize = 110;
    let line: Vec<char> = line.chars().map(|c| if c == '\t' { ' ' } else { c }).collect();
    let start = (span.start.column.saturating_sub(1) as usize).min(line.len());
    let from = if line.len() > SHOWN { start.saturating_sub(BEFORE) } else { 0 };
    let to = line.len().min(from + SHOWN);
    let end = if span.end.line == span.start.line { span.end.column.saturating_sub(1) as usize } else { to };
    let end = end.clamp(start, to);
    let piece = |from: usize, to: usize| escape_controls(&line[from..to].iter().collect::<String>()).into_owned();
    let before = format!("{}{}", if from > 0 { "..." } else { "" }, piece(from, start));
    let marked = piece(start, end);
    let after = piece(end, to) + if to < line.len() { "..." } else { "" };
    let indent = " ".repeat(before.chars().count());
    let carets = "^".repeat(marked.chars().count().max(1));
    format!("\n  | {before}{marked}{after}\n  | {indent}{carets}")
}

/// The candidate that `name` is most likely a slip for, if any is near.
pub fn closest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST_NAME: usize = 128;
    let name = name.to_lowercase();
    let tolerance = (name.chars().count() / 3).max(1);
    let short = candidates.into_iter().filter(|candidate| candidate.len().max(name.len()) <= LONGEST_NAME);
    let scored = short.map(|candidate| (strsim::osa_distance(&name, &candidate.to_lowercase()), candidate));
    scored.filter(|(distance, _)| *distance <= tolerance).min_by_key(|(distance, _)| *distance).map(|(_, near)| near)
}
