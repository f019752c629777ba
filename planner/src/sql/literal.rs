//! Names and values written as SQL, each so that it is read back as one name or one value whatever it holds.
//!
//! Parties plan from SQL text alone, so this is how a program's parameters reach them and their audit logs.

use std::ops::Range;

use orq_catalog::{SqlError, SqlType, Value, tokenizer};
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Location, Token};

use super::script::Script;
use super::syntax::parameter_index;

/// No number can be written with more digits after the point.
const MAX_SCALE: u32 = 1000;

/// Writes a name as a quoted identifier.
pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Writes a value as a literal. Its brackets keep it from joining its neighbours, and a number from naming a column in
/// an `ORDER BY`.
pub fn literal(value: &Value) -> Result<String, SqlError> {
    let fits =
        |ty: SqlType, units: i64| ty.unit_range().is_some_and(|(low, high)| (low..=high).contains(&units.into()));
    Ok(match value {
        Value::Null | Value::Boolean(_) => format!("({value})"),
        Value::Number(number) if number.scale <= MAX_SCALE => format!("({number})"),
        Value::Number(_) => return Err(SqlError::new(format!("a number has over {MAX_SCALE} digits after the point"))),
        Value::Text(text) => format!("('{}')", text.replace('\'', "''")),
        Value::Date(days) if fits(SqlType::Date, (*days).into()) => format!("(DATE '{value}')"),
        Value::Timestamp(micros) if fits(SqlType::Timestamp, *micros) => format!("(TIMESTAMP '{value}')"),
        _ => return Err(SqlError::new("a date or timestamp is outside the years 1 to 9999")),
    })
}

/// What a program gives for one `$n`.
#[derive(Clone, Debug)]
pub enum Parameter {
    One(Value),
    /// A list stands in `ANY($n)` or `ALL($n)`.
    List(Vec<Value>),
}

impl Parameter {
    pub fn values(&self) -> &[Value] {
        match self {
            Parameter::One(value) => std::slice::from_ref(value),
            Parameter::List(items) => items,
        }
    }
}

/// One `$n` in a script.
struct ParameterMention {
    statement: usize,
    position: usize,
    bytes: Range<usize>,
    /// Whether it follows `FETCH FIRST`, where the parser takes no brackets.
    is_bare: bool,
    /// Whether it follows `ANY(` or `ALL(`.
    takes_list: bool,
}

/// Finds each `$n` in SQL that has been parsed.
fn mentions(sql: &str) -> Vec<ParameterMention> {
    let text = sql.trim_start_matches('\u{feff}');
    let tokens = tokenizer(text).tokenize_with_location().unwrap_or_default();
    let mut characters = text.chars();
    let mut here = Location::new(1, 1);
    let mut byte = sql.len() - text.len();
    let mut mentions = Vec::new();
    let mut statement = 0;
    let mut before = &Token::SemiColon;
    let mut two_before = &Token::SemiColon;
    for token in tokens.iter().filter(|token| !matches!(token.token, Token::Whitespace(_))) {
        if token.token == Token::SemiColon && *before != Token::SemiColon {
            statement += 1;
        }
        if let Token::Placeholder(written) = &token.token
            && let Some(position) = parameter_index(written)
        {
            while here < token.span.start
                && let Some(character) = characters.next()
            {
                byte += character.len_utf8();
                here = if character == '\n' {
                    Location::new(here.line + 1, 1)
                } else {
                    Location::new(here.line, here.column + 1)
                };
            }
            let is_bare = matches!(before, Token::Word(word) if matches!(word.keyword, Keyword::FIRST | Keyword::NEXT));
            let takes_list = *before == Token::LParen
                && matches!(two_before, Token::Word(word) if matches!(word.keyword, Keyword::ANY | Keyword::SOME | Keyword::ALL));
            if sql[byte..].starts_with(written) {
                let bytes = byte..byte + written.len();
                mentions.push(ParameterMention { statement, position, bytes, is_bare, takes_list });
            }
        }
        two_before = before;
        before = &token.token;
    }
    mentions
}

/// Returns the highest `$n` of each statement of `script`, which was parsed from `sql`.
pub fn count_parameters(sql: &str, script: &Script) -> Vec<usize> {
    let mut counts = vec![0; script.statements.len()];
    for ParameterMention { statement, position, .. } in mentions(sql) {
        if let Some(count) = counts.get_mut(statement) {
            *count = (position + 1).max(*count);
        }
    }
    counts
}

/// Returns the script with `values[0]` in the place of each `$1`, and so on.
pub fn with_literals(sql: &str, values: &[Value]) -> Result<String, SqlError> {
    with_parameters(sql, &Vec::from_iter(values.iter().cloned().map(Parameter::One)))
}

/// Like [`with_literals`], but a parameter may be a list.
pub fn with_parameters(sql: &str, values: &[Parameter]) -> Result<String, SqlError> {
    // Only where the parser takes a parameter may a value stand.
    Script::parse(sql)?;
    let mentions = mentions(sql);
    let wanted = mentions.iter().map(|mention| mention.position + 1).max().unwrap_or(0);
    if wanted != values.len() {
        let plural = if wanted == 1 { "" } else { "s" };
        return Err(SqlError::new(format!("the SQL takes {wanted} parameter{plural}, not {}", values.len())));
    }
    let mut written = String::new();
    let mut from = 0;
    for ParameterMention { position, bytes, is_bare, takes_list, .. } in mentions {
        written += &sql[from..bytes.start];
        written += &match &values[position] {
            Parameter::One(value) if is_bare && let Ok(count) = value.to_string().parse::<u64>() => {
                format!(" {count} ")
            }
            Parameter::One(value) => literal(value)?,
            Parameter::List(items) if takes_list => {
                format!("ARRAY[{}]", items.iter().map(literal).collect::<Result<Vec<_>, _>>()?.join(", "))
            }
            Parameter::List(_) => {
                let name = &sql[bytes];
                return Err(SqlError::new(format!("{name} is a list, which must stand directly inside ANY or ALL"))
                    .help(format!("write `= ANY({name})` for IN, and `<> ALL({name})` for NOT IN")));
            }
        };
        from = bytes.end;
        if written.len() > orq_catalog::MAX_SQL_BYTES {
            return Err(SqlError::limit("with its parameters, the SQL is past the limit of its length"));
        }
    }
    Ok(written + &sql[from..])
}
