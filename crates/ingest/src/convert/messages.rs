//! Builds the messages that refuse a value.

use orq_catalog::Misfit;
use orq_error::excerpt;

/// Quotes a value, and continues the sentence with `why`.
#[cold]
pub(super) fn complaint(value: &str, why: &str) -> String {
    format!("'{}' {why}", excerpt(value))
}

#[cold]
pub(super) fn misfit_message(why: Misfit) -> String {
    why.to_string()
}

/// Returns the line of a recipe that makes this text NULL.
pub(super) fn null_line(text: &str) -> String {
    format!("null = [{}]", toml_edit::Value::from(excerpt(text)))
}
