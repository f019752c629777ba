//! Translates queries: `WITH`, `SELECT`, set operations, `ORDER BY` and `LIMIT`.

use orq_catalog::normalize;
use sqlparser::ast::{
    self, Distinct, Expr, GroupByExpr, LimitClause, OrderByExpr, OrderByKind, OrderBySort, Query, Select, SelectItem,
    SelectItemQualifiedWildcardKind, SetExpr, SetOperator, SetQuantifier, Value,
};

use super::scope::Scope;
use super::translator::{Cte, Translator, check_length, unsupported};
use super::typed::{NamedExpr, Relation, TypedExpr};
use crate::catalog::names::last_name;
use crate::error::{PgError, Result};
use crate::protocol::types::{BOOL, Field, INT8, TEXT};
use crate::sqlstate;

impl Translator<'_> {
    /// Translates the query whose rows go to the client. In its result, references such as `regclass` become names.
    pub fn outermost_query(&mut self, query: &Query) -> Result<Relation> {
        let Relation { sql, mut fields } = self.query(query)?;
        let mut columns = Vec::new();
        for (index, field) in fields.iter_mut().enumerate() {
            let column = TypedExpr::new(format!("result.c{index}"), field.ty);
            field.ty = if field.ty.is_reference() { TEXT } else { field.ty.or(TEXT) };
            columns.push(self.cast(column, field.ty).sql);
        }
        Ok(Relation { sql: format!("SELECT {} FROM ({sql}) AS result", columns.join(", ")), fields })
    }

    pub fn query(&mut self, query: &Query) -> Result<Relation> {
        let is_recursive = query.with.as_ref().is_some_and(|with| with.recursive);
        if let Some(fetch) = &query.fetch {
            return Err(unsupported(fetch));
        }
        let outer_ctes = self.ctes.len();
        for cte in query.with.iter().flat_map(|with| &with.cte_tables) {
            let relation =
                if is_recursive { self.recursive_query(cte)? } else { renamed(self.query(&cte.query)?, cte) };
            self.ctes.push(Cte { name: normalize(&cte.alias.name), relation });
        }
        let order = match query.order_by.as_ref().map(|order| &order.kind) {
            Some(OrderByKind::Expressions(keys)) => &keys[..],
            Some(OrderByKind::All(_)) => return Err(unsupported("ORDER BY ALL")),
            None => &[],
        };
        let mut relation = match &*query.body {
            SetExpr::Select(select) => self.select(select, order)?,
            body => {
                let Relation { sql, fields } = self.body(body)?;
                Relation { sql: format!("SELECT * FROM ({sql}){}", self.order_by(order, &fields)?), fields }
            }
        };
        match &query.limit_clause {
            Some(LimitClause::LimitOffset { limit, offset, .. }) => {
                let limit = self.row_count(limit.as_ref())?;
                let offset = self.row_count(offset.as_ref().map(|offset| &offset.value))?;
                relation.sql += &format!(" LIMIT coalesce({limit}, -1) OFFSET coalesce({offset}, 0)");
            }
            Some(other) => return Err(unsupported(other)),
            None => {}
        }
        self.ctes.truncate(outer_ctes);
        check_length(&relation.sql)?;
        Ok(relation)
    }

    /// Translates a query of `WITH RECURSIVE`. Its first term gives the columns, and its second may read its own rows.
    fn recursive_query(&mut self, cte: &ast::Cte) -> Result<Relation> {
        let SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier, right } = &*cte.query.body else {
            return Ok(renamed(self.query(&cte.query)?, cte));
        };
        if cte.query.with.is_some() || cte.query.order_by.is_some() || cte.query.limit_clause.is_some() {
            return Err(unsupported("WITH, ORDER BY or LIMIT on a recursive union"));
        }
        let Relation { sql: first, fields } = renamed(self.body(left)?, cte);
        let name = self.new_alias();
        let itself = Relation { sql: name.clone(), fields: fields.clone() };
        self.ctes.push(Cte { name: normalize(&cte.alias.name), relation: itself });
        let step = self.body(right)?.sql;
        self.ctes.pop();
        let all = if *set_quantifier == SetQuantifier::All { " ALL" } else { "" };
        let sql = format!("WITH RECURSIVE {name} AS (SELECT * FROM ({first}) UNION{all} {step}) SELECT * FROM {name}");
        Ok(Relation { sql, fields })
    }

    fn row_count(&mut self, count: Option<&Expr>) -> Result<String> {
        match count {
            Some(count) => self.expr_as(count, INT8),
            None => Ok("NULL".to_owned()),
        }
    }

    fn body(&mut self, body: &SetExpr) -> Result<Relation> {
        match body {
            SetExpr::Select(select) => self.select(select, &[]),
            SetExpr::Query(query) => self.query(query),
            SetExpr::SetOperation { left, op, set_quantifier, right } => {
                let all = if *set_quantifier == SetQuantifier::All { " ALL" } else { "" };
                let operands = [self.body(left)?, self.body(right)?];
                Ok(set_operation(&format!(" {op}{all} "), &operands))
            }
            SetExpr::Values(values) => {
                let mut rows = Vec::new();
                for row in &values.rows {
                    let mut cells = Vec::new();
                    for (number, value) in (1..).zip(self.exprs(&row.content)?) {
                        cells.push(NamedExpr { name: format!("column{number}"), value });
                    }
                    rows.push(projection("", &cells));
                }
                Ok(set_operation(" UNION ALL ", &rows))
            }
            other => Err(unsupported(other)),
        }
    }

    fn select(&mut self, select: &Select, order: &[OrderByExpr]) -> Result<Relation> {
        if select.into.is_some() || select.qualify.is_some() {
            return Err(unsupported(select));
        }
        let distinct = match &select.distinct {
            Some(Distinct::On(_)) => return Err(unsupported("DISTINCT ON")),
            Some(Distinct::Distinct) => "DISTINCT ",
            _ => "",
        };
        let groups = match &select.group_by {
            GroupByExpr::All(_) => return Err(unsupported("GROUP BY ALL")),
            GroupByExpr::Expressions(groups, _) => groups,
        };
        let scope = Scope::new(self.new_alias());
        self.scopes.push(scope);
        let mut tables = Vec::new();
        for table in &select.from {
            tables.push(self.joined(table)?);
        }
        let mut items = Vec::new();
        for item in &select.projection {
            items.extend(self.select_item(item)?);
        }
        let Relation { mut sql, fields } = projection(distinct, &items);
        if let Some(index_table) = self.scopes.last().and_then(Scope::index_table) {
            tables.push(index_table);
        }
        if !tables.is_empty() {
            sql += &format!(" FROM {}", tables.join(", "));
        }
        if let Some(condition) = &select.selection {
            sql += &format!(" WHERE {}", self.expr_as(condition, BOOL)?);
        }
        sql += &self.group_by(groups, &fields)?;
        if let Some(condition) = &select.having {
            sql += &format!(" HAVING {}", self.expr_as(condition, BOOL)?);
        }
        sql += &self.order_by(order, &fields)?;
        self.scopes.pop();
        Ok(Relation { sql, fields })
    }

    fn select_item(&mut self, item: &SelectItem) -> Result<Vec<NamedExpr>> {
        let table = match item {
            SelectItem::UnnamedExpr(expr) => {
                return Ok(vec![NamedExpr { name: heading(expr), value: self.expr(expr)? }]);
            }
            SelectItem::ExprWithAlias { expr, alias } => {
                return Ok(vec![NamedExpr { name: normalize(alias), value: self.expr(expr)? }]);
            }
            SelectItem::Wildcard(_) => None,
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), _) => {
                Some(last_name(name))
            }
            other => return Err(unsupported(other)),
        };
        let columns = self.scopes.last().map_or(Vec::new(), |scope| scope.wildcard(table.as_deref()));
        if columns.is_empty() {
            return Err(PgError::new(sqlstate::SYNTAX_ERROR, format!("{item} names no table")));
        }
        Ok(columns)
    }

    /// Translates `GROUP BY`. A key names one of the result's `fields` only if no input column has that name.
    fn group_by(&mut self, keys: &[Expr], fields: &[Field]) -> Result<String> {
        let mut translated = Vec::new();
        for key in keys {
            translated.push(match self.expr(key) {
                Ok(key) => key.sql,
                Err(error) => position(key, fields).ok_or(error)?.to_string(),
            });
        }
        Ok(clause("GROUP BY", &translated))
    }

    /// Translates `ORDER BY`. A key that names one of the result's `fields` means that field.
    pub fn order_by(&mut self, keys: &[OrderByExpr], fields: &[Field]) -> Result<String> {
        let mut translated = Vec::new();
        for OrderByExpr { expr, options, .. } in keys {
            let key = match position(expr, fields) {
                Some(position) => position.to_string(),
                None => self.expr(expr)?.sql,
            };
            let descends = options.sort == Some(OrderBySort::Desc);
            let direction = if descends { "DESC" } else { "ASC" };
            let nulls = if options.nulls_first.unwrap_or(descends) { "FIRST" } else { "LAST" };
            translated.push(format!("{key} {direction} NULLS {nulls}"));
        }
        Ok(clause("ORDER BY", &translated))
    }
}

