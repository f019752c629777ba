//! The values of a template's parameters. They enter a query after it is parsed, so none can change what it says.

use std::collections::BTreeMap;

use orq_catalog::{Decimal, MAX_TEXT_BYTES, SqlType, Value, parse_date, parse_timestamp};
use orq_error::excerpt;
use sqlparser::ast::DataType;
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

const MAX_TYPE_BYTES: usize = 40;

/// The keys are the parameters' names, without the `$`.
pub type Arguments = BTreeMap<String, Argument>;

/// The value of one parameter, with its declared type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Argument {
    pub(crate) ty: SqlType,
    pub(crate) value: Value,
    /// Whether the value stands for any of its type, so that nothing may be concluded from it.
    pub(crate) is_open: bool,
}

impl Argument {
    /// Reads a value of a type such as `DECIMAL(8,2)`. A value that would have to be cut or rounded is refused.
    pub fn parse(ty: &str, text: &str) -> Result<Argument, String> {
        let ty = parse_type(ty)?;
        let value = value_of(ty, text).ok_or_else(|| format!("`{}` is no {ty}", excerpt(text)))?;
        Ok(Argument { ty, value, is_open: false })
    }

    /// Returns some value of the type, to price a template with.
    pub fn sample(ty: &str) -> Result<Argument, String> {
        let ty = parse_type(ty)?;
        let value = ["1", "0", "true", "2000-01-01"].into_iter().find_map(|text| value_of(ty, text));
        Ok(Argument { ty, value: value.ok_or_else(|| format!("{ty} cannot be a parameter's type"))?, is_open: false })
    }

    /// Returns the same argument, but no part of the query is dropped because of its value.
    pub fn opened(self) -> Argument {
        Argument { is_open: true, ..self }
    }
}

/// The time that `now()` gives.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    /// Seconds count from 1970, in UTC.
    pub seconds: i64,
    /// Whether it stands for any time, so that nothing may be concluded from it.
    pub is_open: bool,
}

impl Clock {
    /// This serves where a query is only checked or described.
    pub const SAMPLE: Clock = Clock { seconds: 1_800_000_000, is_open: false };

    /// A time past the calendar's end is taken as its last second.
    pub fn at(seconds: u64) -> Clock {
        const END_OF_9999: u64 = 253_402_300_799;
        Clock { seconds: seconds.min(END_OF_9999) as i64, is_open: false }
    }
}

fn parse_type(text: &str) -> Result<SqlType, String> {
    let data_type = parse_data_type(text).ok_or_else(|| format!("`{}` is no type", excerpt(text)))?;
    SqlType::from_ast(&data_type, MAX_TEXT_BYTES).map_err(|error| error.message)
}

fn parse_data_type(text: &str) -> Option<DataType> {
    if text.len() > MAX_TYPE_BYTES {
        return None;
    }
    let mut parser = Parser::new(&PostgreSqlDialect {}).try_with_sql(text).ok()?;
    let data_type = parser.parse_data_type().ok()?;
    (parser.peek_token().token == Token::EOF).then_some(data_type)
}

fn value_of(ty: SqlType, text: &str) -> Option<Value> {
    match ty {
        SqlType::Text { max_bytes } => (text.len() <= max_bytes as usize && !text.contains('\0')).then(|| text.into()),
        SqlType::Boolean => text.to_ascii_lowercase().parse().ok().map(Value::Boolean),
        SqlType::Date => parse_date(text).map(Value::Date),
        SqlType::Timestamp => parse_timestamp(text).map(Value::Timestamp),
        _ => {
            let number = text.parse::<Decimal>().ok()?.rescale(ty.scale())?;
            let (low, high) = ty.unit_range()?;
            (low..=high).contains(&i128::try_from(&number.units).ok()?).then_some(Value::Number(number))
        }
    }
}
