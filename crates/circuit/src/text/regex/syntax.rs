//! Reads PostgreSQL's regular expressions. They are respelled where the `regex-syntax` crate would read them otherwise.

use std::str::Chars;

use orq_meter::spend;
use regex_syntax::ast::ClassAsciiKind;
use regex_syntax::hir::Hir;
use regex_syntax::{Error, ParserBuilder};

/// Groups, repetitions and alternatives may nest this deep.
const MAX_NESTING: u32 = 64;
/// Ignoring case takes this many steps of planning for each character of a range.
const STEPS_TO_FOLD_CASE: usize = 20;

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
///
/// The listed characters get brackets of their own. Ignoring case would otherwise go through all of a class like `\W`.
fn bracket(rest: &mut Chars<'_>) -> Result<String, String> {
    let negation = if rest.as_str().starts_with('^') { "^" } else { "" };
    *rest = rest.as_str()[negation.len()..].chars();
    let mut listed = String::new();
    let mut classes = String::new();
    // A hyphen makes a range only after a character that is not part of one yet.
    let mut may_begin_range = false;
    let mut is_in_range = false;
    loop {
        let item = match rest.next().ok_or("a bracket is not closed")? {
            ']' if !listed.is_empty() => return Ok(format!("[{negation}[{listed}]{classes}]")),
            ']' if !classes.is_empty() => return Ok(format!("[{negation}{classes}]")),
            '-' if may_begin_range && !rest.as_str().starts_with(']') => {
                spend(STEPS_TO_FOLD_CASE * greatest_code_point(rest.as_str()));
                listed.push('-');
                may_begin_range = false;
                is_in_range = true;
                continue;
            }
            '[' if rest.as_str().starts_with([':', '.', '=']) => named_class(rest)?,
            '\\' if rest.as_str().starts_with(['y', 'Y', 'm', 'M']) => {
                return Err("brackets cannot hold the edge of a word".to_owned());
            }
            '\\' => escape(rest)?,
            character if character.is_ascii_alphanumeric() => character.into(),
            character => literal(character),
        };
        let is_class = item.starts_with('[');
        if is_class && is_in_range {
            return Err("a range cannot end in a class".to_owned());
        }
        let items = if is_class { &mut classes } else { &mut listed };
        items.push_str(&item);
        may_begin_range = !is_in_range && !is_class;
        is_in_range = false;
    }
}

/// Returns a bound on the character that the text begins with, which may be an escape.
fn greatest_code_point(text: &str) -> usize {
    let greatest = match text.strip_prefix('\\') {
        Some(escaped) if escaped.starts_with('U') => char::MAX,
        Some(escaped) => escaped.chars().next().unwrap_or_default().max('\u{ffff}'),
        None => text.chars().next().unwrap_or_default(),
    };
    greatest as usize
}

/// Reads `[:alpha:]`, whose `[` has been read.
fn named_class(rest: &mut Chars<'_>) -> Result<String, String> {
    let parts = rest.as_str().strip_prefix(':').and_then(|text| text.split_once(":]"));
    let known = parts.filter(|(name, _)| ClassAsciiKind::from_name(name).is_some());
    let (name, after) = known.ok_or("brackets hold an unknown class")?;
    *rest = after.chars();
    Ok(format!("[[:{name}:]]"))
}