/// Gives a query's columns the names that `WITH` lists for them.
fn renamed(mut relation: Relation, cte: &ast::Cte) -> Relation {
    for (field, column) in relation.fields.iter_mut().zip(&cte.alias.columns) {
        field.name = normalize(&column.name);
    }
    relation
}

/// Returns a clause with a space before it, or nothing if it has no keys.
fn clause(keyword: &str, keys: &[String]) -> String {
    if keys.is_empty() { String::new() } else { format!(" {keyword} {}", keys.join(", ")) }
}

fn projection(distinct: &str, items: &[NamedExpr]) -> Relation {
    let mut columns = Vec::new();
    let mut fields = Vec::new();
    for (index, NamedExpr { name, value }) in items.iter().enumerate() {
        columns.push(format!("{} AS c{index}", value.sql));
        fields.push(Field::new(name, value.ty));
    }
    Relation { sql: format!("SELECT {distinct}{}", columns.join(", ")), fields }
}

/// Combines queries by `operator`. Each column has its name in the first query, and the first type that any gives it.
fn set_operation(operator: &str, operands: &[Relation]) -> Relation {
    let mut fields = operands.first().map_or(Vec::new(), |first| first.fields.clone());
    let mut selects = Vec::new();
    for operand in operands {
        for (field, other) in fields.iter_mut().zip(&operand.fields) {
            field.ty = field.ty.or(other.ty);
        }
        selects.push(format!("SELECT * FROM ({})", operand.sql));
    }
    Relation { sql: selects.join(operator), fields }
}

/// Returns which of `fields` a name or a number stands for, counting from 1.
fn position(expr: &Expr, fields: &[Field]) -> Option<usize> {
    match expr {
        Expr::Identifier(name) => fields.iter().position(|field| field.name == normalize(name)).map(|index| index + 1),
        Expr::Value(ast::ValueWithSpan { value: Value::Number(digits, _), .. }) => digits.parse().ok(),
        _ => None,
    }
}

/// Returns the name that PostgreSQL gives a column without an alias.
fn heading(expr: &Expr) -> String {
    match expr {
        Expr::Identifier(name) => normalize(name),
        Expr::CompoundIdentifier(parts) => parts.last().map(normalize).unwrap_or_default(),
        Expr::Function(function) => last_name(&function.name),
        Expr::Cast { expr, .. } | Expr::Nested(expr) | Expr::Collate { expr, .. } => heading(expr),
        Expr::Case { .. } => "case".to_owned(),
        Expr::Exists { .. } => "exists".to_owned(),
        _ => "?column?".to_owned(),
    }
}
