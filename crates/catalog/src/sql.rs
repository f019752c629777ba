//! Parses SQL text into syntax trees, within the limits.

use std::cell::Cell;

use orq_error::ErrorCode;
use sqlparser::ast::{Expr, Ident, SelectItem, Statement};
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan};

use crate::asof::mark_asof_joins;
use crate::error::SqlError;
use crate::limits::{self, MAX_CHAIN, MAX_NESTING, MAX_SQL_BYTES};
use crate::tokenizer::tokenizer;

/// Returns a name as PostgreSQL reads it: in lower case unless quoted.
pub fn normalize(ident: &Ident) -> String {
    if ident.quote_style.is_some() { ident.value.clone() } else { ident.value.to_ascii_lowercase() }
}

/// Runs `work` on a stack that fits any recursion over a tree within the limits. Untouched stack costs no memory.
pub fn with_deep_stack<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    const STACK_BYTES: usize = 512 << 20;
    thread_local!(static IS_DEEP: Cell<bool> = const { Cell::new(false) });
    if IS_DEEP.get() {
        return work();
    }
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().name("sql".into()).stack_size(STACK_BYTES).spawn_scoped(scope, || {
            IS_DEEP.set(true);
            work()
        });
        let outcome = thread.expect("the system has room for one more thread").join();
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Parses statements in PostgreSQL's dialect.
pub fn parse_sql(sql: &str) -> Result<Vec<Statement>, SqlError> {
    Ok(parse_located(sql)?.into_iter().map(|(statement, _)| statement).collect())
}

/// Parses statements, and returns each with the span of its first word.
pub fn parse_located(sql: &str) -> Result<Vec<(Statement, Span)>, SqlError> {
    let tokens = checked_tokens(sql)?;
    with_deep_stack(|| parse_statements(tokens))
}

/// Parses one expression, with nothing after it.
pub fn parse_expression(sql: &str) -> Result<Expr, SqlError> {
    let mut tokens = checked_tokens(sql)?;
    // The limits on a tree are those on a statement. The brackets keep any clause from following.
    tokens.splice(0..0, [Token::make_keyword("SELECT"), Token::LParen].map(TokenWithSpan::wrap));
    tokens.push(TokenWithSpan::wrap(Token::RParen));
    with_deep_stack(|| {
        if let [(Statement::Query(query), _)] = &parse_statements(tokens)?[..]
            && let Some(select) = query.body.as_select()
            && let [SelectItem::UnnamedExpr(expr @ Expr::Nested(_))] = &select.projection[..]
            && query.to_string() == format!("SELECT {expr}")
        {
            return Ok(expr.clone());
        }
        Err(SqlError::new("syntax error: expected one expression").code(ErrorCode::Syntax))
    })
}

fn checked_tokens(sql: &str) -> Result<Vec<TokenWithSpan>, SqlError> {
    if sql.len() > MAX_SQL_BYTES {
        return Err(SqlError::limit(format!("{} bytes of SQL are past the limit of {MAX_SQL_BYTES}", sql.len())));
    }
    let tokens = mark_asof_joins(move_null_treatments(spell_out_isnull(tokenize(sql)?)));
    limits::check_tokens(&tokens)?;
    orq_meter::hold(limits::parsing_bytes(&tokens));
    Ok(tokens)
}

fn parse_statements(tokens: Vec<TokenWithSpan>) -> Result<Vec<(Statement, Span)>, SqlError> {
    let mut parser = Parser::new(&PostgreSqlDialect {})
        .with_recursion_limit(MAX_CHAIN + 4 * MAX_NESTING)
        .with_tokens_with_locations(tokens);
    let mut statements = Vec::new();
    loop {
        while parser.consume_token(&Token::SemiColon) {}
        let first = parser.peek_token();
        if first.token == Token::EOF {
            return Ok(statements);
        }
        let statement = match parse_one(&mut parser) {
            Ok(statement) => statement,
            Err(error) => return Err(syntax_error(error, &parser.into_tokens()).at(first.span)),
        };
        limits::check_tree(&statement).map_err(|error| error.at(first.span))?;
        statements.push((statement, first.span));
    }
}

