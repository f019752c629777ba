//! The `FROM` clause: tables, views and derived tables.

use orq_catalog::{SqlError, normalize};
use orq_error::excerpt;
use orq_meter::spend;
use sqlparser::ast::{self, Spanned, TableFactor};

use super::join::side_by_side;
use super::order::order_of;
use super::series;
use crate::limits::MAX_TABLES;
use crate::logical::{Expr, JoinKind, Plan, ViewUse};
use crate::sql::scope::{Binder, CommonTable, Field, Recursion, Relation, Scope, missing};
use crate::sql::syntax::{object_name, unsupported};
use crate::sql::types::Typed;

/// Gives a relation's columns its alias, and the first of them new names.
pub fn rename(mut relation: Relation, table: &str, columns: &[String]) -> Result<Relation, SqlError> {
    spend(relation.fields.len() * (10 + table.len() / 16));
    relation.fields.retain(|field| !field.merged);
    if columns.len() > relation.fields.len() {
        let table = excerpt(table);
        let has = relation.fields.len();
        return Err(SqlError::new(format!("{table} has {has} columns, but {} names for them", columns.len())));
    }
    for field in &mut relation.fields {
        field.table = Some(table.to_owned());
    }
    for (field, name) in relation.fields.iter_mut().zip(columns) {
        field.name = name.clone();
    }
    Ok(relation)
}

pub fn aliased(relation: Relation, alias: Option<&ast::TableAlias>) -> Result<Relation, SqlError> {
    let Some(alias) = alias else { return Ok(relation) };
    let columns: Vec<String> = alias.columns.iter().map(|column| normalize(&column.name)).collect();
    rename(relation, &normalize(&alias.name), &columns).map_err(|error| error.at(alias.name.span))
}

