//! Function calls: which kind each is, and the scope that an aggregate belongs to.

use orq_catalog::SqlError;
use orq_error::ErrorCode;
use sqlparser::ast;

use super::call_syntax::{CallSyntax, fields};
use super::{arg_extreme, percentile};
use crate::logical::{Expr, Function, FunctionKind, is_aggregate, is_arg_extreme, is_window, reads_clock, reads_user};
use crate::sql::functions::aggregate::AggregateCall;
use crate::sql::functions::unknown::unknown;
use crate::sql::functions::{scalar, user};
use crate::sql::scope::{Binder, defined};
use crate::sql::syntax::unsupported;
use crate::sql::types::{Type, Typed};

impl<'a> Binder<'a> {
    /// Finds a user-defined function and its position. A view means the same to everyone, so it sees none.
    fn user_function(&self, name: &str) -> Option<(usize, &'a Function)> {
        let functions = self.functions.filter(|_| self.open_views.is_empty())?;
        functions.find(name).map(|position| (position, functions.get(position)))
    }

    pub fn user_aggregate(&self, name: &str) -> Option<(usize, &'a Function)> {
        self.user_function(name).filter(|(_, function)| function.kind == FunctionKind::Aggregate)
    }

    pub fn function(&mut self, function: &ast::Function) -> Result<Typed, SqlError> {
        let syntax = CallSyntax::of(function)?;
        let name = syntax.name.as_str();
        let skips_nulls = function.null_treatment == Some(ast::NullTreatment::IgnoreNulls);
        let modified = syntax.distinct || syntax.filter.is_some() || skips_nulls;
        if !syntax.within_group.is_empty() && !syntax.is_ordered_set() {
            return Err(unsupported(format!("WITHIN GROUP on {name}")));
        }
        match &function.over {
            Some(over) => self.window_call(&syntax, over, skips_nulls),
            None if is_aggregate(name) || self.user_aggregate(name).is_some() => self.aggregate_call(&syntax),
            None if is_window(name) => Err(SqlError::new(format!("{name} needs an OVER clause"))),
            None if name == "unnest" && self.user_function(name).is_none() => Err(unknown(name, syntax.args.len())),
            None if name == "grouping" && !modified => self.grouping(&syntax.args),
            None => {
                let args = self.exprs(syntax.args.iter().copied())?;
                let value = match self.user_function(name) {
                    Some((position, function)) => user::scalar(position, function, &args)?,
                    None if args.is_empty() && reads_clock(name) => self.current_time(name)?,
                    None if args.is_empty() && reads_user(name) => self.current_user(name)?,
                    None => scalar::call(name, args)?,
                };
                if modified { Err(SqlError::new(format!("{name} is not an aggregate"))) } else { Ok(value) }
            }
        }
    }

    pub fn call_filter(&mut self, syntax: &CallSyntax<'_>) -> Result<Expr, SqlError> {
        syntax.filter.map_or(Ok(Expr::TRUE), |filter| self.condition(filter, "FILTER"))
    }

    fn aggregate_call(&mut self, syntax: &CallSyntax<'_>) -> Result<Typed, SqlError> {
        let mentions: Vec<usize> = self.scopes.iter().map(|scope| scope.mentions.len()).collect();
        let subqueries = self.scope().subqueries.len();
        let user = self.user_aggregate(&syntax.name);
        let outer_clause = self.scope().no_aggregates_in.replace("the argument of an aggregate");
        let row = match syntax.args[..] {
            [only] if syntax.name == "count" => Some(fields(only)).filter(|row| row.len() > 1),
            _ => None,
        };
        let mut args = self.exprs(row.as_ref().unwrap_or(&syntax.args).iter().copied())?;
        let filter = self.call_filter(syntax)?;
        let order = self.ordered_values(syntax.within_group)?;
        self.scope().no_aggregates_in = outer_clause;

        // An aggregate belongs to the innermost query whose columns it reads.
        let read = |&depth: &usize| self.scopes[depth].mentions.len() > mentions[depth];
        let depth = (0..self.scopes.len()).rev().find(read).unwrap_or(self.scopes.len() - 1);
        let inner = self.scope().subqueries.split_off(subqueries);
        let scope = &mut self.scopes[depth];
        let names = &mut self.names;
        if let Some(place) = scope.no_aggregates_in {
            return Err(SqlError::new(format!("an aggregate is not allowed in {place}")).code(ErrorCode::Grouping));
        }
        scope.mentions.truncate(mentions[depth]);
        scope.early_subqueries.extend(inner);
        for arg in &mut args {
            arg.expr = arg.expr.substitute(&scope.computed_keys);
        }
        let is_noisy = self.variant.noisy_calls.contains(&names.begin_call());
        if syntax.is_ordered_set() {
            return percentile::bind(syntax, args, order, filter, is_noisy, scope, names);
        }
        if is_arg_extreme(&syntax.name) {
            return arg_extreme::bind(syntax, args, filter, scope, names);
        }
        let present = Expr::all(args.iter().map(|arg| arg.expr.is_present()));
        let mut column = |aggregate| {
            let id = names.aggregating(&aggregate);
            let column = defined(&mut scope.aggregates, aggregate, || id);
            names.note_call(&column, &syntax.name, &present);
            column
        };
        let call =
            AggregateCall { name: &syntax.name, user, args, distinct: syntax.distinct, filter, column: &mut column };
        match row {
            Some(_) => Ok(call.count_rows(is_noisy)),
            None if is_noisy => call.bind_estimate(),
            None => call.bind(),
        }
    }

    fn grouping(&mut self, args: &[&ast::Expr]) -> Result<Typed, SqlError> {
        let keys = self.exprs(args.iter().copied())?;
        let id = self.names.fresh("grouping");
        let scope = self.scope();
        let keys: Vec<Expr> = keys.iter().map(|key| key.expr.substitute(&scope.computed_keys)).collect();
        if scope.no_aggregates_in.is_some()
            || keys.is_empty()
            || keys.len() > 31
            || keys.iter().any(|key| !scope.keys.contains(key))
        {
            return Err(SqlError::new("GROUPING takes 1 to 31 expressions of the GROUP BY, after the grouping"));
        }
        Ok(Typed::new(defined(&mut scope.groupings, keys, || id), Type::INTEGER))
    }
}
