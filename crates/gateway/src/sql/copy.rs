//! Parses `COPY ... TO STDOUT`, with its options in brackets or in the older form without them.

use std::collections::BTreeMap;
use std::ops::Range;

use orq_error::excerpt;
use sqlparser::tokenizer::Token;

use super::script::StatementText;
use crate::error::{PgError, Result};
use crate::protocol::copy::{CopyFormat, Lines, Quoting};
use crate::protocol::decode;
use crate::protocol::types::Field;
use crate::sqlstate;

const OPTIONS: [&str; 8] = ["format", "header", "delimiter", "null", "quote", "escape", "force_quote", "encoding"];
/// After a backslash, each of these has a meaning in the text format.
const ESCAPE_LETTERS: &str = "\\.abcdefghijklmnopqrstuvwxyz0123456789";

pub struct CopyTo {
    /// The copy of a table is that of a query for its columns.
    pub query: StatementText,
    pub options: CopyOptions,
}

/// Each option that was given, with the words of its value.
#[derive(Default)]
pub struct CopyOptions(BTreeMap<String, Vec<String>>);

struct Parser<'a> {
    text: &'a StatementText,
    tokens: Vec<&'a Token>,
    words: Vec<String>,
    at: usize,
}

pub fn parse(text: &StatementText) -> Result<CopyTo> {
    let mut parser = Parser { text, tokens: text.tokens(), words: text.words(), at: 1 };
    let query = parser.query()?;
    if parser.take("from") {
        let error =
            PgError::new(sqlstate::READ_ONLY_SQL_TRANSACTION, "COPY FROM is not supported: only queries run here");
        return Err(error.hint("rows come from their owners, by `orq-sql upload`"));
    }
    if !parser.take("to") {
        return Err(parser.expected("TO STDOUT"));
    }
    if !parser.take("stdout") {
        let error = PgError::new(sqlstate::FEATURE_NOT_SUPPORTED, "COPY writes only TO STDOUT");
        return Err(error.hint("psql's \\copy writes a file on the client's machine"));
    }
    parser.take("with");
    let options = if parser.take("(") { parser.listed_options()? } else { parser.older_options()? };
    if parser.at < parser.tokens.len() {
        return Err(parser.expected("the end of the statement"));
    }
    Ok(CopyTo { query, options })
}

impl Parser<'_> {
    /// Steps over a keyword or a sign, if it comes next.
    fn take(&mut self, word: &str) -> bool {
        let is_next = self.tokens.get(self.at).is_some_and(|token| token.to_string().eq_ignore_ascii_case(word));
        self.at += usize::from(is_next);
        is_next
    }

    fn expected(&self, what: &str) -> PgError {
        let error = PgError::new(sqlstate::SYNTAX_ERROR, format!("syntax error: expected {what}"));
        error.at(self.text.location(self.at))
    }

    /// Takes a name, a number, a string or a star.
    fn value(&mut self, what: &str) -> Result<String> {
        use Token::{EscapedStringLiteral, Mul, Number, SingleQuotedString, Word};
        let Some(Word(_) | Number(..) | SingleQuotedString(_) | EscapedStringLiteral(_) | Mul) =
            self.tokens.get(self.at)
        else {
            return Err(self.expected(what));
        };
        self.at += 1;
        Ok(self.words[self.at - 1].clone())
    }

    fn names(&mut self) -> Result<Vec<String>> {
        let mut names = vec![self.value("a column")?];
        while self.take(",") {
            names.push(self.value("a column")?);
        }
        Ok(names)
    }

    fn close_bracket(&mut self) -> Result {
        if self.take(")") { Ok(()) } else { Err(self.expected("`)`")) }
    }

    fn query(&mut self) -> Result<StatementText> {
        if self.take("(") {
            return Ok(self.text.part(self.bracketed()?));
        }
        let table = self.text.part(self.separated_names(".")?);
        let mut columns = "*".to_owned();
        if self.take("(") {
            columns = self.text.part(self.separated_names(",")?).as_str().to_owned();
            self.close_bracket()?;
        }
        StatementText::generated(&format!("SELECT {columns} FROM {}", table.as_str()))
    }

    /// Takes the tokens up to the bracket that closes the one before them.
    fn bracketed(&mut self) -> Result<Range<usize>> {
        let start = self.at;
        let mut depth = 0;
        while let Some(token) = self.tokens.get(self.at) {
            match token {
                Token::LParen => depth += 1,
                Token::RParen if depth == 0 => break,
                Token::RParen => depth -= 1,
                _ => {}
            }
            self.at += 1;
        }
        let inner = start..self.at;
        if inner.is_empty() {
            return Err(self.expected("a query"));
        }
        self.close_bracket()?;
        Ok(inner)
    }

    fn separated_names(&mut self, separator: &str) -> Result<Range<usize>> {
        let start = self.at;
        loop {
            if !matches!(self.tokens.get(self.at), Some(Token::Word(_))) {
                return Err(self.expected("a name"));
            }
            self.at += 1;
            if !self.take(separator) {
                return Ok(start..self.at);
            }
        }
    }

    fn listed_options(&mut self) -> Result<CopyOptions> {
        let mut options = CopyOptions::default();
        loop {
            let name = self.value("an option")?;
            let mut value = Vec::new();
            if self.take("(") {
                value = self.names()?;
                self.close_bracket()?;
            } else if !matches!(self.tokens.get(self.at), Some(Token::Comma | Token::RParen)) {
                value.push(self.value("the option's value")?);
            }
            options.add(&name, value)?;
            if !self.take(",") {
                self.close_bracket()?;
                return Ok(options);
            }
        }
    }

    fn older_options(&mut self) -> Result<CopyOptions> {
        let mut options = CopyOptions::default();
        while self.at < self.tokens.len() {
            let name = self.value("an option")?;
            match name.as_str() {
                "binary" | "csv" => options.add("format", vec![name])?,
                "force" if self.take("quote") => options.add("force_quote", self.names()?)?,
                "delimiter" | "null" | "quote" | "escape" | "encoding" => {
                    self.take("as");
                    options.add(&name, vec![self.value("the option's value")?])?;
                }
                _ => options.add(&name, Vec::new())?,
            }
        }
        Ok(options)
    }
}

