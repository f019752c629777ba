//! Regular expressions and `SIMILAR TO`, with constant patterns.

use orq_catalog::SqlError;
use orq_circuit::Regex;
use orq_error::excerpt;

use super::scalar::TEXT;
use crate::logical::{Expr, Func, TextFunc};
use crate::sql::types::Typed;

/// Returns whether some part of the text matches the pattern. `place` names the operator or function.
pub fn search(text: Typed, pattern: Typed, ignore_case: bool, place: &str) -> Result<Expr, SqlError> {
    test(text, pattern, ignore_case, place, |pattern| Ok(pattern.to_owned()))
}

/// Reads the flags of `regexp_like`, and returns whether they ask to ignore case. The last one decides.
pub fn ignores_case(flags: &str) -> Result<bool, SqlError> {
    if flags.contains(|flag| !matches!(flag, 'i' | 'c')) {
        return Err(SqlError::new(format!("the flags of a regular expression are i and c, not '{}'", excerpt(flags))));
    }
    Ok(flags.ends_with('i'))
}

pub fn similar_to(text: Typed, pattern: Typed, escape: Option<char>) -> Result<Expr, SqlError> {
    test(text, pattern, false, "SIMILAR TO", |pattern| regex_of_similar(pattern, escape))
}

fn test(
    text: Typed,
    pattern: Typed,
    ignore_case: bool,
    place: &str,
    to_regex: impl Fn(&str) -> Result<String, String>,
) -> Result<Expr, SqlError> {
    let text = text.expect(TEXT, place)?;
    let pattern = pattern.expect(TEXT, place)?;
    if pattern.expr == Expr::NULL {
        return Ok(Expr::NULL);
    }
    let written =
        pattern.as_text_constant().ok_or_else(|| SqlError::new(format!("{place} needs a constant pattern")))?;
    let refused = |why| SqlError::new(format!("cannot use the pattern '{}': {why}", excerpt(written)));
    let regex = to_regex(written).map_err(refused)?;
    Regex::parse(&regex, ignore_case).map_err(refused)?;
    Ok(text.expr.with(Func::Text(TextFunc::Matches { ignore_case }), &Expr::text(regex)))
}

/// Such a pattern has the wildcards of `LIKE`, must match the whole text, and takes `.`, `^` and `$` as themselves.
fn regex_of_similar(pattern: &str, escape: Option<char>) -> Result<String, String> {
    let mut regex = "^(?:".to_owned();
    let mut open_brackets = 0;
    let mut bracket_start = 0;
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        if open_brackets == 0 {
            bracket_start = regex.len();
        }
        match character {
            _ if Some(character) == escape => match characters.next().ok_or("it ends with its escape character")? {
                // These mark the part that `substring` would give.
                '"' if open_brackets == 0 => {}
                escaped => regex.extend(['\\', escaped]),
            },
            '\\' => regex += r"\\",
            '[' if open_brackets == 0 || characters.as_str().starts_with(':') => {
                open_brackets += 1;
                regex.push(character);
            }
            _ if open_brackets > 0 => {
                let is_first = matches!(&regex[bracket_start..], "[" | "[^");
                open_brackets -= usize::from(character == ']' && !is_first);
                regex.push(character);
            }
            '%' => regex += ".*",
            '_' => regex.push('.'),
            '.' | '^' | '$' => regex.extend(['\\', character]),
            '(' => regex += "(?:",
            _ => regex.push(character),
        }
    }
    Ok(regex + ")$")
}
