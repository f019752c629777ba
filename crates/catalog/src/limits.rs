//! The stated limits on SQL. Those on its shape are checked on the tokens, before anything recurses.

use sqlparser::ast::Statement;
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::error::SqlError;
use crate::walk::{SyntaxNode, walk};

/// The most bytes of SQL in one text.
pub const MAX_SQL_BYTES: usize = 1 << 20;
/// The most brackets and `CASE`s inside each other.
pub const MAX_NESTING: usize = 200;
/// The most that the nesting of all tokens may add up to. The parser may read a token again for each bracket around it.
pub const MAX_NESTED_TOKENS: usize = 4_000_000;
/// The most operators applied to each other's results, as in `a + b + c`.
pub const MAX_CHAIN: usize = 2000;
/// The most bytes in a name. A table's name is copied into each of its columns.
const MAX_NAME_BYTES: usize = 4096;
/// The most columns in a table.
pub const MAX_COLUMNS: usize = 1000;
/// The most bytes in a text value.
pub const MAX_TEXT_BYTES: u32 = 4096;
/// The most digits in a `DECIMAL`.
pub const MAX_PRECISION: u32 = 38;

/// The syntax tree takes about these bytes for a token, and for one that starts a statement, a query or a join.
const TREE_BYTES_FOR_TOKEN: usize = 400;
const TREE_BYTES_FOR_CLAUSE: usize = 4000;

/// Estimates the bytes that parsing these tokens holds. The parser cannot be stopped midway, so this is counted first.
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
enum Precedence {
    SetOperation,
    Item,
    Or,
    And,
    Operator,
}

/// A chain of operators of one precedence that has not ended yet.
#[derive(Clone, Copy, Default)]
struct OpenChain {
    operators: usize,
    deepest_operand: usize,
}

/// Estimates the depth of the tree between one pair of brackets.
#[derive(Default)]
struct BracketLevel {
    /// There is a chain for each [`Precedence`].
    chains: [OpenChain; 5],
    /// The next `AND` belongs to a `BETWEEN`.
    in_between: bool,
    /// The brackets are `CASE` and `END`.
    is_case: bool,
}

impl BracketLevel {
    /// Returns the depth of the chains from this index on.
    fn depth_from(&self, loosest: usize) -> usize {
        let mut depth = 0;
        for chain in self.chains[loosest..].iter().rev() {
            depth = chain.operators + depth.max(chain.deepest_operand);
        }
        depth
    }

    fn add_operand(&mut self, precedence: Precedence, depth: usize) {
        let chain = &mut self.chains[precedence as usize];
        chain.deepest_operand = chain.deepest_operand.max(depth);
    }

    /// Counts a separator, which ends all chains that bind more tightly.
    fn separate(&mut self, precedence: Precedence) {
        let at = precedence as usize;
        self.add_operand(precedence, self.depth_from(at + 1));
        // The items of a list stand side by side, and add no depth.
        if precedence != Precedence::Item {
            self.chains[at].operators += 1;
        }
        self.chains[at + 1..].fill(OpenChain::default());
    }

    /// Returns the token's precedence, if it is a separator.
    fn classify(&mut self, token: &Token) -> Option<Precedence> {
        use Keyword as K;
        match token {
            Token::Word(word) => match word.keyword {
                K::UNION | K::INTERSECT | K::EXCEPT | K::MINUS | K::JOIN => Some(Precedence::SetOperation),
                K::WHEN | K::THEN | K::ELSE => Some(Precedence::Item),
                K::OR => Some(Precedence::Or),
                K::AND if self.in_between => {
                    self.in_between = false;
                    None
                }
                K::AND => Some(Precedence::And),
                K::BETWEEN => {
                    self.in_between = true;
                    Some(Precedence::Operator)
                }
                K::NOT | K::IS | K::IN | K::LIKE | K::ILIKE | K::SIMILAR | K::AT | K::COLLATE => {
                    Some(Precedence::Operator)
                }
                _ => None,
            },
            Token::Comma => Some(Precedence::Item),
            Token::Number(..) | Token::SingleQuotedString(_) | Token::Period | Token::SemiColon => None,
            _ => Some(Precedence::Operator),
        }
    }
}

/// Refuses SQL whose names, nesting or chains of operators are past their limits.
pub(crate) fn check_tokens(tokens: &[TokenWithSpan]) -> Result<(), SqlError> {
    let mut outer: Vec<BracketLevel> = Vec::new();
    let mut level = BracketLevel::default();
    let mut nested_tokens = 0;
    for TokenWithSpan { token, span } in tokens {
        let is = |keyword| matches!(token, Token::Word(word) if word.keyword == keyword);
        let opens = matches!(token, Token::LParen | Token::LBracket | Token::LBrace) || is(Keyword::CASE);
        let closes =
            matches!(token, Token::RParen | Token::RBracket | Token::RBrace) || (level.is_case && is(Keyword::END));
        match token {
            Token::Whitespace(_) => continue,
            Token::Word(word) if word.value.len() > MAX_NAME_BYTES => {
                return Err(SqlError::limit(format!("this name is past the limit of {MAX_NAME_BYTES} bytes")).at(*span));
            }
            Token::SemiColon if outer.is_empty() => level = BracketLevel::default(),
            _ if opens => {
                // A subscript applies to what stands before it.
                if *token == Token::LBracket {
                    level.separate(Precedence::Operator);
                }
                outer.push(level);
                level = BracketLevel { is_case: is(Keyword::CASE), ..BracketLevel::default() };
            }
            _ if closes => {
                let depth = level.depth_from(0);
                level = outer.pop().unwrap_or_default();
                level.add_operand(Precedence::Operator, depth);
            }
            _ => {
                if let Some(precedence) = level.classify(token) {
                    level.separate(precedence);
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
        SyntaxNode::Expr { depth, .. } if depth > MAX_CHAIN + 2 * MAX_NESTING => Err(chain_too_long()),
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
