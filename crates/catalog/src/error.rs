//! Errors that point into SQL, and safe ways to quote what users wrote.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use sqlparser::tokenizer::Span;

/// What went wrong, more closely than an error's kind says. Programs choose by it, and never by a message's words.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorCode {
    /// Nothing more is known than the kind.
    #[default]
    Other,
    /// The SQL does not parse.
    Syntax,
    /// No column has that name.
    UndefinedColumn,
    /// No table, view or alias has that name.
    UndefinedTable,
    /// No function or operator takes those arguments.
    UndefinedFunction,
    /// Several columns have that name.
    AmbiguousColumn,
    /// A column or an aggregate stands where the grouping does not allow it.
    Grouping,
    /// There is no cast between those types.
    CannotCast,
    /// A text does not spell a value of its type.
    InvalidText,
    /// A value does not fit its type.
    OutOfRange,
    /// A subquery that is used as a value gave several rows.
    Cardinality,
    /// Two owners' rows agree in a key.
    RepeatedKey,
    /// The statement would write.
    ReadOnly,
    /// The SQL is valid, but has no oblivious form here.
    NotSupported,
    /// A stated limit was passed.
    Limit,
    /// An owner's policy does not allow it.
    Policy,
    /// The caller stopped the planning.
    Cancelled,
}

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
        Some(Place { line: span.start.line, column: span.start.column, marked })
    }

    /// The message, the place in `source` with carets under it, and the help.
    pub fn render(&self, source: &str) -> String {
        render_error(&self.message, self.place(source).as_ref(), self.help.as_deref())
    }
}

/// A place in SQL.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// The line, from 1.
    pub line: u64,
    /// The character in that line, from 1.
    pub column: u64,
    /// The text of the line with carets under it, as it is printed.
    marked: String,
}

/// An error's parts as people read them. Whoever wrote them, they cannot steer a terminal.
pub fn render_error(message: &str, place: Option<&Place>, help: Option<&str>) -> String {
    let mut out = message.to_owned();
    if let Some(place) = place {
        out += &format!("\n  at line {}, column {}{}", place.line, place.column, place.marked);
    }
    if let Some(help) = help {
        out += &format!("\n  help: {help}");
    }
    escape_lines(&out)
}

/// Spells out the characters that steer a terminal, except for the ends of lines.
pub fn escape_lines(text: &str) -> String {
    text.lines().map(escape_controls).collect::<Vec<_>>().join("\n")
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

/// Whether a character would command a terminal, or reorder the text around it.
pub fn steers_terminal(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Spells out the characters that steer a terminal.
pub fn escape_controls(text: &str) -> Cow<'_, str> {
    if !text.contains(steers_terminal) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::new();
    for c in text.chars() {
        if steers_terminal(c) { escaped.extend(c.escape_default()) } else { escaped.push(c) }
    }
    Cow::Owned(escaped)
}

/// The start of `text`, safe to put in a message.
pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{}...", escape_controls(&text[..end])),
        None => escape_controls(text).into_owned(),
    }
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