fn invalid(message: impl std::fmt::Display) -> PgError {
    PgError::new(sqlstate::INVALID_PARAMETER_VALUE, message)
}

impl CopyOptions {
    fn add(&mut self, name: &str, value: Vec<String>) -> Result {
        if !OPTIONS.contains(&name) {
            let error = PgError::new(sqlstate::SYNTAX_ERROR, format!("COPY TO has no option {}", excerpt(name)));
            return Err(error.hint(format!("the options are {}", OPTIONS.join(", "))));
        }
        match self.0.insert(name.to_owned(), value) {
            Some(_) => Err(PgError::new(sqlstate::SYNTAX_ERROR, format!("the option {name} is given twice"))),
            None => Ok(()),
        }
    }

    /// Returns the format for rows of these columns. It fails unless the data could be read back.
    pub fn format(mut self, fields: &[Field]) -> Result<CopyFormat> {
        if self.take_text("encoding")?.is_some_and(|name| !crate::settings::is_utf8(&name.to_lowercase())) {
            return Err(invalid("the encoding must be UTF8"));
        }
        let name = self.take_text("format")?.unwrap_or("text".into()).to_lowercase();
        let has_header = match self.0.remove("header").as_deref() {
            None => false,
            Some([]) => true,
            Some(value) => decode::boolean(&value.concat()).ok_or_else(|| invalid("header must be true or false"))?,
        };
        let format = match name.as_str() {
            "binary" if has_header => return Err(invalid("the binary format has no option header")),
            "binary" => CopyFormat::Binary,
            "text" => CopyFormat::Lines(self.lines('\t', "\\N", has_header, None)?),
            "csv" => {
                let quoting = self.quoting(fields)?;
                CopyFormat::Lines(self.lines(',', "", has_header, Some(quoting))?)
            }
            _ => return Err(invalid(format!("the format must be text, csv or binary, not `{}`", excerpt(&name)))),
        };
        match self.0.keys().next() {
            Some(unused) => Err(invalid(format!("the {name} format has no option {unused}"))),
            None => Ok(format),
        }
    }

    fn lines(&mut self, delimiter: char, null: &str, has_header: bool, quoting: Option<Quoting>) -> Result<Lines> {
        let delimiter = self.take_character("delimiter")?.unwrap_or(delimiter);
        let null = self.take_text("null")?.unwrap_or(null.into());
        let quote = quoting.as_ref().map(|quoting| quoting.quote);
        if quote.map_or(ESCAPE_LETTERS.contains(delimiter), |quote| quote == delimiter) {
            return Err(invalid(format!("`{delimiter}` cannot be the delimiter in this format")));
        }
        if null.contains([delimiter, '\n', '\r']) || quote.is_some_and(|quote| null.contains(quote)) {
            return Err(invalid("the text for NULL cannot hold the delimiter, the quote or a line break"));
        }
        Ok(Lines { delimiter, null, has_header, quoting })
    }

    fn quoting(&mut self, fields: &[Field]) -> Result<Quoting> {
        let quote = self.take_character("quote")?.unwrap_or('"');
        let escape = self.take_character("escape")?.unwrap_or(quote);
        let mut quoting = Quoting { quote, escape, forced: Default::default() };
        for name in self.0.remove("force_quote").unwrap_or_default() {
            let named = Vec::from_iter((0..fields.len()).filter(|&at| name == "*" || fields[at].name == name));
            if named.is_empty() {
                return Err(PgError::missing(sqlstate::UNDEFINED_COLUMN, "column", &name));
            }
            quoting.forced.extend(named);
        }
        Ok(quoting)
    }

    fn take_text(&mut self, name: &str) -> Result<Option<String>> {
        match self.0.remove(name).as_deref() {
            None => Ok(None),
            Some([text]) => Ok(Some(text.clone())),
            Some(_) => Err(invalid(format!("the option {name} needs one value"))),
        }
    }

    fn take_character(&mut self, name: &str) -> Result<Option<char>> {
        match self.take_text(name)?.as_ref().map(String::as_bytes) {
            None => Ok(None),
            Some(&[byte]) if byte != b'\n' && byte != b'\r' => Ok(Some(byte.into())),
            Some(_) => Err(invalid(format!("the {name} must be one ASCII character, and no line break"))),
        }
    }
}
