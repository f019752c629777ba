//! `SET max_join_rows = $name`, which only a template may have.

use orq_catalog::{SqlError, SqlType};
use orq_error::excerpt;
use sqlparser::ast;
use sqlparser::tokenizer::Span;

use super::argument::Arguments;
use super::setting::Setting;
use super::syntax::object_name;

/// A setting whose value is a parameter.
#[derive(Debug)]
pub struct ParameterSetting {
    /// The parameter's name, without the `$`.
    parameter: String,
    span: Span,
}

impl ParameterSetting {
    /// Returns nothing if the value is no parameter.
    pub(super) fn parse(name: &ast::ObjectName, values: &[ast::Expr]) -> Result<Option<ParameterSetting>, SqlError> {
        let [ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Placeholder(written), span })] = values else {
            return Ok(None);
        };
        if object_name(name)? != Setting::MAX_JOIN_ROWS {
            let message = format!("of the settings, only {} may be a parameter", Setting::MAX_JOIN_ROWS);
            return Err(SqlError::new(message).at(*span));
        }
        Ok(Some(ParameterSetting { parameter: written.trim_start_matches('$').to_owned(), span: *span }))
    }

    /// Returns the setting that these values make of it.
    pub fn filled(&self, arguments: &Arguments) -> Result<Setting, SqlError> {
        let Some(argument) = arguments.get(&self.parameter) else {
            let message = format!("the parameter ${} is not declared", excerpt(&self.parameter));
            return Err(SqlError::new(message).help("a proposal declares each as --param NAME:TYPE").at(self.span));
        };
        if !matches!(argument.ty, SqlType::SmallInt | SqlType::Integer | SqlType::BigInt) {
            let message = format!("{} takes an integer, not {}", Setting::MAX_JOIN_ROWS, argument.ty);
            return Err(SqlError::new(message).at(self.span));
        }
        Setting::new(Setting::MAX_JOIN_ROWS, Some(&argument.value.to_string())).map_err(|error| error.at(self.span))
    }
}
