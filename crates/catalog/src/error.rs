//! Errors that point into SQL.

use orq_error::{Error, ErrorCode, ErrorKind, Place, escape_controls, render_error};
use sqlparser::tokenizer::Span;

/// An error in a schema or a query, with the span of SQL that caused it.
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

    /// Returns whether the SQL is valid, and a limit or a policy forbids it.
    pub fn is_refusal(&self) -> bool {
        matches!(self.code, ErrorCode::Limit | ErrorCode::Policy)
    }

    /// Sets the span, unless there is one. The first span given is the innermost.
    pub fn at(mut self, span: Span) -> Self {
        // The parser gives line 0 to a node whose place it does not know.
        if self.span.is_none() && span.start.line > 0 {
            self.span = Some(span);
        }
        self
    }

    pub fn help(mut self, text: impl Into<String>) -> Self {
        self.help = Some(text.into());
        self
    }

    /// Returns where in `source` the error is, if it has a span.
    pub fn place(&self, source: &str) -> Option<Place> {
        let span = self.span?;
        let mut lines = source.trim_start_matches('\u{feff}').lines();
        let line = lines.nth(span.start.line.saturating_sub(1) as usize);
        let marked = line.map(|line| underline(line, span)).unwrap_or_default();
        Some(Place::new(span.start.line, span.start.column, marked))
    }

    /// Converts this to an [`Error`], with the place in `source` that it points to.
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

    /// Writes the message, the place in `source` with carets under it, and the help.
    pub fn render(&self, source: &str) -> String {
        render_error(&self.message, self.place(source).as_ref(), self.help.as_deref())
    }
}

/// Quotes the line, or a part of a long one, with carets under the span.
fn underline(line: &str, span: Span) -> String {
    const BEFORE: usize = 50;
    const SHOWN: usize = 110;
    let line: Vec<char> = line.chars().map(|character| if character == '\t' { ' ' } else { character }).collect();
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