impl Binder<'_> {
    pub fn tables(&mut self, tables: &[ast::TableWithJoins]) -> Result<Relation, SqlError> {
        let Some((first, rest)) = tables.split_first() else { return Ok(Relation::default()) };
        let mut left = self.joined(first, &[])?;
        for table in rest {
            let right = self.joined(table, &left.fields)?;
            let fields = side_by_side(left.fields, right.fields).map_err(|error| error.at(table.span()))?;
            left = Relation { plan: left.plan.join(JoinKind::Inner, right.plan, Vec::new()), fields };
        }
        Ok(left)
    }

    /// Binds a table with its joins. `before` has the columns that a `LATERAL` subquery may read.
    fn joined(&mut self, table: &ast::TableWithJoins, before: &[Field]) -> Result<Relation, SqlError> {
        let mut left = self.table(&table.relation, before)?;
        for join in &table.joins {
            let right = self.table(&join.relation, &[before, &left.fields].concat())?;
            left = self.join(left, right, &join.join_operator).map_err(|error| error.at(join.span()))?;
        }
        Ok(left)
    }

    fn table(&mut self, factor: &TableFactor, before: &[Field]) -> Result<Relation, SqlError> {
        self.count_table()?;
        let (relation, alias) = match factor {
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
                let scope = Scope::over(before.to_vec(), "FROM");
                let (relation, _) = self.inside(scope, |binder| binder.derived(subquery))?;
                (relation, alias)
            }
            TableFactor::UNNEST { alias, array_exprs, with_offset: false, with_ordinality, .. } => {
                let relation = self.unnest(array_exprs, *with_ordinality, alias.as_ref());
                (relation.map_err(|error| error.at(factor.span()))?, alias)
            }
            TableFactor::NestedJoin { table_with_joins, alias } => (self.joined(table_with_joins, before)?, alias),
            other => return Err(unsupported(format!("{} in FROM", excerpt(&other.to_string()))).at(other.span())),
        };
        aliased(relation, alias.as_ref())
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

    /// Binds the `WITH` query, the view or the table that has this name.
    pub fn named(&mut self, name: &str) -> Result<Relation, SqlError> {
        if let Some(index) =
            self.common_tables.iter().rposition(|table| normalize(&table.definition.alias.name) == name)
        {
            // It is bound anew for each use, seeing only what its definition saw.
            let CommonTable { definition, depth, recursion } = &self.common_tables[index];
            let definition = definition.clone();
            let relation = match recursion {
                Recursion::Never => self.in_outer_scope(index, *depth, |binder| binder.derived(&definition.query)),
                Recursion::Allowed => self.in_outer_scope(index, *depth, |binder| binder.recursive(&definition)),
                Recursion::PreviousLevel(_) | Recursion::Read => self.previous_level(index),
            };
            return aliased(relation?, Some(&definition.alias));
        }
        let schema = self.schema;
        if let Some(place) = schema.views.iter().position(|view| view.name == name) {
            let view = &schema.views[place];
            let in_view = |error: SqlError| SqlError {
                message: format!("in the view {}: {}", excerpt(name), error.message),
                span: None,
                ..error
            };
            if self.open_views.contains(&view.name) {
                return Err(SqlError::new(format!("the view {} reads itself", excerpt(name))));
            }
            let is_materialized = |name: &String| schema.view(name).is_some_and(|view| view.is_materialized);
            let is_outermost = view.is_materialized && !self.open_views.iter().any(is_materialized);
            let has_read_clock = std::mem::take(&mut self.names.reads_clock);
            let has_read_user = std::mem::take(&mut self.reads_user);
            self.open_views.push(view.name.clone());
            let relation = self.in_outer_scope(0, 0, |binder| binder.derived(&view.query)).map_err(in_view)?;
            self.open_views.pop();
            let relation = rename(relation, name, &view.columns).map_err(in_view)?;
            // A kept view has no time, no analyst and no order.
            let is_same_for_all = !self.names.reads_clock && !self.reads_user;
            self.reads_user |= has_read_user;
            let can_be_kept = is_outermost && is_same_for_all && order_of(&relation.plan).is_empty();
            self.names.reads_clock |= has_read_clock;
            let is_marked = self.variant.marks_views || self.variant.marks_materialized && can_be_kept;
            return Ok(if is_marked { self.marked(relation, place) } else { relation });
        }
        let Some((index, table)) = schema.table(name) else {
            let tables =
                schema.tables.iter().map(|table| &table.name).chain(schema.views.iter().map(|view| &view.name));
            return Err(missing("table", name, tables.map(String::as_str)));
        };
        let mut columns = Vec::new();
        let mut fields = Vec::new();
        for (position, column) in table.columns.iter().enumerate() {
            let id = self.names.stored(&column.name, index, position);
            columns.push((id, position));
            fields.push(Field::new(&column.name, Typed::new(id, column.ty.into())));
        }
        rename(Relation { plan: Plan::scan(index, columns), fields }, name, &[])
    }

    /// Gives a view columns of its own, and a mark. A filter reads the mark, so that no pruning removes it.
    fn marked(&mut self, mut relation: Relation, view: usize) -> Relation {
        let mark = self.names.fresh("view");
        let mut defined = vec![(mark, Expr::TRUE)];
        let mut columns = Vec::new();
        for field in &mut relation.fields {
            let id = self.names.fresh(&field.name);
            defined.push((id, std::mem::replace(&mut field.value.expr, id.into())));
            columns.push((id, field.name.clone()));
        }
        self.names.views.insert(mark, ViewUse { view, columns });
        Relation { plan: relation.plan.extend(defined).filter([mark.into()]), fields: relation.fields }
    }

    /// Binds a query that sees only the first `common_tables` and the outermost `depth` scopes.
    fn in_outer_scope(
        &mut self,
        common_tables: usize,
        depth: usize,
        bind: impl FnOnce(&mut Self) -> Result<Relation, SqlError>,
    ) -> Result<Relation, SqlError> {
        let hidden_tables = self.common_tables.split_off(common_tables);
        let hidden_scopes = self.scopes.split_off(depth.min(self.scopes.len()));
        let relation = bind(self);
        self.common_tables.extend(hidden_tables);
        self.scopes.extend(hidden_scopes);
        relation
    }

    /// Turns the chosen fields into columns of their own, computed here and no later.
    pub fn materialized(&mut self, mut relation: Relation, mut chosen: impl FnMut(&Field) -> bool) -> Relation {
        let mut columns = Vec::new();
        for field in relation.fields.iter_mut().filter(|field| chosen(field)) {
            let id = self.names.fresh(&field.name);
            columns.push((id, std::mem::replace(&mut field.value.expr, id.into())));
        }
        Relation { plan: relation.plan.extend(columns), fields: relation.fields }
    }
}
