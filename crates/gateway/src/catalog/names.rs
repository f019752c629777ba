//! Quotes and reads names and literals as PostgreSQL does.

use orq_catalog::normalize;
use sqlparser::ast::ObjectName;
use sqlparser::keywords::{ALL_KEYWORDS, ALL_KEYWORDS_INDEX, RESERVED_FOR_COLUMN_ALIAS};

pub fn quote_literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// Puts a name in double quotes, if it needs them.
pub fn quote_ident(name: &str) -> String {
    let is_plain = name.starts_with(|c: char| c.is_ascii_lowercase() || c == '_')
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
    let keyword = ALL_KEYWORDS.binary_search(&name.to_uppercase().as_str()).map(|index| ALL_KEYWORDS_INDEX[index]);
    let is_reserved = keyword.is_ok_and(|keyword| RESERVED_FOR_COLUMN_ALIAS.contains(&keyword));
    if is_plain && !is_reserved { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}

/// Returns the last part of a parsed name.
pub fn last_name(name: &ObjectName) -> String {
    name.0.last().and_then(|part| part.as_ident()).map(normalize).unwrap_or_default()
}

/// Returns the last part of a name such as `public."Staff"`, as PostgreSQL reads it.
pub fn bare_name(written: &str) -> String {
    name_parts(written).pop().unwrap_or_default()
}

/// Returns the parts of a name such as `public."Staff"`.
pub fn name_parts(written: &str) -> Vec<String> {
    let mut parts = Vec::new();
    let mut name = String::new();
    let mut is_quoted = false;
    let mut chars = written.trim().chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '"' if is_quoted && chars.next_if_eq(&'"').is_some() => name.push(c),
            '"' => is_quoted = !is_quoted,
            _ if is_quoted => name.push(c),
            '.' => parts.push(std::mem::take(&mut name)),
            _ => name.push(c.to_ascii_lowercase()),
        }
    }
    parts.push(name);
    parts
}
