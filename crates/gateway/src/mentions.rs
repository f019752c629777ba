//! Where a query names its parameters. The engine takes single values and types them as literals, so a list's
//! placeholder becomes one for each item, and a float's gets a cast in a division. No value enters the text here.

use std::ops::Range;

use orq_engine::Value;
use sqlparser::tokenizer::Token;

use crate::decode::Parameter;
use crate::fault::{Fault, PAST_LIMIT, Result};
use crate::script::Piece;
use crate::types::{FLOAT4, FLOAT8, Type};

/// Beyond these, the engine's `DOUBLE PRECISION` would lose a float, which then stays an exact decimal.
const DOUBLES: Range<f64> = 1e-12..1e15;

pub struct Mention {
    /// 0 for `$1`.
    pub place: usize,
    /// In the statement's text.
    bytes: Range<usize>,
    /// For `ANY ($1)` and `ALL ($1::type[])`: nothing, or the cast of each item.
    pub list: Option<String>,
    /// Only there does a decimal keep fewer digits than a float. Elsewhere a plain constant may be needed.
    is_in_division: bool,
}

pub fn find(piece: &Piece) -> Vec<Mention> {
    let (tokens, words) = (Vec::from_iter(piece.tokens()), piece.words());
    let mention = |at: usize| {
        let Token::Placeholder(name) = tokens[at] else { return None };
        let place = usize::from(name.strip_prefix('$')?.parse::<u16>().ok()?).checked_sub(1)?;
        let (start, own_end) = (piece.offset(at), piece.offset(at) + name.len());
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
        Some(Mention { place, bytes: start..end, list, is_in_division })
    };
    (0..tokens.len()).filter_map(mention).collect()
}

fn rewritten(text: &str, mentions: &[Mention], mut write: impl FnMut(&Mention) -> String) -> String {
    let (mut sql, mut from) = (String::new(), 0);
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

/// The query with its placeholders numbered anew, and their values.
pub fn to_run(text: &str, mentions: &[Mention], parameters: &[Parameter], types: &[Type]) -> (String, Vec<Value>) {
    let mut values = Vec::new();
    let sql = rewritten(text, mentions, |Mention { place, list, is_in_division, .. }| {
        let (ty, cast) = (types[*place].element().unwrap_or(types[*place]), list.as_deref().unwrap_or_default());
        let placeholders = parameters[*place].values().iter().map(|value| {
            let is_double = |size: f64| matches!(ty, FLOAT4 | FLOAT8) && (size == 0.0 || DOUBLES.contains(&size));
            let (value, own_cast) = match value {
                Value::Number(number) if *is_in_division && is_double(number.to_f64().abs()) => {
                    (value.clone(), "::float8")
                }
                // Without a point, it would be divided as an integer.
                Value::Number(number) if ty.is_fractional() && number.scale == 0 => (number.round(1).into(), ""),
                _ => (value.clone(), ""),
            };
            values.push(value);
            format!("${}{own_cast}{cast}", values.len())
        });
        let placeholders = Vec::from_iter(placeholders).join(", ");
        if list.is_some() { format!("ARRAY[{placeholders}]") } else { placeholders + " " }
    });
    (sql, values)
}
