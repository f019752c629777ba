//! Translates calls of scalar, aggregate, window and set-returning functions.

use sqlparser::ast::{
    DuplicateTreatment, Function, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArgumentList,
    FunctionArguments, WindowType,
};

use super::cast::oid_of;
use super::functions::{TEXT_ARRAY, Template, find_aggregate, find_scalar};
use super::translator::{Translator, check_length, unsupported};
use super::typed::TypedExpr;
use crate::catalog::names::last_name;
use crate::error::Result;
use crate::protocol::types::*;
use crate::sqlstate;

impl Translator<'_> {
    pub fn call(&mut self, function: &Function) -> Result<TypedExpr> {
        let name = last_name(&function.name);
        let list = match &function.args {
            FunctionArguments::Subquery(query) if name == "array" => return self.array_of(query),
            FunctionArguments::Subquery(_) => return Err(unsupported(function)),
            FunctionArguments::None => return self.scalar(&name, Vec::new()),
            FunctionArguments::List(list) => list,
        };
        let arguments = self.arguments(&list.args)?;
        if let Some(template) = find_aggregate(&name) {
            let mut value = self.aggregate(template, function, list, arguments)?;
            if name == "array_agg" {
                value.ty = value.ty.array();
            }
            return Ok(value);
        }
        if let Some(array) = self.set_returning(&name, &arguments)
            && let Some(scope) = self.scopes.last_mut()
        {
            return Ok(scope.expand(array));
        }
        self.scalar(&name, arguments)
    }

    fn aggregate(
        &mut self,
        template: &Template,
        function: &Function,
        list: &FunctionArgumentList,
        arguments: Vec<TypedExpr>,
    ) -> Result<TypedExpr> {
        let ty = template.result.or(arguments.first().map_or(TEXT, |first| first.ty.or(TEXT)));
        let distinct = if list.duplicate_treatment == Some(DuplicateTreatment::Distinct) { "DISTINCT " } else { "" };
        let arguments = Vec::from_iter(arguments.into_iter().map(|argument| argument.sql));
        let mut rest = format!("{distinct}{}", arguments.join(", "));
        for clause in &list.clauses {
            let FunctionArgumentClause::OrderBy(keys) = clause else { return Err(unsupported(clause)) };
            rest += &self.order_by(keys, &[])?;
        }
        rest += ")";
        if let Some(filter) = &function.filter {
            rest += &format!(" FILTER (WHERE {})", self.expr_as(filter, BOOL)?);
        }
        match &function.over {
            Some(WindowType::WindowSpec(window)) if window.window_frame.is_none() && window.window_name.is_none() => {
                rest += " OVER (PARTITION BY NULL";
                for key in self.exprs(&window.partition_by)? {
                    rest += &format!(", {}", key.sql);
                }
                rest += &self.order_by(&window.order_by, &[])?;
                rest += ")";
            }
            Some(other) => return Err(unsupported(other)),
            None => {}
        }
        Ok(TypedExpr::new(template.sql.replacen("{*}", &rest, 1), ty))
    }

    pub fn arguments(&mut self, arguments: &[FunctionArg]) -> Result<Vec<TypedExpr>> {
        let mut translated = Vec::new();
        for argument in arguments {
            translated.push(match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => self.expr(expr)?,
                FunctionArg::Unnamed(FunctionArgExpr::Wildcard) => TypedExpr::new("1", INT4),
                other => return Err(unsupported(other)),
            });
        }
        Ok(translated)
    }

    /// Returns the rows of a set-returning function as an array, or `None` if it is no such function.
    pub fn set_returning(&mut self, name: &str, arguments: &[TypedExpr]) -> Option<TypedExpr> {
        Some(match (name, arguments) {
            ("unnest", [array]) => self.coerce(array.clone(), TEXT_ARRAY),
            ("generate_series", [first, last]) => {
                let first = self.coerce(first.clone(), INT4).sql;
                let last = self.coerce(last.clone(), INT4).sql;
                TypedExpr::new(format!("series({first}, {last})"), INT4.array())
            }
            ("generate_subscripts", [array, _]) => {
                TypedExpr::new(format!("series({}, {})", array.ty.first_index(), last_index(array)), INT4.array())
            }
            ("_pg_expandarray", [array]) => {
                let pairs = "json_group_array(json_object('x', value, 'n', key + 1))";
                TypedExpr::new(format!("(SELECT {pairs} FROM json_each({}))", array.sql), JSON.array())
            }
            ("pg_partition_ancestors", [_]) => TypedExpr::new("'[]'", REGCLASS.array()),
            _ => return None,
        })
    }

    pub fn scalar(&mut self, name: &str, mut arguments: Vec<TypedExpr>) -> Result<TypedExpr> {
        // These are `to_regclass` and its like.
        if let [text] = &arguments[..]
            && let Some(ty) = name.strip_prefix("to_").and_then(Type::named)
            && ty.is_reference()
        {
            return Ok(TypedExpr::new(oid_of(&text.sql, ty), ty));
        }
        if name == "array_upper"
            && let [array, _] = &arguments[..]
        {
            return Ok(TypedExpr::new(last_index(array), INT4));
        }
        if name == "array_lower"
            && let [array, _] = &arguments[..]
        {
            let sql = format!("iif(json_array_length({}) > 0, {}, NULL)", array.sql, array.ty.first_index());
            return Ok(TypedExpr::new(sql, INT4));
        }
        if name == "format" {
            if arguments.is_empty() {
                return Err(unsupported("format without a pattern"));
            }
            arguments = arguments.into_iter().map(|argument| self.cast(argument, TEXT)).collect();
        }
        let Some(template) = find_scalar(name, arguments.len()) else {
            let mut error = unsupported(format!("this call of {name}"));
            error.code = sqlstate::UNDEFINED_FUNCTION;
            return Err(error);
        };
        if template.result == UNKNOWN {
            let unified = self.unify(arguments);
            return Ok(TypedExpr::new(substitute(template.sql, &unified.sqls)?, unified.ty.or(TEXT)));
        }
        let mut sqls = Vec::new();
        for (index, argument) in arguments.into_iter().enumerate() {
            let ty = template.arguments.get(index).copied().unwrap_or(UNKNOWN);
            // Where a reference is wanted, text stands for the table that it names.
            let argument = if ty.is_reference() { self.cast(argument, ty) } else { self.coerce(argument, ty) };
            sqls.push(argument.sql);
        }
        Ok(TypedExpr::new(substitute(template.sql, &sqls)?, template.result))
    }
}

/// Puts the arguments into a template. It makes one pass, since an argument may itself hold braces.
fn substitute(template: &str, arguments: &[String]) -> Result<String> {
    let mut pieces = template.split('{');
    let mut sql = pieces.next().unwrap_or_default().to_owned();
    for (key, rest) in pieces.filter_map(|piece| piece.split_once('}')) {
        match key.parse::<usize>() {
            Ok(index) => sql += &arguments[index],
            Err(_) => sql += &arguments.join(", "),
        }
        sql += rest;
        check_length(&sql)?;
    }
    Ok(sql)
}

fn last_index(array: &TypedExpr) -> String {
    format!("(nullif(json_array_length({}), 0) + {} - 1)", array.sql, array.ty.first_index())
}
