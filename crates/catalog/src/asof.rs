//! Lets the parser read DuckDB's `ASOF [LEFT] JOIN t ON ...`.
//!
//! The parser knows only `ASOF JOIN t MATCH_CONDITION (...) ON ...`. So the tokens are rewritten to that, with a mark
//! for the kind of the join as the match condition.

use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::sql::is_word;

/// The mark of an `ASOF JOIN`.
pub const ASOF_INNER: &str = "inner";
/// The mark of an `ASOF LEFT JOIN`.
pub const ASOF_LEFT: &str = "left";

/// After these words comes a name or a value, so `asof` there is a table or a column.
const BEFORE_NAMES: [&str; 10] = ["from", "join", "as", "on", "and", "or", "not", "between", "like", "ilike"];

/// An `ASOF JOIN` whose `ON` or `USING` is still to come.
struct OpenJoin {
    depth: usize,
    mark: &'static str,
}

pub(crate) fn mark_asof_joins(mut tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    if !tokens.iter().any(|token| is_word(&token.token, "asof")) {
        return tokens;
    }
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    let mut marked: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    let mut open: Vec<OpenJoin> = Vec::new();
    let mut depth = 0usize;
    let mut rest = &tokens[..];
    while let [token, after @ ..] = rest {
        rest = after;
        match &token.token {
            Token::LParen => depth += 1,
            Token::RParen => depth = depth.saturating_sub(1),
            Token::SemiColon => open.clear(),
            word if is_word(word, "asof") && marked.last().is_some_and(|last| may_end_table(&last.token)) => {
                if let Some((mark, from_join)) = kind_of_join(after) {
                    open.push(OpenJoin { depth, mark });
                    rest = from_join;
                }
            }
            word if ["on", "using", "match_condition"].iter().any(|name| is_word(word, name)) => {
                if let Some(join) = open.pop_if(|join| join.depth == depth)
                    && !is_word(word, "match_condition")
                {
                    let mark = Token::SingleQuotedString(join.mark.to_owned());
                    let clause = [Token::make_keyword("MATCH_CONDITION"), Token::LParen, mark, Token::RParen];
                    marked.extend(clause.map(|added| TokenWithSpan::new(added, token.span)));
                }
            }
            _ => {}
        }
        marked.push(token.clone());
    }
    marked
}

/// Whether a table, or the condition of a join, can end in this token.
fn may_end_table(token: &Token) -> bool {
    match token {
        Token::Word(_) => !BEFORE_NAMES.iter().any(|name| is_word(token, name)),
        Token::RParen | Token::RBracket | Token::Number(..) | Token::SingleQuotedString(_) | Token::Placeholder(_) => {
            true
        }
        _ => false,
    }
}

/// Reads the words between `ASOF` and `JOIN`. Returns their mark, and the tokens from the `JOIN` on.
fn kind_of_join(tokens: &[TokenWithSpan]) -> Option<(&'static str, &[TokenWithSpan])> {
    let kinds: [(&[&str], &str); 4] = [
        (&["join"], ASOF_INNER),
        (&["inner", "join"], ASOF_INNER),
        (&["left", "join"], ASOF_LEFT),
        (&["left", "outer", "join"], ASOF_LEFT),
    ];
    kinds.into_iter().find_map(|(words, mark)| {
        let written = tokens.get(..words.len())?;
        let is_written = written.iter().zip(words).all(|(token, word)| is_word(&token.token, word));
        is_written.then(|| (mark, &tokens[words.len() - 1..]))
    })
}
