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

/// Makes batches of two rows, so that even a small result has several.
fn in_pairs(rows: &[Vec<Value>]) -> impl Fn(usize) -> Option<Vec<Vec<Value>>> {
    |index| rows.chunks(2).nth(index).map(<[_]>::to_vec)
}
