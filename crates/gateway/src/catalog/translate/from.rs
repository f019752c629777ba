//! Translates `FROM` with its joins, and resolves the names of columns.

use orq_catalog::{MAX_SQL_BYTES, normalize};
use orq_error::excerpt;
use sqlparser::ast::{Ident, JoinConstraint, JoinOperator, ObjectName, TableAlias, TableFactor, TableWithJoins};
use sqlparser::tokenizer::Location;

use super::scope::ScopeColumn;
use super::translator::{Translator, too_large, unsupported};
use super::typed::{NamedExpr, Relation, TypedExpr};
use crate::catalog::names::last_name;
use crate::catalog::storage::stored_fields;
use crate::error::{PgError, Result};
use crate::protocol::types::{BOOL, INT8, TEXT};
use crate::sqlstate;

impl Translator<'_> {
    /// Resolves a column's name in the innermost scope that has it.
    pub fn column(&self, parts: &[Ident]) -> Result<TypedExpr> {
        let names = Vec::from_iter(parts.iter().map(normalize));
        let name = names.last().map_or("", String::as_str);
        let table = names.iter().nth_back(1).map(String::as_str);
        let location = parts.first().map_or(Location::empty(), |first| first.span.start);
        for scope in self.scopes.iter().rev() {
            let mut candidates = scope.visible(table).filter(|column| column.name == name);
            let Some(column) = candidates.next() else { continue };
            if candidates.next().is_some() {
                let message = format!("the column name {} is ambiguous", excerpt(name));
                return Err(PgError::new(sqlstate::AMBIGUOUS_COLUMN, message).at(location));
            }
            return Ok(column.value.clone());
        }
        Err(PgError::missing(sqlstate::UNDEFINED_COLUMN, "column", &names.join(".")).at(location))
    }

    /// Returns the columns of the innermost scope.
    fn columns(&mut self) -> &mut Vec<ScopeColumn> {
        let innermost = self.scopes.len() - 1;
        &mut self.scopes[innermost].columns
    }

    pub fn joined(&mut self, tables: &TableWithJoins) -> Result<String> {
        let left_start = self.columns().len();
        let mut sql = self.table(&tables.relation)?;
        for join in &tables.joins {
            let right_start = self.columns().len();
            let right = self.table(&join.relation)?;
            let (kind, constraint) = match &join.join_operator {
                JoinOperator::Join(on) | JoinOperator::Inner(on) | JoinOperator::CrossJoin(on) => ("JOIN", on),
                JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => ("LEFT JOIN", on),
                JoinOperator::Right(on @ JoinConstraint::On(_))
                | JoinOperator::RightOuter(on @ JoinConstraint::On(_)) => ("RIGHT JOIN", on),
                JoinOperator::FullOuter(on @ JoinConstraint::On(_)) => ("FULL JOIN", on),
                _ => return Err(unsupported(join)),
            };
            let condition = match constraint {
                JoinConstraint::On(condition) => self.expr_as(condition, BOOL)?,
                JoinConstraint::Using(names) => self.using(names, left_start, right_start)?,
                JoinConstraint::None => "1".to_owned(),
                _ => return Err(unsupported(join)),
            };
            sql = format!("{sql} {kind} {right} ON {condition}");
            // In SQLite a comma binds as tightly as a join, which changes the meaning of these two joins.
            if matches!(kind, "RIGHT JOIN" | "FULL JOIN") && left_start > 0 {
                sql = format!("({sql})");
            }
        }
        Ok(sql)
    }

    /// Returns the condition of `USING`, and merges its columns. The two sides' columns begin at these positions.
    fn using(&mut self, names: &[ObjectName], left_start: usize, right_start: usize) -> Result<String> {
        let (left_side, right_side) = self.columns()[left_start..].split_at_mut(right_start - left_start);
        let mut equalities = Vec::new();
        for name in names.iter().map(last_name) {
            let is_named = |column: &ScopeColumn| column.name == name && !column.is_merged;
            let missing = || PgError::missing(sqlstate::UNDEFINED_COLUMN, "column", &name);
            let left = left_side.iter().find(|column| is_named(column)).ok_or_else(missing)?;
            let right = right_side.iter_mut().find(|column| is_named(column)).ok_or_else(missing)?;
            right.is_merged = true;
            equalities.push(format!("{} = {}", left.value.sql, right.value.sql));
        }
        Ok(equalities.join(" AND "))
    }

    fn table(&mut self, table: &TableFactor) -> Result<String> {
        match table {
            TableFactor::NestedJoin { table_with_joins, alias: None } => {
                Ok(format!("({})", self.joined(table_with_joins)?))
            }
            TableFactor::Derived { subquery, alias, lateral: false, .. } => {
                // The subquery cannot see the tables beside it.
                let beside = self.scopes.pop();
                let relation = self.query(subquery);
                if let Some(scope) = beside {
                    self.scopes.push(scope);
                }
                Ok(self.derived_table(relation?, "", alias))
            }
            TableFactor::Table { name, alias, args: None, .. } => self.named_table(name, alias),
            TableFactor::Table { name, alias, args: Some(call), with_ordinality, .. } => {
                let arguments = self.arguments(&call.args)?;
                self.function_table(last_name(name), &arguments, *with_ordinality, alias)
            }
            TableFactor::Function { name, args, with_ordinality, alias, .. } => {
                let arguments = self.arguments(args)?;
                self.function_table(last_name(name), &arguments, *with_ordinality, alias)
            }
            TableFactor::UNNEST { alias, array_exprs, with_ordinality, .. } => {
                let arguments = self.exprs(array_exprs)?;
                self.function_table("unnest".to_owned(), &arguments, *with_ordinality, alias)
            }
            other => Err(unsupported(other)),
        }
    }

    /// Translates a call in `FROM`. A scalar function gives one row.
    fn function_table(
        &mut self,
        function: String,
        arguments: &[TypedExpr],
        has_ordinality: bool,
        alias: &Option<TableAlias>,
    ) -> Result<String> {
        let (rows, ty) = match self.set_returning(&function, arguments) {
            Some(array) => (array.sql, array.ty.element().unwrap_or(TEXT)),
            None => {
                let value = self.scalar(&function, arguments.to_vec())?;
                (format!("json_array({})", value.sql), value.ty)
            }
        };
        let new_alias = self.new_alias();
        let name = alias.as_ref().map_or(function, |alias| normalize(&alias.name));
        let element = TypedExpr::new(format!("{new_alias}.value"), ty);
        let mut columns = vec![NamedExpr { name: name.clone(), value: element }];
        if has_ordinality {
            let value = TypedExpr::new(format!("({new_alias}.key + 1)"), INT8);
            columns.push(NamedExpr { name: "ordinality".to_owned(), value });
        }
        self.add_to_scope(&name, alias, columns);
        Ok(format!("json_each({rows}) AS {new_alias}"))
    }

    /// Translates the name of a `WITH` query or of one of the catalog's tables.
    fn named_table(&mut self, name: &ObjectName, alias: &Option<TableAlias>) -> Result<String> {
        let parts = Vec::from_iter(name.0.iter().filter_map(|part| part.as_ident()));
        let table = last_name(name);
        let namespace = parts.iter().nth_back(1).map(|namespace| normalize(namespace));
        if namespace.is_none()
            && let Some(cte) = self.ctes.iter().rfind(|cte| cte.name == table)
        {
            self.inlined_bytes += cte.relation.sql.len() + size_of_val(&cte.relation.fields[..]);
            if self.inlined_bytes > 16 * MAX_SQL_BYTES {
                return Err(too_large());
            }
            return Ok(self.derived_table(cte.relation.clone(), &table, alias));
        }
        let stored = match namespace.as_deref() {
            None | Some("pg_catalog") => table.clone(),
            Some(namespace) => format!("{namespace}.{table}"),
        };
        let fields = stored_fields(self.database, &stored)?;
        let new_alias = self.new_alias();
        if fields.is_empty() {
            let message = format!("the catalog has no table {}", excerpt(&name.to_string()));
            let hint = "a query reads either the owners' tables, or the catalog and its functions";
            let location = parts.first().map_or(Location::empty(), |first| first.span.start);
            return Err(PgError::new(sqlstate::UNDEFINED_TABLE, message).hint(hint).at(location));
        }
        let mut columns = Vec::new();
        for field in fields {
            let value = TypedExpr::new(format!("{new_alias}.\"{}\"", field.name), field.ty);
            columns.push(NamedExpr { name: field.name, value });
        }
        self.add_to_scope(&table, alias, columns);
        Ok(format!("\"{stored}\" AS {new_alias}"))
    }

    fn derived_table(&mut self, relation: Relation, name: &str, alias: &Option<TableAlias>) -> String {
        let new_alias = self.new_alias();
        let mut columns = Vec::new();
        for (index, field) in relation.fields.iter().enumerate() {
            let value = TypedExpr::new(format!("{new_alias}.c{index}"), field.ty.or(TEXT));
            columns.push(NamedExpr { name: field.name.clone(), value });
        }
        self.add_to_scope(name, alias, columns);
        // SQLite wants a recursive query's reference to itself as a bare name.
        if relation.is_name() {
            format!("{} AS {new_alias}", relation.sql)
        } else {
            format!("({}) AS {new_alias}", relation.sql)
        }
    }

    /// Adds a table's columns to the innermost scope, under the names that the client's alias gives them.
    fn add_to_scope(&mut self, name: &str, alias: &Option<TableAlias>, columns: Vec<NamedExpr>) {
        let table = alias.as_ref().map_or(name.to_owned(), |alias| normalize(&alias.name));
        let mut new_names = alias.iter().flat_map(|alias| &alias.columns).map(|column| normalize(&column.name));
        for NamedExpr { name, value } in columns {
            let name = new_names.next().unwrap_or(name);
            self.columns().push(ScopeColumn { table: table.clone(), name, value, is_merged: false });
        }
    }
}
