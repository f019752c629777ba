//! The `FROM` clause: tables, views, derived tables and joins.

use orq_catalog::{SqlError, normalize};
use orq_error::excerpt;
use orq_meter::spend;
use sqlparser::ast::{self, Spanned, TableFactor};

use super::join::side_by_side;
use super::series;
use crate::limits::MAX_TABLES;
use crate::logical::{JoinKind, Plan};
use crate::sql::scope::{Binder, Field, Level, Source, missing};
use crate::sql::syntax::{object_name, unsupported};
use crate::sql::types::Typed;

/// Gives a relation's columns its alias, and the first of them new names.
pub fn rename(mut source: Source, table: &str, columns: &[String]) -> Result<Source, SqlError> {
    spend(source.fields.len() * (10 + table.len() / 16));
    source.fields.retain(|field| !field.merged);
    if columns.len() > source.fields.len() {
        let table = excerpt(table);
        let has = source.fields.len();
        return Err(SqlError::new(format!("{table} has {has} columns, but {} names for them", columns.len())));
    }
    for field in source.fields.iter_mut() {
        field.table = Some(table.to_owned());
    }
    for (field, name) in source.fields.iter_mut().zip(columns) {
        field.name = name.clone();
    }
    Ok(source)
}

pub fn aliased(source: Source, alias: Option<&ast::TableAlias>) -> Result<Source, SqlError> {
    let Some(alias) = alias else { return Ok(source) };
    let columns: Vec<String> = alias.columns.iter().map(|column| normalize(&column.name)).collect();
    rename(source, &normalize(&alias.name), &columns).map_err(|error| error.at(alias.name.span))
}

impl Binder<'_> {
    pub fn tables(&mut self, tables: &[ast::TableWithJoins]) -> Result<Source, SqlError> {
        let Some((first, rest)) = tables.split_first() else { return Ok(Source::default()) };
        let mut left = self.joined(first, &[])?;
        for table in rest {
            let right = self.joined(table, &left.fields)?;
            let fields = side_by_side(left.fields, right.fields).map_err(|error| error.at(table.span()))?;
            left = Source { plan: left.plan.join(JoinKind::Inner, right.plan, Vec::new()), fields };
        }
        Ok(left)
    }

    /// `before` has the columns that a `LATERAL` subquery may read.
    fn joined(&mut self, table: &ast::TableWithJoins, before: &[Field]) -> Result<Source, SqlError> {
        let mut left = self.table(&table.relation, before)?;
        for join in &table.joins {
            let right = self.table(&join.relation, &[before, &left.fields].concat())?;
            left = self.join(left, right, &join.join_operator).map_err(|error| error.at(join.span()))?;
        }
        Ok(left)
    }

    fn table(&mut self, factor: &TableFactor, before: &[Field]) -> Result<Source, SqlError> {
        self.count_table()?;
        let (source, alias) = match factor {
            TableFactor::Table { name, alias, args: None, version: None, sample: None, .. } => {
                (self.named(&object_name(name)?).map_err(|error| error.at(name.span()))?, alias)
            }
            TableFactor::Table { name, alias, args: Some(args), with_ordinality: false, .. }
                if object_name(name)? == series::NAME =>
            {
                let column = alias.as_ref().map_or(series::NAME.to_owned(), |alias| normalize(&alias.name));
                (self.series(&args.args, &column).map_err(|error| error.at(factor.span()))?, alias)
            }
            TableFactor::Derived { lateral: false, subquery, alias, sample: None } => (self.derived(subquery)?, alias),
            TableFactor::Derived { lateral: true, subquery, alias, sample: None } => {
                (self.inside(Level::over(before.to_vec(), "FROM"), |binder| binder.derived(subquery))?.0, alias)
            }
            TableFactor::NestedJoin { table_with_joins, alias } => (self.joined(table_with_joins, before)?, alias),
            other => return Err(unsupported(format!("{} in FROM", excerpt(&other.to_string()))).at(other.span())),
        };
        aliased(source, alias.as_ref())
    }

    pub fn count_table(&mut self) -> Result<(), SqlError> {
        self.tables_read += 1;
        if self.tables_read > MAX_TABLES {
            let message =
                format!("the query is over the limit of {MAX_TABLES} tables, counting each use of a view or WITH");
            return Err(SqlError::limit(message));
        }
        Ok(())
    }

    pub fn named(&mut self, name: &str) -> Result<Source, SqlError> {
        if let Some(index) = self.common_tables.iter().rposition(|(cte, _)| normalize(&cte.alias.name) == name) {
            // It is bound anew for each use, seeing only what its definition saw.
            let (cte, depth) = self.common_tables[index].clone();
            return aliased(self.out_of_sight(index, depth, &cte.query)?, Some(&cte.alias));
        }
        let schema = self.schema;
        if let Some(view) = schema.view(name) {
            let in_view = |error: SqlError| SqlError {
                message: format!("in the view {}: {}", excerpt(name), error.message),
                span: None,
                ..error
            };
            if self.open_views.contains(&view.name) {
                return Err(SqlError::new(format!("the view {} reads itself", excerpt(name))));
            }
            self.open_views.push(view.name.clone());
            let source = self.out_of_sight(0, 0, &view.query).map_err(in_view)?;
            self.open_views.pop();
            return rename(source, name, &view.columns).map_err(in_view);
        }
        let Some((index, table)) = schema.table(name) else {
            let tables =
                schema.tables.iter().map(|table| &table.name).chain(schema.views.iter().map(|view| &view.name));
            return Err(missing("table", name, tables.map(String::as_str)));
        };
        let mut columns = Vec::new();
        let mut fields = Vec::new();
        for (place, column) in table.columns.iter().enumerate() {
            let id = self.names.stored(&column.name, index, place);
            columns.push((id, place));
            fields.push(Field::new(&column.name, Typed::new(id, column.ty.into())));
        }
        rename(Source { plan: Plan::Scan { table: index, columns }, fields }, name, &[])
    }

    /// Binds a query that sees only the first `common_tables` and the outermost `depth` levels.
    fn out_of_sight(&mut self, common_tables: usize, depth: usize, query: &ast::Query) -> Result<Source, SqlError> {
        let hidden = (self.common_tables.split_off(common_tables), self.levels.split_off(depth.min(self.levels.len())));
        let source = self.derived(query);
        self.common_tables.extend(hidden.0);
        self.levels.extend(hidden.1);
        source
    }

    /// Turns the chosen fields into columns of their own, computed here and no later.
    pub fn materialized(&mut self, mut source: Source, mut chosen: impl FnMut(&Field) -> bool) -> Source {
        let mut columns = Vec::new();
        for field in source.fields.iter_mut().filter(|field| chosen(field)) {
            let id = self.names.fresh(&field.name);
            columns.push((id, std::mem::replace(&mut field.value.expr, id.into())));
        }
        Source { plan: source.plan.extend(columns), fields: source.fields }
    }
}
