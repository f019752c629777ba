//! From parsed SQL to a logical plan: names are resolved, types checked and shorthands written out.

mod aggregate;
pub(crate) mod argument;
mod calendar;
mod call;
mod cast;
mod expr;
mod format;
mod from;
mod group;
mod interval;
pub(crate) mod literal;
mod operators;
mod order;
mod parameter;
mod percentile;
mod query;
mod quotients;
mod safe_steps;
mod scalar;
mod scope;
pub(crate) mod script;
mod select;
mod series;
mod steps;
mod subquery;
mod text;
mod types;
mod user;
mod window;

use std::fmt::Display;
use std::rc::Rc;

use orq_catalog::{Schema, SqlError, SqlType, normalize};
use orq_error::{ErrorCode, excerpt};
use sqlparser::ast::{self, Spanned};

use self::argument::Arguments;
use crate::logical::{Names, Output, Query, Selection};
use crate::udf::Functions;
use parameter::Hole;
pub use scalar::is_built_in;
use scope::{Level, Source};
use types::Type;

struct Binder<'a> {
    schema: &'a Schema,
    arguments: Option<&'a Arguments>,
    functions: Option<&'a Functions>,
    /// For `$1` and on, in a query that is only described.
    holes: &'a [Hole],
    names: Names,
    /// The enclosing queries, outermost first.
    levels: Vec<Level>,
    /// The `WITH` queries in sight, each with the number of levels around its definition.
    common_tables: Vec<(Rc<ast::Cte>, usize)>,
    open_views: Vec<String>,
    tables_read: usize,
    series_rows: usize,
}

impl<'a> Binder<'a> {
    fn new(schema: &'a Schema) -> Binder<'a> {
        let (names, levels, common_tables, open_views) = Default::default();
        Binder {
            schema,
            arguments: None,
            functions: None,
            holes: &[],
            names,
            levels,
            common_tables,
            open_views,
            tables_read: 0,
            series_rows: 0,
        }
    }
}

pub fn bind_query(schema: &Schema, query: &crate::sql::script::Query) -> Result<Query, SqlError> {
    Ok(finished(bind_with(schema, query, &[])?, schema))
}

/// Settles what only the whole query shows.
fn finished(mut query: Query, schema: &Schema) -> Query {
    query.plan = order::without_marks(query.plan);
    quotients::keep_enough_digits(&mut query, schema);
    safe_steps::remove_tests(&mut query, schema);
    query
}

/// The result's columns. `parameters` has the type of `$1` and on where that is known, and gets those that show.
pub fn describe_query(
    schema: &Schema,
    query: &crate::sql::script::Query,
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

fn bind_with(schema: &Schema, query: &crate::sql::script::Query, holes: &[Hole]) -> Result<Query, SqlError> {
    let arguments = Some(&query.arguments);
    let functions = Some(&query.functions);
    let mut binder = Binder { arguments, functions, holes, ..Binder::new(schema) };
    binder.names.functions = query.functions.clone();
    let (Source { plan, fields }, selection) = binder.query(query.tree())?;
    let mut outputs = Vec::new();
    for field in fields {
        let value =
            if field.value.ty.is_interval() { format::to_text(field.value)? } else { field.value.resolved()? };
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
    crate::rewrite::faults::fail_conditions(&mut query)?;
    Ok(query)
}

/// A query over a schema's first table, whose one output is this expression of a row.
pub fn bind_formula(schema: &Schema, formula: &ast::Expr) -> Result<Query, SqlError> {
    let mut binder = Binder::new(schema);
    let Source { plan, fields } = binder.named(&schema.tables[0].name)?;
    let (value, _) = binder.inside(Level::over(fields, "a recipe"), |it| it.expr(formula))?;
    let value = if value.ty.is_interval() { format::to_text(value)? } else { value.resolved()? };
    let outputs = vec![Output { name: formula.to_string(), ty: value.ty.shown(), expr: value.expr }];
    Ok(Query { plan, outputs, selection: Selection::default(), names: binder.names })
}

/// Checks that a view's query makes sense.
pub fn check_view(schema: &Schema, view: &orq_catalog::View) -> Result<(), SqlError> {
    let mut binder = Binder::new(schema);
    binder.open_views.push(view.name.clone());
    from::rename(binder.derived(&view.query)?, &view.name, &view.columns).map(drop)
}

fn unsupported(what: impl Display) -> SqlError {
    SqlError::new(format!("{what} is not supported")).code(ErrorCode::NotSupported)
}

pub fn read_only(statement: &str) -> SqlError {
    let verb = statement.split_whitespace().next().unwrap_or_default();
    SqlError::new(format!("{} is not supported: only queries run here", excerpt(verb)))
        .code(ErrorCode::ReadOnly)
        .help("tables and views are defined in the schema, and rows come from their owners")
}

/// A name, without the `public.` or `pg_catalog.` that PostgreSQL's clients put before it.
pub fn object_name(name: &ast::ObjectName) -> Result<String, SqlError> {
    let parts: Option<Vec<String>> = name.0.iter().map(|part| part.as_ident().map(normalize)).collect();
    match parts.as_deref() {
        Some([name]) => Ok(name.clone()),
        Some([space, name]) if space == "public" || space == "pg_catalog" => Ok(name.clone()),
        _ => Err(unsupported(format!("the qualified name {}", excerpt(&name.to_string()))).at(name.span())),
    }
}
