//! Function calls: which kind each is, and the query level that an aggregate belongs to.

use orq_catalog::SqlError;
use orq_error::ErrorCode;
use sqlparser::ast::{self, DuplicateTreatment, FunctionArg, FunctionArgExpr, FunctionArguments};

use super::aggregate::{Call, is_aggregate};
use super::scope::defined;
use super::types::{Type, Typed};
use super::{Binder, object_name, scalar, unsupported, user, window};
use crate::logical::Expr;
use crate::udf::{Function, Kind};

/// A call's parts, before they are bound.
pub struct Parts<'a> {
    pub name: String,
    pub args: Vec<&'a ast::Expr>,
    pub distinct: bool,
    pub filter: Option<&'a ast::Expr>,
    pub within_group: &'a [ast::OrderByExpr],
}

impl<'a> Parts<'a> {
    pub fn of(function: &'a ast::Function) -> Result<Parts<'a>, SqlError> {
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
            _ if !is_aggregate(&name) && !window::is_window(&name) => return Err(scalar::unknown(&name, 0)),
            _ => return Err(unsupported(format!("this form of {name}"))),
        }
        if function.parameters != FunctionArguments::None {
            return Err(unsupported(format!("this form of {name}")));
        }
        let filter = function.filter.as_deref();
        let within_group = function.within_group.as_slice();
        Ok(Parts { name, args, distinct, filter, within_group })
    }

    pub fn is_ordered_set(&self) -> bool {
        matches!(self.name.as_str(), "percentile_cont" | "percentile_disc" | "median" | "mode")
    }
}

/// The fields of `(a, b)` or `ROW(a, b)`, or else the one value.
pub fn fields(expr: &ast::Expr) -> Vec<&ast::Expr> {
    match expr {
        ast::Expr::Tuple(fields) => fields.iter().collect(),
        ast::Expr::Function(call) => {
            Parts::of(call).ok().filter(|it| it.name == "row").map_or(vec![expr], |it| it.args)
        }
        _ => vec![expr],
    }
}

impl<'a> Binder<'a> {
    /// A program's own function with its place. A view means the same to everyone, so it sees none.
    fn user_function(&self, name: &str) -> Option<(usize, &'a Function)> {
        let functions = self.functions.filter(|_| self.open_views.is_empty())?;
        functions.find(name).map(|place| (place, functions.get(place)))
    }

    pub(super) fn user_aggregate(&self, name: &str) -> Option<(usize, &'a Function)> {
        self.user_function(name).filter(|(_, function)| function.kind == Kind::Aggregate)
    }

    pub(super) fn function(&mut self, function: &ast::Function) -> Result<Typed, SqlError> {
        let parts = Parts::of(function)?;
        let name = parts.name.as_str();
        let skips_nulls = function.null_treatment == Some(ast::NullTreatment::IgnoreNulls);
        let modified = parts.distinct || parts.filter.is_some() || skips_nulls;
        match &function.over {
            _ if !parts.within_group.is_empty() && !parts.is_ordered_set() => {
                Err(unsupported(format!("WITHIN GROUP on {name}")))
            }
            Some(over) => self.window_call(&parts, over, skips_nulls),
            None if is_aggregate(name) || self.user_aggregate(name).is_some() => self.aggregate_call(&parts),
            None if window::is_window(name) => Err(SqlError::new(format!("{name} needs an OVER clause"))),
            None if name == "grouping" && !modified => self.grouping(&parts.args),
            None => {
                let args = self.exprs(parts.args.iter().copied())?;
                let value = match self.user_function(name) {
                    Some((place, function)) => user::scalar(place, function, &args)?,
                    None => scalar::call(name, args)?,
                };
                if modified { Err(SqlError::new(format!("{name} is not an aggregate"))) } else { Ok(value) }
            }
        }
    }

    pub(super) fn call_filter(&mut self, parts: &Parts<'_>) -> Result<Expr, SqlError> {
        parts.filter.map_or(Ok(Expr::TRUE), |filter| self.condition(filter, "FILTER"))
    }

    fn aggregate_call(&mut self, parts: &Parts<'_>) -> Result<Typed, SqlError> {
        let mentions: Vec<usize> = self.levels.iter().map(|level| level.mentions.len()).collect();
        let subqueries = self.level().subqueries.len();
        let user = self.user_aggregate(&parts.name);
        let plain = self.level().plain.replace("the argument of an aggregate");
        let row = match parts.args[..] {
            [only] if parts.name == "count" => Some(fields(only)).filter(|row| row.len() > 1),
            _ => None,
        };
        let mut args = self.exprs(row.as_ref().unwrap_or(&parts.args).iter().copied())?;
        let filter = self.call_filter(parts)?;
        let order = self.ordered_values(parts.within_group)?;
        self.level().plain = plain;

        // An aggregate belongs to the innermost query whose columns it reads.
        let read = |&depth: &usize| self.levels[depth].mentions.len() > mentions[depth];
        let depth = (0..self.levels.len()).rev().find(read).unwrap_or(self.levels.len() - 1);
        let inner = self.level().subqueries.split_off(subqueries);
        let level = &mut self.levels[depth];
        let names = &mut self.names;
        if let Some(place) = level.plain {
            return Err(SqlError::new(format!("an aggregate is not allowed in {place}")).code(ErrorCode::Grouping));
        }
        level.mentions.truncate(mentions[depth]);
        level.early_subqueries.extend(inner);
        for arg in args.iter_mut() {
            arg.expr = arg.expr.substitute(&level.computed_keys);
        }
        if parts.is_ordered_set() {
            return super::percentile::bind(parts, args, order, filter, level, names);
        }
        let present = Expr::all(args.iter().map(|arg| arg.expr.is_present()));
        let mut column = |aggregate| {
            let id = names.aggregating(&aggregate);
            let column = defined(&mut level.aggregates, aggregate, || id);
            names.note_call(&column, &parts.name, &present);
            column
        };
        let call = Call { name: &parts.name, user, args, distinct: parts.distinct, filter, column: &mut column };
        if row.is_some() { Ok(call.count_rows()) } else { call.bind() }
    }

    fn grouping(&mut self, args: &[&ast::Expr]) -> Result<Typed, SqlError> {
        let keys = self.exprs(args.iter().copied())?;
        let id = self.names.fresh("grouping");
        let level = self.level();
        let keys: Vec<Expr> = keys.iter().map(|key| key.expr.substitute(&level.computed_keys)).collect();
        if level.plain.is_some()
            || keys.is_empty()
            || keys.len() > 31
            || keys.iter().any(|key| !level.keys.contains(key))
        {
            return Err(SqlError::new("GROUPING takes 1 to 31 expressions of the GROUP BY, after the grouping"));
        }
        Ok(Typed::new(defined(&mut level.groupings, keys, || id), Type::INTEGER))
    }
}
