//! Decides from a statement's tokens whether the catalog answers it, or the engine.

use orq_engine::Table;
use sqlparser::tokenizer::Token;

use super::storage::has_table;
use super::translate::{is_helper_function, is_keyword_function, reads_catalog};
use crate::sql::script::StatementText;

/// Returns whether a statement names one of the catalog's tables or functions, or is a connection pool's `SELECT 1`.
pub fn answers(text: &StatementText, tables: &[Table]) -> bool {
    let words = text.words();
    let tokens = text.tokens();
    if words == ["select", "1"] && matches!(tokens[1], Token::Number(..)) {
        return true;
    }
    let is_query = words.first().is_some_and(|first| matches!(&**first, "select" | "with" | "values" | "("));
    if !is_query {
        return false;
    }
    let names_table = tables.iter().any(|table| words.contains(&table.name));
    // Beside a table these are the analyst's name, which the engine knows.
    let is_analyst = |word: &str| names_table && matches!(word, "current_user" | "session_user");
    let names_catalog = (0..words.len())
        .any(|at| !is_analyst(&words[at]) && starts_with_catalog_name(&tokens[at..], &words[at..], tables));
    let calls_helper = (1..words.len()).any(|at| *tokens[at] == Token::LParen && is_helper_function(&words[at - 1]));
    names_catalog || (calls_helper && !names_table)
}

fn starts_with_catalog_name(tokens: &[&Token], words: &[String], tables: &[Table]) -> bool {
    if !matches!(tokens[0], Token::Word(_)) {
        return false;
    }
    let name = words[0].as_str();
    match tokens.get(1) {
        Some(Token::LParen) if name.starts_with("pg_") || reads_catalog(name) => true,
        Some(Token::Period) if name == "information_schema" => true,
        Some(Token::Period) if name == "pg_catalog" => words.get(2).is_some_and(|next| next.starts_with("pg_")),
        _ if name.starts_with("pg_") => has_table(name) && !is_in_schema(name, tables),
        _ if name == "regclass" || name == "regtype" => !is_in_schema(name, tables),
        _ => name != "user" && is_keyword_function(name) && !is_in_schema(name, tables),
    }
}

/// Returns whether a table or a column of the schema has this name, which then hides the catalog's.
fn is_in_schema(name: &str, tables: &[Table]) -> bool {
    tables.iter().any(|table| table.name == name || table.columns.iter().any(|column| column.name == name))
}
