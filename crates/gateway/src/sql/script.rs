//! Splits the text that a client sent into statements.

use std::ops::Range;
use std::rc::Rc;
use std::str::Chars;

use orq_catalog::{MAX_SQL_BYTES, normalize, tokenizer};
use sqlparser::tokenizer::{Location, Span, Token};

use crate::error::{PgError, Result};
use crate::sqlstate;

/// One statement's part of the text that a client sent.
#[derive(Clone, Default)]
pub struct StatementText {
    source: Rc<str>,
    /// Spaces and comments are left out.
    tokens: Vec<PlacedToken>,
    /// The byte of `source` after the last token.
    end: usize,
    /// The gateway wrote this text, so a position in it would mean nothing to the client.
    is_generated: bool,
}

#[derive(Clone)]
struct PlacedToken {
    token: Token,
    /// The byte of the source at which the token begins.
    start: usize,
}

pub fn split(sql: &str) -> Result<Vec<StatementText>> {
    if sql.len() > MAX_SQL_BYTES {
        let message = format!("{} bytes of SQL are past the limit of {MAX_SQL_BYTES}", sql.len());
        return Err(PgError::new(sqlstate::PROGRAM_LIMIT_EXCEEDED, message));
    }
    // A space takes the place of an editor's byte-order mark, which keeps the positions right.
    let source: Rc<str> = match sql.strip_prefix('\u{feff}') {
        Some(rest) => format!(" {rest}").into(),
        None => sql.into(),
    };
    let all_tokens = tokenizer(&source).tokenize_with_location().map_err(|error| {
        let message = format!("syntax error: {}", error.message);
        PgError::new(sqlstate::SYNTAX_ERROR, message).at(error.location).within(&source, 0)
    })?;
    let mut offsets = ByteOffsets::new(&source);
    let mut statements = Vec::new();
    for statement in all_tokens.split(|token| token.token == Token::SemiColon) {
        let mut tokens = Vec::new();
        let mut end = None;
        for token in statement.iter().filter(|token| !matches!(token.token, Token::Whitespace(_))) {
            tokens.push(PlacedToken { token: token.token.clone(), start: offsets.advance_to(token.span.start) });
            end = Some(token.span.end);
        }
        if let Some(end) = end {
            let end = offsets.advance_to(end);
            statements.push(StatementText { source: source.clone(), tokens, end, is_generated: false });
        }
    }
    Ok(statements)
}

/// Turns the tokenizer's lines and columns into byte offsets, in one pass over the text.
struct ByteOffsets<'a> {
    length: usize,
    rest: Chars<'a>,
    location: Location,
}

impl ByteOffsets<'_> {
    fn new(text: &str) -> ByteOffsets<'_> {
        ByteOffsets { length: text.len(), rest: text.chars(), location: Location::new(1, 1) }
    }

    /// Returns the offset of `target`, which must not lie before an earlier one.
    fn advance_to(&mut self, target: Location) -> usize {
        while self.location < target
            && let Some(c) = self.rest.next()
        {
            let Location { line, column } = self.location;
            self.location = if c == '\n' { Location::new(line + 1, 1) } else { Location::new(line, column + 1) };
        }
        self.length - self.rest.as_str().len()
    }
}

impl StatementText {
    /// Takes one statement that stands for something which the client wrote.
    pub fn generated(sql: &str) -> Result<StatementText> {
        Ok(StatementText { is_generated: true, ..split(sql)?.pop().unwrap_or_default() })
    }

    pub fn as_str(&self) -> &str {
        &self.source[self.start()..self.end]
    }

    fn start(&self) -> usize {
        self.start_of(0)
    }

    /// Returns the byte of [`as_str`](StatementText::as_str) at which a token begins.
    pub fn offset(&self, token: usize) -> usize {
        self.tokens[token].start - self.start()
    }

    /// Returns the line and column in the statement of a token, or of the end if there is no such token.
    pub fn location(&self, token: usize) -> Location {
        let before = &self.source[self.start()..self.start_of(token)];
        let line = before.split('\n').count();
        let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
        Location::new(line as u64, column as u64)
    }

    fn start_of(&self, token: usize) -> usize {
        self.tokens.get(token).map_or(self.end, |placed| placed.start)
    }

    pub fn tokens(&self) -> Vec<&Token> {
        self.tokens.iter().map(|placed| &placed.token).collect()
    }

    /// Returns a word for each token: a name as PostgreSQL reads it, the contents of a string, or a sign.
    pub fn words(&self) -> Vec<String> {
        let word = |placed: &PlacedToken| match &placed.token {
            Token::Word(word) => normalize(&word.to_ident(Span::empty())),
            Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text) => text.clone(),
            other => other.to_string(),
        };
        self.tokens.iter().map(word).collect()
    }

    /// Returns the statement without its first `count` tokens.
    pub fn skip(&self, count: usize) -> StatementText {
        self.part(count..self.tokens.len())
    }

    /// Returns the text of some tokens, with any space and comments after them.
    pub fn part(&self, tokens: Range<usize>) -> StatementText {
        let end = self.start_of(tokens.end);
        let tokens = self.tokens[tokens].to_vec();
        StatementText { tokens, source: self.source.clone(), end, is_generated: self.is_generated }
    }

    /// Gives an error in this statement its position in all that the client sent.
    pub fn locate(&self, error: PgError) -> PgError {
        if self.is_generated { error.at(Location::empty()) } else { error.within(&self.source, self.start()) }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn statements_end_at_semicolons_outside_quotes_and_comments() {
        let statements = super::split("\u{feff}SELECT 'ä;' -- ;\r\n;; /* ; */ SHOW\n\"a;\";\n-- end").unwrap();
        assert_eq!(Vec::from_iter(statements.iter().map(|text| text.as_str())), ["SELECT 'ä;'", "SHOW\n\"a;\""]);
        assert_eq!(statements[1].words(), ["show", "a;"]);
    }
}
