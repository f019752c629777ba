//! Translates `FROM`, and finds what a name means.

use orq_catalog::normalize;
use orq_error::excerpt;
use rusqlite::Connection;
use sqlparser::ast::{Ident, JoinConstraint, JoinOperator, ObjectName, TableAlias, TableFactor, TableWithJoins};

use super::cast::Typed;
use super::query::{Relation, Translator, unsupported};
use crate::fault::{Fault, PAST_LIMIT, Result};
use crate::types::{BOOL, Field, INT8, TEXT, Type};

/// The columns of one `SELECT`'s tables.
pub struct Scope {
    columns: Vec<Column>,
    /// The arrays of functions such as `unnest` in the select list, which give a row for each index.
    sets: Vec<String>,
    index_alias: String,
}

struct Column {
    table: String,
    name: String,
    value: Typed,
    /// `USING` has merged it into one on the left.
    is_merged: bool,
}

impl Scope {
    pub fn new(index_alias: String) -> Scope {
        Scope { columns: Vec::new(), sets: Vec::new(), index_alias }
    }

    fn of(&self, table: Option<&str>) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(move |column| table.map_or(!column.is_merged, |table| column.table == table))
    }

    pub fn all(&self, table: Option<&str>) -> Vec<(String, Typed)> {
        self.of(table).map(|column| (column.name.clone(), column.value.clone())).collect()
    }

    /// The element of `array` that belongs to the row.
    pub fn expand(&mut self, array: Typed) -> Typed {
        let element = format!("({} ->> {}.key)", array.sql, self.index_alias);
        self.sets.push(format!("coalesce(json_array_length({}), 0)", array.sql));
        Typed::new(element, array.ty.element().unwrap_or(TEXT))
    }

    /// The table of those indexes.
    pub fn expansion(&self) -> Option<String> {
        let lengths = (!self.sets.is_empty()).then(|| self.sets.join(", "))?;
        Some(format!("json_each(series(1, max(0, {lengths}))) AS {}", self.index_alias))
    }
}

pub fn last_name(name: &ObjectName) -> String {
    name.0.last().and_then(|part| part.as_ident()).map(normalize).unwrap_or_default()
}

/// Empty if there is no such table.
pub fn stored_fields(database: &Connection, table: &str) -> Result<Vec<Field>> {
    let mut columns = database.prepare_cached(
        "SELECT c.name, c.type FROM sqlite_schema t, pragma_table_info(t.name) c \
         WHERE t.name = ? AND c.name NOT GLOB '_*'",
    )?;
    let fields = columns.query_map([table], |row| {
        Ok(Field::new(&row.get::<_, String>(0)?, Type::named(&row.get::<_, String>(1)?).unwrap_or(TEXT)))
    })?;
    Ok(fields.collect::<rusqlite::Result<_>>()?)
}

