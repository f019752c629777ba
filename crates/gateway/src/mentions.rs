//! Where a query names its parameters. The engine takes single values and types them as literals, so a list's
//! placeholder becomes one for each item, and a value whose literal has another type than the parameter gets a cast.
//! No value enters the text here.

use std::ops::Range;

use orq_engine::Value;
use sqlparser::tokenizer::Token;

use crate::decode::Parameter;
use crate::fault::{Fault, PAST_LIMIT, Result};
use crate::script::Piece;
use crate::types::{BOOL, DATE, FLOAT4, FLOAT8, INT2, INT4, INT8, NUMERIC, TIMESTAMP, Type};

/// Beyond these, the engine's `DOUBLE PRECISION` would lose a float, which then stays an exact decimal.
const DOUBLES: Range<f64> = 1e-12..1e15;

pub struct Mention {
    /// 0 for `$1`.
    pub place: usize,
    /// In the statement's text.
    bytes: Range<usize>,
    /// For `ANY ($1)` and `ALL ($1::type[])`: nothing, or the cast of each item.
    pub list: Option<String>,
    /// Only there does a decimal keep fewer digits than a float. Elsewhere it is the more exact of the two.
    is_in_division: bool,
    /// It is rounded or cast, where half of a float goes to the even neighbour, and half of a decimal away from zero.
    is_rounded: bool,
    /// After `FETCH FIRST`, the parser takes no cast.
    is_row_count: bool,
}

pub fn find(piece: &Piece) -> Vec<Mention> {
    let tokens = Vec::from_iter(piece.tokens());
    let words = piece.words();
    let mention = |at: usize| {
        let Token::Placeholder(name) = tokens[at] else { return None };
        let place = usize::from(name.strip_prefix('$')?.parse::<u16>().ok()?).checked_sub(1)?;
        let start = piece.offset(at);
        let own_end = piece.offset(at) + name.len();
        let is_quantified =
            at >= 2 && matches!(&*words[at - 2], "any" | "some" | "all") && *tokens[at - 1] == Token::LParen;
        let is_of_type = |token: &&&Token| match token {
            Token::Word(word) => word.quote_style.is_none(),
            other => matches!(other, Token::DoubleColon | Token::Period),
        };
        let after = at + 1 + tokens[at + 1..].iter().take_while(is_of_type).count();
        let (end, list) = match tokens[after..] {
            [Token::RParen, ..] if is_quantified && after == at + 1 => (own_end, Some(String::new())),
            [Token::LBracket, Token::RBracket, Token::RParen, ..] if is_quantified => {
                (piece.offset(after + 2), Some(format!(" {}", words[at + 1..after].join(" "))))
            }
            _ => (own_end, None),
        };
        let is_in_division = tokens[at.saturating_sub(1)..].iter().take(3).any(|token| **token == Token::Div);
        let is_rounded =
            tokens.get(at + 1) == Some(&&Token::DoubleColon) || at >= 2 && matches!(&*words[at - 2], "round" | "cast");
        let is_row_count = at >= 2 && words[at - 2] == "fetch";
        Some(Mention { place, bytes: start..end, list, is_in_division, is_rounded, is_row_count })
    };
    (0..tokens.len()).filter_map(mention).collect()
}

fn rewritten(text: &str, mentions: &[Mention], mut write: impl FnMut(&Mention) -> String) -> String {
    let mut sql = String::new();
    let mut from = 0;
    for mention in mentions {
        sql += &text[from..mention.bytes.start];
        sql += &write(mention);
        from = mention.bytes.end;
    }
    sql + &text[from..]
}

/// The query with one item in each list.
pub fn to_describe(text: &str, mentions: &[Mention]) -> String {
    rewritten(text, mentions, |Mention { place, bytes, list, .. }| match list {
        Some(cast) => format!("ARRAY[${}{cast}]", place + 1),
        None => text[bytes.clone()].to_owned(),
    })
}

pub fn text_bytes(value: &Value) -> usize {
    if let Value::Text(text) = value { text.len() } else { 0 }
}

/// Each mention gets a copy of its value, so the length is tested before any is made.
pub fn check_length(mentions: &[Mention], parameters: &[Parameter]) -> Result<()> {
    let length = |parameter: &Parameter| parameter.values().iter().map(|value| 2 + text_bytes(value)).sum::<usize>();
    let lengths = Vec::from_iter(parameters.iter().map(length));
    match mentions.iter().map(|mention| lengths[mention.place]).sum::<usize>() {
        0..=orq_catalog::MAX_SQL_BYTES => Ok(()),
        _ => Err(Fault::new(PAST_LIMIT, "with its parameters, the SQL is past the limit of its length")),
    }
}

/// The cast that gives the value's literal the parameter's type, if it needs one. Otherwise a whole `numeric`, a sum of
/// `bigint`s or a `coalesce` with a NULL would be divided as an integer.
fn cast(value: &Value, ty: Type, mention: &Mention) -> &'static str {
    let needs_float = |size: f64| {
        let differs_from_decimal = mention.is_in_division || (mention.is_rounded && size.fract() == 0.5);
        differs_from_decimal && (size == 0.0 || DOUBLES.contains(&size))
    };
    match (value, ty) {
        _ if mention.is_row_count => "",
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
        (Value::Null, TIMESTAMP) => "::timestamp",
        _ => "",
    }
}

/// The query with its placeholders numbered anew, and their values.
pub fn to_run(text: &str, mentions: &[Mention], parameters: &[Parameter], types: &[Type]) -> (String, Vec<Value>) {
    let mut values = Vec::new();
    let sql = rewritten(text, mentions, |mention| {
        let ty = types[mention.place].element().unwrap_or(types[mention.place]);
        let written_cast = mention.list.as_deref().unwrap_or_default();
        let mut placeholders = Vec::new();
        for value in parameters[mention.place].values() {
            values.push(value.clone());
            placeholders.push(format!("${}{}{written_cast}", values.len(), cast(value, ty, mention)));
        }
        let placeholders = placeholders.join(", ");
        if mention.list.is_some() { format!("ARRAY[{placeholders}]") } else { placeholders + " " }
    });
    (sql, values)
}
