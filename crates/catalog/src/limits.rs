//! Stated limits on SQL. Those on its shape are checked on the tokens, before anything recurses.

use sqlparser::ast::Statement;
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::error::SqlError;
use crate::walk::{Node, walk};

/// Bytes of SQL in one text.
pub const MAX_SQL_BYTES: usize = 1 << 20;
/// Brackets and `CASE`s inside each other.
pub const MAX_NESTING: usize = 200;
/// The sum over all tokens of their nesting. The parser may read a token again for each bracket around it.
pub const MAX_NESTED_TOKENS: usize = 4_000_000;
/// Operators applied to each other's results, as in `a + b + c`.
pub const MAX_CHAIN: usize = 2000;
/// Bytes in a name. A table's name is copied into each of its columns.
const MAX_NAME_BYTES: usize = 4096;
/// Columns in a table.
pub const MAX_COLUMNS: usize = 1000;
/// Bytes in a text value.
pub const MAX_TEXT_BYTES: u32 = 4096;
/// Digits in a `DECIMAL`.
pub const MAX_PRECISION: u32 = 38;

/// About the bytes of syntax tree for a token, and for one that starts a statement, a query or a join.
const TREE_BYTES_FOR_TOKEN: usize = 400;
const TREE_BYTES_FOR_CLAUSE: usize = 4000;

/// About the bytes that parsing these tokens holds. The parser cannot be stopped midway, so this is counted first.
pub(crate) fn parsing_bytes(tokens: &[TokenWithSpan]) -> usize {
    let mut bytes = size_of_val(tokens);
    let mut brackets_before = 0;
    for TokenWithSpan { token, .. } in tokens {
        let keyword = if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword };
        bytes += match (token, keyword) {
            (Token::Whitespace(_), _) => continue,
            (Token::SemiColon, _) | (_, Keyword::JOIN) => TREE_BYTES_FOR_CLAUSE,
            // Each bracket around a query is a query too.
            (_, Keyword::SELECT | Keyword::VALUES | Keyword::WITH | Keyword::TABLE) => {
                (1 + brackets_before) * TREE_BYTES_FOR_CLAUSE
            }
            _ => TREE_BYTES_FOR_TOKEN,
        };
        brackets_before = if *token == Token::LParen { brackets_before + 1 } else { 0 };
    }
    bytes
}

/// What a token separates, from the loosest binding to the tightest.
#[derive(Clone, Copy, PartialEq)]
enum Tier {
    SetOperation,
    Item,
    Or,
    And,
    Operator,
}

/// Estimates the depth of the tree between one pair of brackets.
#[derive(Default)]
struct Level {
    /// For each tier: the operators in the open chain, and its deepest finished operand.
    chains: [(usize, usize); 5],
    in_between: bool,
    is_case: bool,
}

impl Level {
    fn depth_from(&self, tier: usize) -> usize {
        self.chains[tier..].iter().rev().fold(0, |inner, (operators, operand)| operators + inner.max(*operand))
    }

    fn separate(&mut self, tier: Tier) {
        let at = tier as usize;
        self.chains[at].1 = self.chains[at].1.max(self.depth_from(at + 1));
        self.chains[at].0 += usize::from(tier != Tier::Item);
        self.chains[at + 1..].fill((0, 0));
    }

    fn tier(&mut self, token: &Token) -> Option<Tier> {
        use Keyword as K;
        match token {
            Token::Word(word) => match word.keyword {
                K::UNION | K::INTERSECT | K::EXCEPT | K::MINUS | K::JOIN => Some(Tier::SetOperation),
                K::WHEN | K::THEN | K::ELSE => Some(Tier::Item),
                K::OR => Some(Tier::Or),
                K::AND => (!std::mem::take(&mut self.in_between)).then_some(Tier::And),
                K::BETWEEN => {
                    self.in_between = true;
                    Some(Tier::Operator)
                }
                K::NOT | K::IS | K::IN | K::LIKE | K::ILIKE | K::SIMILAR | K::AT | K::COLLATE => Some(Tier::Operator),
                _ => None,
            },
            Token::Comma => Some(Tier::Item),
            Token::Number(..) | Token::SingleQuotedString(_) | Token::Period | Token::SemiColon => None,
            _ => Some(Tier::Operator),
        }
    }
}

pub(crate) fn check_tokens(tokens: &[TokenWithSpan]) -> Result<(), SqlError> {
    let mut outer: Vec<Level> = Vec::new();
    let mut level = Level::default();
    let mut nested_tokens = 0;
    for TokenWithSpan { token, span } in tokens {
        let is = |keyword| matches!(token, Token::Word(word) if word.keyword == keyword);
        match token {
            Token::Whitespace(_) => continue,
            Token::Word(word) if word.value.len() > MAX_NAME_BYTES => {
                return Err(SqlError::limit(format!("this name is past the limit of {MAX_NAME_BYTES} bytes")).at(*span));
            }
            Token::SemiColon if outer.is_empty() => level = Level::default(),
            _ if matches!(token, Token::LParen | Token::LBracket | Token::LBrace) || is(Keyword::CASE) => {
                if *token == Token::LBracket {
                    level.separate(Tier::Operator);
                }
                outer.push(std::mem::replace(&mut level, Level { is_case: is(Keyword::CASE), ..Level::default() }));
            }
            _ if matches!(token, Token::RParen | Token::RBracket | Token::RBrace)
                || (level.is_case && is(Keyword::END)) =>
            {
                let depth = level.depth_from(0);
                level = outer.pop().unwrap_or_default();
                let operand = &mut level.chains[Tier::Operator as usize].1;
                *operand = depth.max(*operand);
            }
            _ => {
                if let Some(tier) = level.tier(token) {
                    level.separate(tier);
                }
            }
        }
        if outer.len() > MAX_NESTING {
            return Err(too_nested().at(*span));
        }
        nested_tokens += outer.len();
        if nested_tokens > MAX_NESTED_TOKENS {
            let message = format!("the SQL's length times its nesting is past the limit of {MAX_NESTED_TOKENS} tokens");
            return Err(SqlError::limit(message).at(*span));
        }
        if level.depth_from(0) > MAX_CHAIN {
            return Err(chain_too_long().at(*span));
        }
    }
    Ok(())
}

/// Catches chains that the tokens hide, such as those whose operands are keywords used as names.
pub(crate) fn check_tree(statement: &Statement) -> Result<(), SqlError> {
    walk(statement, |node| match node {
        Node::Expr(_, depth) if depth > MAX_CHAIN + 2 * MAX_NESTING => Err(chain_too_long()),
        _ => Ok(()),
    })
}

pub(crate) fn too_nested() -> SqlError {
    SqlError::limit(format!("the statement is nested past the limit of {MAX_NESTING} levels"))
}

fn chain_too_long() -> SqlError {
    SqlError::limit(format!("a chain of operators is past the limit of {MAX_CHAIN}"))
        .help("an IN list or VALUES may be longer than a chain of ORs or UNIONs")
}