impl Translator<'_> {
    pub fn column(&self, parts: &[Ident]) -> Result<Typed> {
        let names = Vec::from_iter(parts.iter().map(normalize));
        let name = names.last().map_or("", String::as_str);
        let table = names.iter().nth_back(1).map(String::as_str);
        let place = parts.first().map_or(sqlparser::tokenizer::Location::empty(), |first| first.span.start);
        for scope in self.scopes.iter().rev() {
            match Vec::from_iter(scope.of(table).filter(|column| column.name == name))[..] {
                [] => {}
                [column] => return Ok(column.value.clone()),
                _ => {
                    return Err(
                        Fault::new("42702", format!("the column name {} is ambiguous", excerpt(name))).at(place)
                    );
                }
            }
        }
        Err(Fault::missing("42703", "column", &names.join(".")).at(place))
    }

    fn columns(&mut self) -> &mut Vec<Column> {
        let innermost = self.scopes.len() - 1;
        &mut self.scopes[innermost].columns
    }

    pub fn joined(&mut self, tables: &TableWithJoins) -> Result<String> {
        let first = self.columns().len();
        let mut sql = self.table(&tables.relation)?;
        for join in &tables.joins {
            let middle = self.columns().len();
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
                JoinConstraint::On(condition) => self.typed(condition, BOOL)?,
                JoinConstraint::Using(names) => self.merge(names, first, middle)?,
                JoinConstraint::None => "1".to_owned(),
                _ => return Err(unsupported(join)),
            };
            sql = format!("{sql} {kind} {right} ON {condition}");
            // In SQLite a comma binds as tightly as a join, which matters for these.
            if matches!(kind, "RIGHT JOIN" | "FULL JOIN") && first > 0 {
                sql = format!("({sql})");
            }
        }
        Ok(sql)
    }

    /// The condition of `USING`, for the columns from `first` and those from `middle`.
    fn merge(&mut self, names: &[ObjectName], first: usize, middle: usize) -> Result<String> {
        let (left, right) = self.columns()[first..].split_at_mut(middle - first);
        let equalities = names.iter().map(last_name).map(|name| {
            let is_named = |column: &Column| column.name == name && !column.is_merged;
            let pair = left.iter().find(|it| is_named(it)).zip(right.iter_mut().find(|it| is_named(it)));
            let (left, right) = pair.ok_or_else(|| Fault::missing("42703", "column", &name))?;
            right.is_merged = true;
            Ok(format!("{} = {}", left.value.sql, right.value.sql))
        });
        Ok(equalities.collect::<Result<Vec<_>>>()?.join(" AND "))
    }

    fn table(&mut self, table: &TableFactor) -> Result<String> {
        let (name, array, has_ordinality, alias) = match table {
            TableFactor::NestedJoin { table_with_joins, alias: None } => {
                return Ok(format!("({})", self.joined(table_with_joins)?));
            }
            TableFactor::Derived { subquery, alias, lateral: false, .. } => {
                // It cannot see the tables beside it.
                let beside = self.scopes.pop();
                let relation = self.query(subquery);
                self.scopes.extend(beside);
                return Ok(self.derived(relation?, "", alias));
            }
            TableFactor::Table { name, alias, args: None, .. } => return self.named_table(name, alias),
            TableFactor::Table { name, alias, args: Some(ast), with_ordinality, .. } => {
                let name = last_name(name);
                let arguments = self.arguments(&ast.args)?;
                (name.clone(), self.set(&name, arguments), with_ordinality, alias)
            }
            TableFactor::Function { name, args, with_ordinality, alias, .. } => {
                let name = last_name(name);
                let arguments = self.arguments(args)?;
                (name.clone(), self.set(&name, arguments), with_ordinality, alias)
            }
            TableFactor::UNNEST { alias, array_exprs, with_ordinality, .. } => {
                let arguments = self.exprs(array_exprs)?;
                ("unnest".to_owned(), self.set("unnest", arguments), with_ordinality, alias)
            }
            other => return Err(unsupported(other)),
        };
        let array = array.ok_or_else(|| unsupported(table))?;
        let own = self.alias();
        let name = alias.as_ref().map_or(name, |alias| normalize(&alias.name));
        let value = (name.clone(), Typed::new(format!("{own}.value"), array.ty.element().unwrap_or(TEXT)));
        let ordinality =
            has_ordinality.then(|| ("ordinality".to_owned(), Typed::new(format!("({own}.key + 1)"), INT8)));
        self.add(&name, alias, [value].into_iter().chain(ordinality).collect());
        Ok(format!("json_each({}) AS {own}", array.sql))
    }

    fn named_table(&mut self, name: &ObjectName, alias: &Option<TableAlias>) -> Result<String> {
        let parts = Vec::from_iter(name.0.iter().filter_map(|part| part.as_ident()));
        let last = last_name(name);
        let space = parts.iter().nth_back(1).map(|space| normalize(space));
        if let Some((_, relation)) = self.named.iter().rfind(|(named, _)| *named == last && space.is_none()) {
            self.copied += relation.sql.len() + size_of_val(&relation.fields[..]);
            if self.copied > 16 * orq_catalog::MAX_SQL_BYTES {
                return Err(Fault::new(PAST_LIMIT, "this query of the catalog is too large"));
            }
            return Ok(self.derived(relation.clone(), &last, alias));
        }
        let stored = match space.as_deref() {
            None | Some("pg_catalog") => last.clone(),
            Some(space) => format!("{space}.{last}"),
        };
        let fields = stored_fields(self.database, &stored)?;
        let own = self.alias();
        if fields.is_empty() {
            let fault = Fault::new("42P01", format!("the catalog has no table {}", excerpt(&name.to_string())));
            let fault = fault.hint("a query reads either the owners' tables, or the catalog and its functions");
            return Err(parts.first().into_iter().fold(fault, |fault, first| fault.at(first.span.start)));
        }
        let columns =
            fields.into_iter().map(|it| (it.name.clone(), Typed::new(format!("{own}.\"{}\"", it.name), it.ty)));
        self.add(&last, alias, columns.collect());
        Ok(format!("\"{stored}\" AS {own}"))
    }

    fn derived(&mut self, Relation { sql, fields }: Relation, name: &str, alias: &Option<TableAlias>) -> String {
        let own = self.alias();
        let column = |(place, it): (usize, Field)| (it.name, Typed::new(format!("{own}.c{place}"), it.ty.or(TEXT)));
        self.add(name, alias, fields.into_iter().enumerate().map(column).collect());
        format!("({sql}) AS {own}")
    }

    fn add(&mut self, name: &str, alias: &Option<TableAlias>, columns: Vec<(String, Typed)>) {
        let table = alias.as_ref().map_or(name.to_owned(), |alias| normalize(&alias.name));
        let mut new_names = alias.iter().flat_map(|alias| &alias.columns).map(|column| normalize(&column.name));
        for (name, value) in columns {
            let name = new_names.next().unwrap_or(name);
            self.columns().push(Column { table: table.clone(), name, value, is_merged: false });
        }
    }
}
