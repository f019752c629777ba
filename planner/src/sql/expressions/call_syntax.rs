//! The parts of a function call, as the parser gives them.

use orq_catalog::SqlError;
use sqlparser::ast::{self, DuplicateTreatment, FunctionArg, FunctionArgExpr, FunctionArguments};

use crate::logical::{is_aggregate, is_ordered_set, is_window};
use crate::sql::functions::unknown::unknown;
use crate::sql::syntax::{object_name, unsupported};

/// A call's parts, before they are bound.
pub struct CallSyntax<'a> {
    pub name: String,
    pub args: Vec<&'a ast::Expr>,
    pub distinct: bool,
    pub filter: Option<&'a ast::Expr>,
    pub within_group: &'a [ast::OrderByExpr],
}

impl<'a> CallSyntax<'a> {
    pub fn of(function: &'a ast::Function) -> Result<CallSyntax<'a>, SqlError> {
        let name = object_name(&function.name)?;
        let mut args = Vec::new();
        let mut distinct = false;
        match &function.args {
            FunctionArguments::None => {}
            FunctionArguments::List(list) if list.clauses.is_empty() => {
                distinct = list.duplicate_treatment == Some(DuplicateTreatment::Distinct);
                for arg in &list.args {
                    match arg {
                        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => args.push(expr),
                        FunctionArg::Unnamed(FunctionArgExpr::Wildcard) if name == "count" && !distinct => {}
                        other => return Err(unsupported(format!("the argument {other} of {name}"))),
                    }
                }
            }
            _ if !is_aggregate(&name) && !is_window(&name) => return Err(unknown(&name, 0)),
            _ => return Err(unsupported(format!("this form of {name}"))),
        }
        if function.parameters != FunctionArguments::None {
            return Err(unsupported(format!("this form of {name}")));
        }
        let filter = function.filter.as_deref();
        let within_group = function.within_group.as_slice();
        Ok(CallSyntax { name, args, distinct, filter, within_group })
    }

    pub fn is_ordered_set(&self) -> bool {
        is_ordered_set(&self.name)
    }
}

/// Returns the fields of `(a, b)` or `ROW(a, b)`, or else the one value.
pub fn fields(expr: &ast::Expr) -> Vec<&ast::Expr> {
    match expr {
        ast::Expr::Tuple(fields) => fields.iter().collect(),
        ast::Expr::Function(call) => match CallSyntax::of(call) {
            Ok(call) if call.name == "row" => call.args,
            _ => vec![expr],
        },
        _ => vec![expr],
    }
}
