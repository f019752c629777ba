//! The binder's entry points: for a query, a table's `CHECK`s, a formula and a view.

use std::rc::Rc;

use orq_catalog::{Schema, SqlError, SqlType};
use sqlparser::ast::{self, Spanned};

use super::clauses::{from, order};
use super::finish::{quotients, redundant_checks};
use super::functions::text::to_text;
use super::scope::{Binder, Level, Source};
use super::script;
use super::types::{Hole, Type};
use crate::logical::{Output, Query, Selection};
use crate::rewrite::faults;

pub fn bind_query(schema: &Schema, query: &script::Query) -> Result<Query, SqlError> {
    Ok(finished(bind_with(schema, query, &[])?, schema))
}

/// Settles what only the whole query shows.
fn finished(mut query: Query, schema: &Schema) -> Query {
    query.plan = order::without_marks(query.plan);
    quotients::keep_enough_digits(&mut query, schema);
    redundant_checks::remove_tests(&mut query, schema);
    query
}

/// The result's columns. `parameters` has the type of `$1` and on where that is known, and gets those that show.
fn describe_query(
    schema: &Schema,
    query: &script::Query,
    parameters: &mut [Option<SqlType>],
) -> Result<Vec<Output>, SqlError> {
    let attempt = |text| {
        let hole = |ty: &Option<SqlType>| Hole { ty: Rc::new(ty.map(Type::from).into()), text };
        let holes = Vec::from_iter(parameters.iter().map(hole));
        bind_with(schema, query, &holes).map(|bound| (bound.outputs, holes))
    };
    // Some functions need their text to be a unit of time.
    let (outputs, holes) = attempt("1").or_else(|first| attempt("day").map_err(|_| first))?;
    for (parameter, hole) in parameters.iter_mut().zip(holes) {
        *parameter = parameter.or(hole.ty.get().map(Type::shown).filter(|ty| !ty.is_text()));
    }
    Ok(outputs)
}

fn bind_with(schema: &Schema, query: &script::Query, holes: &[Hole]) -> Result<Query, SqlError> {
    let arguments = Some(&query.arguments);
    let functions = Some(&query.functions);
    let mut binder = Binder { arguments, functions, holes, ..Binder::new(schema) };
    binder.names.functions = query.functions.clone();
    let (Source { plan, fields }, selection) = binder.query(query.tree())?;
    let mut outputs = Vec::new();
    for field in fields {
        let value = if field.value.ty.is_interval() { to_text(field.value)? } else { field.value.resolved()? };
        outputs.push(Output { name: field.name, ty: value.ty.shown(), expr: value.expr });
    }
    Ok(Query { plan, outputs, selection, names: binder.names })
}

/// A query over one table with a boolean output for each of its general `CHECK`s.
pub fn bind_checks(schema: &Schema, table: usize) -> Result<Query, SqlError> {
    let mut binder = Binder::new(schema);
    let table = &schema.tables[table];
    let Source { plan, fields } = binder.named(&table.name)?;
    let mut outputs = Vec::new();
    for check in &table.checks {
        let (expr, level) =
            binder.inside(Level::over(fields.clone(), "CHECK"), |it| it.condition(&check.expr, "CHECK"))?;
        if !level.subqueries.is_empty() {
            return Err(SqlError::new("a CHECK cannot have a subquery").at(check.expr.span()));
        }
        outputs.push(Output { name: check.expr.to_string(), ty: SqlType::Boolean, expr });
    }
    let mut query = finished(Query { plan, outputs, selection: Selection::default(), names: binder.names }, schema);
    faults::fail_conditions(&mut query)?;
    Ok(query)
}

/// A query over a schema's first table, whose one output is this expression of a row.
pub fn bind_formula(schema: &Schema, formula: &ast::Expr) -> Result<Query, SqlError> {
    let mut binder = Binder::new(schema);
    let Source { plan, fields } = binder.named(&schema.tables[0].name)?;
    let (value, _) = binder.inside(Level::over(fields, "a recipe"), |it| it.expr(formula))?;
    let value = if value.ty.is_interval() { to_text(value)? } else { value.resolved()? };
    let outputs = vec![Output { name: formula.to_string(), ty: value.ty.shown(), expr: value.expr }];
    Ok(Query { plan, outputs, selection: Selection::default(), names: binder.names })
}

/// Checks that a view's query makes sense.
pub fn check_view(schema: &Schema, view: &orq_catalog::View) -> Result<(), SqlError> {
    let mut binder = Binder::new(schema);
    binder.open_views.push(view.name.clone());
    from::rename(binder.derived(&view.query)?, &view.name, &view.columns).map(drop)
}

impl script::Query {
    /// The names and types of its result. `parameters` has the type of `$1` and on where that is known, and gets those
    /// that their places show, unless they are text.
    pub fn describe(
        &self,
        schema: &Schema,
        parameters: &mut [Option<SqlType>],
    ) -> Result<Vec<(String, SqlType)>, SqlError> {
        self.budget
            .within(|| Ok(describe_query(schema, self, parameters)?.into_iter().map(|it| (it.name, it.ty)).collect()))
    }
}
