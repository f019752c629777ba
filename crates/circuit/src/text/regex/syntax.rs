//! Reads PostgreSQL's regular expressions. They are respelled where the `regex-syntax` crate would read them otherwise.

use std::str::Chars;

use regex_syntax::ast::ClassAsciiKind;
use regex_syntax::hir::Hir;
use regex_syntax::{Error, ParserBuilder};

/// Groups, repetitions and alternatives may nest this deep.
const MAX_NESTING: u32 = 64;

pub(super) fn parse(pattern: &str, ignore_case: bool) -> Result<Hir, String> {
    let mut builder = ParserBuilder::new();
    builder.case_insensitive(ignore_case).dot_matches_new_line(true).nest_limit(MAX_NESTING);
    builder.build().parse(&respelled(pattern)?).map_err(|error| match error {
        Error::Parse(error) => error.kind().to_string(),
        Error::Translate(error) => error.kind().to_string(),
        other => other.to_string(),
    })
}

fn respelled(pattern: &str) -> Result<String, String> {
    let mut written = String::new();
    let mut rest = pattern.chars();
    while let Some(character) = rest.next() {
        match character {
            '\\' => written += &escape(&mut rest)?,
            '[' => written += &bracket(&mut rest)?,
            // A brace that begins no count stands for itself.
            '{' if !rest.as_str().starts_with(|next: char| next.is_ascii_digit()) => written += r"\{",
            _ => written.push(character),
        }
    }
    Ok(written)
}

/// Respells what follows a backslash. Under the C collation, only ASCII has digits, spaces and letters of words.
fn escape(rest: &mut Chars<'_>) -> Result<String, String> {
    let escaped = rest.next().ok_or("it ends with a backslash")?;
    let spelling = match escaped {
        'd' => "[[:digit:]]",
        'D' => "[[:^digit:]]",
        's' => "[[:space:]]",
        'S' => "[[:^space:]]",
        'w' => "[[:word:]]",
        'W' => "[[:^word:]]",
        'y' => r"(?-u:\b)",
        'Y' => r"(?-u:\B)",
        'm' => r"(?-u:\<)",
        'M' => r"(?-u:\>)",
        'Z' => r"\z",
        'b' | 'B' => return Err(r"PostgreSQL writes the edge of a word as \y, and its absence as \Y".to_owned()),
        'p' | 'P' => return Err("classes of Unicode are not supported, so list the characters in brackets".to_owned()),
        _ if escaped.is_ascii_alphanumeric() => return Ok(format!("\\{escaped}")),
        _ => return Ok(literal(escaped)),
    };
    Ok(spelling.to_owned())
}

fn literal(character: char) -> String {
    format!("\\x{{{:x}}}", u32::from(character))
}

/// Respells a bracket expression, whose `[` has been read. In PostgreSQL these do not nest, and have no operators.
fn bracket(rest: &mut Chars<'_>) -> Result<String, String> {
    let mut written = "[".to_owned();
    if rest.as_str().starts_with('^') {
        written.extend(rest.next());
    }
    let opening = written.len();
    // A hyphen makes a range only after a character that is not part of one yet.
    let mut may_begin_range = false;
    let mut is_in_range = false;
    loop {
        let character = rest.next().ok_or("a bracket is not closed")?;
        match character {
            ']' if written.len() > opening => return Ok(written + "]"),
            '-' if may_begin_range && !rest.as_str().starts_with(']') => {
                written.push('-');
                may_begin_range = false;
                is_in_range = true;
                continue;
            }
            '[' if rest.as_str().starts_with([':', '.', '=']) => written += &named_class(rest)?,
            '\\' if rest.as_str().starts_with(['y', 'Y', 'm', 'M']) => {
                return Err("brackets cannot hold the edge of a word".to_owned());
            }
            '\\' => written += &escape(rest)?,
            _ if character.is_ascii_alphanumeric() => written.push(character),
            _ => written += &literal(character),
        }
        may_begin_range = !std::mem::take(&mut is_in_range) && !written.ends_with(']');
    }
}

/// Reads `[:alpha:]`, whose `[` has been read.
fn named_class(rest: &mut Chars<'_>) -> Result<String, String> {
    let parts = rest.as_str().strip_prefix(':').and_then(|text| text.split_once(":]"));
    let known = parts.filter(|(name, _)| ClassAsciiKind::from_name(name).is_some());
    let (name, after) = known.ok_or("brackets hold an unknown class")?;
    *rest = after.chars();
    Ok(format!("[:{name}:]"))
}