fn tokenize(sql: &str) -> Result<Vec<TokenWithSpan>, SqlError> {
    let mut tokens = Vec::new();
    let mut bytes = 0;
    let meter_token = |token| {
        bytes += size_of::<TokenWithSpan>();
        orq_meter::hold(bytes);
        token
    };
    let mut tokenizer = tokenizer(sql.trim_start_matches('\u{feff}'));
    tokenizer.tokenize_with_location_into_buf_with_mapper(&mut tokens, meter_token).map_err(|error| {
        let place = Span::new(error.location, error.location);
        SqlError::new(format!("syntax error: {}", error.message)).code(ErrorCode::Syntax).at(place)
    })?;
    Ok(tokens)
}

/// Rewrites `ISNULL` as `IS NULL`. The parser would take the one in `SELECT x ISNULL` for an alias.
fn spell_out_isnull(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    if !tokens.iter().any(|token| is_word(&token.token, "isnull")) {
        return tokens;
    }
    let mut spelled = Vec::with_capacity(tokens.len());
    let mut expects_name = false;
    for token in tokens {
        let is_operator = is_word(&token.token, "isnull") && !expects_name;
        if !matches!(token.token, Token::Whitespace(_)) {
            expects_name = is_word(&token.token, "as") || token.token == Token::Period;
        }
        if is_operator {
            for keyword in ["IS", "NULL"] {
                spelled.push(TokenWithSpan::new(Token::make_keyword(keyword), token.span));
            }
        } else {
            spelled.push(token);
        }
    }
    spelled
}

/// Rewrites `lag(x IGNORE NULLS)` as `lag(x) IGNORE NULLS`, which is the one spelling that the parser takes.
fn move_null_treatments(mut tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut two_before: [Option<usize>; 2] = [None; 2];
    for at in 0..tokens.len() {
        if matches!(tokens[at].token, Token::Whitespace(_)) {
            continue;
        }
        if let [Some(verb), Some(nulls)] = two_before
            && tokens[at].token == Token::RParen
            && is_word(&tokens[nulls].token, "nulls")
            && (is_word(&tokens[verb].token, "ignore") || is_word(&tokens[verb].token, "respect"))
        {
            tokens[verb..=at].rotate_right(1);
            two_before = [None; 2];
        } else {
            two_before = [two_before[1], Some(at)];
        }
    }
    tokens
}

pub(crate) fn is_word(token: &Token, name: &str) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(name))
}

fn parse_one(parser: &mut Parser<'_>) -> Result<Statement, ParserError> {
    let statement = parser.parse_statement()?;
    match parser.peek_token() {
        TokenWithSpan { token: Token::SemiColon | Token::EOF, .. } => Ok(statement),
        found => parser.expected("end of statement", found),
    }
}

/// Rewords the parser's error, and points it at the token that it is about.
fn syntax_error(error: ParserError, tokens: &[TokenWithSpan]) -> SqlError {
    let (ParserError::ParserError(message) | ParserError::TokenizerError(message)) = error else {
        return limits::too_nested();
    };
    let mut words = tokens.iter().filter(|token| !matches!(token.token, Token::Whitespace(_)));
    let (text, token) = match split_location(&message) {
        Some((text, start)) => (text, words.find(|token| token.span.start >= start)),
        None => (message.as_str(), words.next_back().filter(|_| message.ends_with("EOF"))),
    };
    let text = text.replacen("Expected:", "expected", 1).replace("found: EOF", "found the end of the text");
    let text: String = text.replacen("found:", "found", 1).chars().take(300).collect();
    SqlError::new(format!("syntax error: {text}"))
        .code(ErrorCode::Syntax)
        .at(token.map_or(Span::empty(), |token| token.span))
}

/// The parser tells the location only at the end of its message.
fn split_location(message: &str) -> Option<(&str, Location)> {
    let (text, place) = message.rsplit_once(" at Line: ")?;
    let (line, column) = place.split_once(", Column: ")?;
    Some((text, Location::new(line.parse().ok()?, column.parse().ok()?)))
}
