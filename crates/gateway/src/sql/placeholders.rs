//! Finds and rewrites the placeholders, such as `$1`, by which a query names its parameters.
//!
//! The engine takes single values and types them as literals. So a list's placeholder becomes one for each item, and a
//! value whose literal has another type than the parameter gets a cast. No value enters the text here.

use std::ops::Range;

use orq_engine::Value;
use orq_planner::Parameter;
use sqlparser::tokenizer::Token;

use super::script::StatementText;
use crate::error::{PgError, Result};
use crate::protocol::decode::text_bytes;
use crate::protocol::types::{BOOL, DATE, FLOAT4, FLOAT8, INT2, INT4, INT8, NUMERIC, TIMESTAMP, TIMESTAMPTZ, Type};
use crate::sqlstate;

/// Beyond these magnitudes, the engine's `DOUBLE PRECISION` would lose a float, which then stays an exact decimal.
const DOUBLES: Range<f64> = 1e-12..1e15;

/// One occurrence of a parameter in a statement.
pub struct Placeholder {
    /// The parameter's index, which is 0 for `$1`.
    pub index: usize,
    /// The bytes of the statement's text that a rewrite replaces.
    bytes: Range<usize>,
    /// A list has the cast of each item here, which is empty for `ANY ($1)` and `::type` for `ALL ($1::type[])`.
    item_cast: Option<String>,
    /// Only in a division does a decimal keep fewer digits than a float. Elsewhere it is the more exact of the two.
    is_in_division: bool,
    /// In a rounding or a cast, half of a float goes to the even neighbour, and half of a decimal away from zero.
    is_rounded: bool,
    /// After `FETCH FIRST`, the parser takes no cast.
    is_row_count: bool,
}

impl Placeholder {
    pub fn is_list(&self) -> bool {
        self.item_cast.is_some()
    }
}

pub fn find(text: &StatementText) -> Vec<Placeholder> {
    let tokens = text.tokens();
    let words = text.words();
    (0..tokens.len()).filter_map(|at| placeholder_at(text, &tokens, &words, at)).collect()
}

fn placeholder_at(text: &StatementText, tokens: &[&Token], words: &[String], at: usize) -> Option<Placeholder> {
    let Token::Placeholder(name) = tokens[at] else { return None };
    let number: u16 = name.strip_prefix('$')?.parse().ok()?;
    let index = usize::from(number).checked_sub(1)?;
    let start = text.offset(at);
    let mut end = start + name.len();

    let two_before = if at >= 2 { words[at - 2].as_str() } else { "" };
    let mut item_cast = None;
    if matches!(two_before, "any" | "some" | "all") && *tokens[at - 1] == Token::LParen {
        let cast_end = at + 1 + tokens[at + 1..].iter().take_while(|token| is_part_of_cast(token)).count();
        match tokens[cast_end..] {
            [Token::RParen, ..] if cast_end == at + 1 => item_cast = Some(String::new()),
            [Token::LBracket, Token::RBracket, Token::RParen, ..] => {
                end = text.offset(cast_end + 2);
                item_cast = Some(format!(" {}", words[at + 1..cast_end].join(" ")));
            }
            _ => {}
        }
    }
    Some(Placeholder {
        index,
        bytes: start..end,
        item_cast,
        is_in_division: tokens[at.saturating_sub(1)..].iter().take(3).any(|token| **token == Token::Div),
        is_rounded: tokens.get(at + 1) == Some(&&Token::DoubleColon) || matches!(two_before, "round" | "cast"),
        is_row_count: two_before == "fetch",
    })
}

fn is_part_of_cast(token: &Token) -> bool {
    match token {
        Token::Word(word) => word.quote_style.is_none(),
        other => matches!(other, Token::DoubleColon | Token::Period),
    }
}

fn replace_each(
    text: &str,
    placeholders: &[Placeholder],
    mut replacement: impl FnMut(&Placeholder) -> String,
) -> String {
    let mut sql = String::new();
    let mut copied = 0;
    for placeholder in placeholders {
        sql += &text[copied..placeholder.bytes.start];
        sql += &replacement(placeholder);
        copied = placeholder.bytes.end;
    }
    sql + &text[copied..]
}

/// Returns the query with one item in each list, which is enough to infer types.
pub fn rewrite_to_describe(text: &str, placeholders: &[Placeholder]) -> String {
    replace_each(text, placeholders, |placeholder| match &placeholder.item_cast {
        Some(cast) => format!("ARRAY[${}{cast}]", placeholder.index + 1),
        None => text[placeholder.bytes.clone()].to_owned(),
    })
}

/// Each placeholder gets a copy of its value, so the total length is tested before any copy is made.
pub fn check_length(placeholders: &[Placeholder], parameters: &[Parameter]) -> Result {
    let length = |parameter: &Parameter| parameter.values().iter().map(|value| 2 + text_bytes(value)).sum::<usize>();
    let lengths = Vec::from_iter(parameters.iter().map(length));
    let total: usize = placeholders.iter().map(|placeholder| lengths[placeholder.index]).sum();
    if total > orq_catalog::MAX_SQL_BYTES {
        let message = "with its parameters, the SQL is past the limit of its length";
        return Err(PgError::new(sqlstate::PROGRAM_LIMIT_EXCEEDED, message));
    }
    Ok(())
}

/// Returns the cast that gives the value's literal the parameter's type, if it needs one. Otherwise a whole `numeric`,
/// a sum of `bigint`s or a `coalesce` with a NULL would be divided as an integer.
fn cast(value: &Value, ty: Type, placeholder: &Placeholder) -> &'static str {
    if placeholder.is_row_count {
        return "";
    }
    let needs_float = |size: f64| {
        let differs_from_decimal = placeholder.is_in_division || (placeholder.is_rounded && size.fract() == 0.5);
        differs_from_decimal && (size == 0.0 || DOUBLES.contains(&size))
    };
    match (value, ty) {
        (Value::Number(number), FLOAT4 | FLOAT8) if needs_float(number.to_f64().abs()) => "::float8",
        // A longer number is a decimal as it is written.
        (Value::Number(number), NUMERIC | FLOAT4 | FLOAT8) if number.scale == 0 && number.units.bits() < 64 => {
            "::numeric(19, 0)"
        }
        (Value::Number(_) | Value::Null, INT8) => "::bigint",
        (Value::Null, INT2 | INT4) => "::integer",
        (Value::Null, NUMERIC) => "::numeric(1, 0)",
        (Value::Null, FLOAT4 | FLOAT8) => "::float8",
        (Value::Null, BOOL) => "::boolean",
        (Value::Null, DATE) => "::date",
        (Value::Null, TIMESTAMP | TIMESTAMPTZ) => "::timestamp",
        _ => "",
    }
}

/// Returns the query with its placeholders numbered anew, and their values.
pub fn rewrite_to_run(
    text: &str,
    placeholders: &[Placeholder],
    parameters: &[Parameter],
    types: &[Type],
) -> (String, Vec<Value>) {
    let mut values = Vec::new();
    let sql = replace_each(text, placeholders, |placeholder| {
        let declared = types[placeholder.index];
        let ty = declared.element().unwrap_or(declared);
        let written_cast = placeholder.item_cast.as_deref().unwrap_or_default();
        let mut items = Vec::new();
        for value in parameters[placeholder.index].values() {
            values.push(value.clone());
            items.push(format!("${}{}{written_cast}", values.len(), cast(value, ty, placeholder)));
        }
        let items = items.join(", ");
        if placeholder.is_list() { format!("ARRAY[{items}]") } else { items + " " }
    });
    (sql, values)
}
