//! The binder's entry points: for a query, a table's `CHECK`s, a formula and a view.

use std::rc::Rc;

use orq_catalog::{Schema, SqlError, SqlType};
use sqlparser::ast::{self, Spanned};

use super::argument::Clock;
use super::clauses::{from, order};
use super::finish::{quotients, redundant_checks};
use super::functions::text::to_text;
use super::scope::{Binder, Relation, Scope};
use super::script;
use super::types::{Type, Typed, UnboundParameter};
use crate::logical::{ColumnId, Expr, Output, Query, Selection, Variant};
use crate::rewrite::faults;

/// Resolves a query's names and types, and returns its logical plan.
pub fn bind_query(schema: &Schema, query: &script::Query) -> Result<Query, SqlError> {
    bind_variant(schema, query, &Variant::default())
}

pub fn bind_variant(schema: &Schema, query: &script::Query, variant: &Variant) -> Result<Query, SqlError> {
    let binder = Binder { variant: variant.clone(), clock: query.clock, ..Binder::new(schema) };
    Ok(finish(bind_with(binder, query)?, schema))
}

/// Settles what only the whole query shows.
fn finish(mut query: Query, schema: &Schema) -> Query {
    query.plan = order::without_marks(query.plan);
    quotients::keep_enough_digits(&mut query, schema);
    redundant_checks::remove_redundant_checks(&mut query, schema);
    query
}

/// Returns the result's columns. `parameters` has the type of `$1` and on where that is known, and gets those that
/// show.
fn describe_query(
    schema: &Schema,
    query: &script::Query,
    parameters: &mut [Option<SqlType>],
) -> Result<Vec<Output>, SqlError> {
    let attempt = |text| {
        let unbound = |ty: &Option<SqlType>| UnboundParameter { ty: Rc::new(ty.map(Type::from).into()), text };
        let unbound_parameters = Vec::from_iter(parameters.iter().map(unbound));
        let binder =
            Binder { unbound_parameters: &unbound_parameters, clock: Some(Clock::SAMPLE), ..Binder::new(schema) };
        bind_with(binder, query).map(|bound| (bound.outputs, unbound_parameters))
    };
    // Some functions need their text to be a unit of time.
    let (outputs, unbound_parameters) = attempt("1").or_else(|first| attempt("day").map_err(|_| first))?;
    for (parameter, unbound) in parameters.iter_mut().zip(unbound_parameters) {
        *parameter = parameter.or(unbound.ty.get().map(Type::shown).filter(|ty| !ty.is_text()));
    }
    Ok(outputs)
}

fn bind_with<'a>(mut binder: Binder<'a>, query: &'a script::Query) -> Result<Query, SqlError> {
    binder.arguments = Some(&query.arguments);
    binder.analyst = query.analyst.as_deref();
    binder.functions = Some(&query.functions);
    binder.names.functions = query.functions.clone();
    let (Relation { plan, fields }, selection) = binder.query(query.tree())?;
    let mut outputs = Vec::new();
    for field in fields {
        outputs.push(output(field.name, field.value)?);
    }
    Ok(Query { plan, outputs, selection, names: binder.names })
}

/// Makes a column of the result. An interval is shown as text.
fn output(name: String, value: Typed) -> Result<Output, SqlError> {
    let value = if value.ty.is_interval() { to_text(value)? } else { value.resolved()? };
    Ok(Output { name, ty: value.ty.shown(), expr: value.expr })
}

/// Returns a query over one table with a boolean output for each of its general `CHECK`s.
pub fn bind_checks(schema: &Schema, table: usize) -> Result<Query, SqlError> {
    let mut binder = Binder::new(schema);
    let table = &schema.tables[table];
    let Relation { plan, fields } = binder.named(&table.name)?;
    let mut outputs = Vec::new();
    for check in &table.checks {
        let (expr, scope) =
            binder.inside(Scope::over(fields.clone(), "CHECK"), |binder| binder.condition(&check.expr, "CHECK"))?;
        if !scope.subqueries.is_empty() {
            return Err(SqlError::new("a CHECK cannot have a subquery").at(check.expr.span()));
        }
        outputs.push(Output { name: check.expr.to_string(), ty: SqlType::Boolean, expr });
    }
    let mut query = finish(Query { plan, outputs, selection: Selection::default(), names: binder.names }, schema);
    faults::fail_conditions(&mut query)?;
    Ok(query)
}

/// Binds a condition on a table's rows, and returns it with the table's columns. `now()` gives `time`.
pub fn bind_row_condition(
    schema: &Schema,
    table: usize,
    sql: &str,
    time: u64,
) -> Result<(Expr, Vec<ColumnId>), SqlError> {
    let mut binder = Binder { clock: Some(Clock::at(time)), ..Binder::new(schema) };
    let fields = binder.named(&schema.tables[table].name)?.fields;
    let columns = fields.iter().filter_map(|field| field.value.expr.as_column()).collect();
    let written = orq_catalog::parse_expression(sql)?;
    let (condition, scope) =
        binder.inside(Scope::over(fields, "WHERE"), |binder| binder.condition(&written, "WHERE"))?;
    if !scope.subqueries.is_empty() || binder.reads_user {
        return Err(SqlError::new("this condition can have neither a subquery nor current_user"));
    }
    Ok((condition, columns))
}

/// Returns a query over a schema's first table, whose one output is this expression of a row.
pub fn bind_formula(schema: &Schema, formula: &ast::Expr) -> Result<Query, SqlError> {
    let mut binder = Binder::new(schema);
    let Relation { plan, fields } = binder.named(&schema.tables[0].name)?;
    let (value, _) = binder.inside(Scope::over(fields, "a recipe"), |binder| binder.expr(formula))?;
    let outputs = vec![output(formula.to_string(), value)?];
    Ok(Query { plan, outputs, selection: Selection::default(), names: binder.names })
}

/// Returns the query of all of a view's columns, with a mark at each view that it reads.
pub fn bind_view(schema: &Schema, view: &orq_catalog::View) -> Result<Query, SqlError> {
    let mut binder = Binder::new(schema);
    binder.clock = Some(Clock { is_open: true, ..Clock::SAMPLE });
    binder.variant.marks_views = true;
    binder.open_views.push(view.name.clone());
    let Relation { plan, fields } = from::rename(binder.derived(&view.query)?, &view.name, &view.columns)?;
    let mut outputs = Vec::new();
    for field in fields {
        outputs.push(Output { name: field.name, ty: field.value.ty.shown(), expr: field.value.expr });
    }
    Ok(Query { plan, outputs, selection: Selection::default(), names: binder.names })
}

impl script::Query {
    /// Returns the names and types of its result. `parameters` has the type of `$1` and on where that is known, and
    /// gets those that their places show, unless they are text.
    pub fn describe(
        &self,
        schema: &Schema,
        parameters: &mut [Option<SqlType>],
    ) -> Result<Vec<(String, SqlType)>, SqlError> {
        self.budget.within(|| {
            let outputs = describe_query(schema, self, parameters)?;
            Ok(outputs.into_iter().map(|output| (output.name, output.ty)).collect())
        })
    }
}
