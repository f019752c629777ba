//! Writes results through the crate's public functions.
mod files;
mod text;

use orq_catalog::{SqlType, Value};
use orq_export::Heading;

const TEXT: SqlType = SqlType::Text { max_bytes: 64 };

fn headings(columns: &[(&str, SqlType)]) -> Vec<Heading> {
    columns.iter().map(|(name, ty)| (name.to_string(), *ty)).collect()
}

fn number(digits: &str) -> Value {
    Value::Number(digits.parse().unwrap())
}
