//! Cuts what a client sent into statements.

use std::rc::Rc;

use orq_catalog::{MAX_SQL_BYTES, normalize};
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::tokenizer::{Location, Token, Tokenizer};

use crate::fault::{Fault, PAST_LIMIT, Result, SYNTAX};

/// One statement's part of the text.
#[derive(Clone, Default)]
pub struct Piece {
    source: Rc<str>,
    /// Without spaces and comments. Each has the byte at which it begins.
    tokens: Vec<(Token, usize)>,
    end: usize,
}

pub fn split(sql: &str) -> Result<Vec<Piece>> {
    if sql.len() > MAX_SQL_BYTES {
        return Err(Fault::new(
            PAST_LIMIT,
            format!("{} bytes of SQL are past the limit of {MAX_SQL_BYTES}", sql.len()),
        ));
    }
    // An editor's byte-order mark. A space keeps the positions right.
    let source: Rc<str> = sql.strip_prefix('\u{feff}').map_or(sql.into(), |rest| format!(" {rest}").into());
    let tokens = Tokenizer::new(&PostgreSqlDialect {}, &source).tokenize_with_location().map_err(|error| {
        Fault::new(SYNTAX, format!("syntax error: {}", error.message)).at(error.location).within(&source, 0)
    })?;
    let mut here = Location::new(1, 1);
    let mut chars = source.chars();
    let mut byte_at = |place: Location| {
        while here < place
            && let Some(c) = chars.next()
        {
            here = if c == '\n' { Location::new(here.line + 1, 1) } else { Location::new(here.line, here.column + 1) };
        }
        source.len() - chars.as_str().len()
    };
    let statements = tokens.split(|token| token.token == Token::SemiColon).filter_map(|statement| {
        let words = statement.iter().filter(|token| !matches!(token.token, Token::Whitespace(_)));
        let tokens = words.clone().map(|token| (token.token.clone(), byte_at(token.span.start))).collect();
        Some(Piece { source: source.clone(), tokens, end: byte_at(words.clone().next_back()?.span.end) })
    });
    Ok(statements.collect())
}

impl Piece {
    pub fn text(&self) -> &str {
        &self.source[self.start()..self.end]
    }

    fn start(&self) -> usize {
        self.tokens.first().map_or(self.end, |(_, byte)| *byte)
    }

    /// The byte of [`text`](Piece::text) at which a token begins.
    pub fn offset(&self, token: usize) -> usize {
        self.tokens[token].1 - self.start()
    }

    pub fn tokens(&self) -> impl Iterator<Item = &Token> + Clone {
        self.tokens.iter().map(|(token, _)| token)
    }

    /// Names as PostgreSQL reads them, the contents of strings, and signs.
    pub fn words(&self) -> Vec<String> {
        let word = |token: &Token| match token {
            Token::Word(word) => normalize(&word.to_ident(sqlparser::tokenizer::Span::empty())),
            Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text) => text.clone(),
            other => other.to_string(),
        };
        self.tokens().map(word).collect()
    }

    /// Without its first tokens.
    pub fn after(&self, skipped: usize) -> Piece {
        Piece { tokens: self.tokens[skipped..].to_vec(), source: self.source.clone(), end: self.end }
    }

    pub fn locate(&self, fault: Fault) -> Fault {
        fault.within(&self.source, self.start())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn statements_end_at_semicolons_outside_quotes_and_comments() {
        let pieces = super::split("\u{feff}SELECT 'ä;' -- ;\r\n;; /* ; */ SHOW\n\"a;\";\n-- end").unwrap();
        assert_eq!(Vec::from_iter(pieces.iter().map(|piece| piece.text())), ["SELECT 'ä;'", "SHOW\n\"a;\""]);
        assert_eq!(pieces[1].words(), ["show", "a;"]);
    }
}
