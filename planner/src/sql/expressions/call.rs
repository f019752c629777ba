//! Function calls: which kind each is, and the query level that an aggregate belongs to.

use orq_catalog::SqlError;
use orq_error::ErrorCode;
use sqlparser::ast;

use super::call_syntax::{Parts, fields};
use super::percentile;
use crate::logical::{Expr, Function, Kind, is_aggregate, is_window};
use crate::sql::functions::aggregate::Call;
use crate::sql::functions::{scalar, user};
use crate::sql::scope::{Binder, defined};
use crate::sql::syntax::unsupported;
use crate::sql::types::{Type, Typed};

impl<'a> Binder<'a> {
    /// A program's own function with its place. A view means the same to everyone, so it sees none.
    fn user_function(&self, name: &str) -> Option<(usize, &'a Function)> {
        let functions = self.functions.filter(|_| self.open_views.is_empty())?;
        functions.find(name).map(|place| (place, functions.get(place)))
    }

    pub fn user_aggregate(&self, name: &str) -> Option<(usize, &'a Function)> {
        self.user_function(name).filter(|(_, function)| function.kind == Kind::Aggregate)
    }

    pub fn function(&mut self, function: &ast::Function) -> Result<Typed, SqlError> {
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
            None if is_window(name) => Err(SqlError::new(format!("{name} needs an OVER clause"))),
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

    pub fn call_filter(&mut self, parts: &Parts<'_>) -> Result<Expr, SqlError> {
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
            return percentile::bind(parts, args, order, filter, level, names);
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
