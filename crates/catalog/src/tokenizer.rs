//! Cuts SQL into tokens.

use std::any::TypeId;

use sqlparser::dialect::{Dialect, PostgreSqlDialect};
use sqlparser::tokenizer::Tokenizer;

/// Returns a tokenizer for PostgreSQL's SQL.
pub fn tokenizer(sql: &str) -> Tokenizer<'_> {
    Tokenizer::new(&TokenDialect, sql)
}

/// PostgreSQL's dialect, in which a sign or a comment also ends an operator. `sqlparser` would read `<>-` as one.
#[derive(Debug)]
struct TokenDialect;

macro_rules! as_in_postgresql {
    ($($question:ident($($character:ident)?),)*) => {
        $(fn $question(&self $(, $character: char)?) -> bool {
            PostgreSqlDialect {}.$question($($character)?)
        })*
    };
}

impl Dialect for TokenDialect {
    fn dialect(&self) -> TypeId {
        PostgreSqlDialect {}.dialect()
    }

    fn is_custom_operator_part(&self, character: char) -> bool {
        !matches!(character, '+' | '-' | '/') && PostgreSqlDialect {}.is_custom_operator_part(character)
    }

    // These are all the other questions of the tokenizer to which PostgreSQL has an answer of its own.
    as_in_postgresql! {
        is_delimited_identifier_start(character),
        is_identifier_start(character),
        is_identifier_part(character),
        supports_copy_from_stdin_data(),
        supports_geometric_types(),
        supports_nested_comments(),
        supports_non_decimal_integer_literals(),
        supports_numeric_literal_underscores(),
        supports_string_escape_constant(),
        supports_tilde_like_match_operator(),
        supports_unicode_string_literal(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_tokens_are_those_of_postgresql() {
        let sql = "SELECT \"é\", é$1, E'\\'', U&'\\00e9', B'1', 0x1f, 1_000, $$a$$ /* /* */ */ ~~* <-> <*> -- a\r b";
        assert_eq!(tokenizer(sql).tokenize().unwrap(), Tokenizer::new(&PostgreSqlDialect {}, sql).tokenize().unwrap());
    }
}
