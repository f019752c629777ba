//! Translates queries. Tables are named `t1`, `t2`, ... and a query's columns `c0`, `c1`, ...

use orq_catalog::normalize;
use orq_error::excerpt;
use rusqlite::Connection;
use sqlparser::ast::{
    self, Distinct, Expr, GroupByExpr, LimitClause, OrderByExpr, OrderByKind, OrderBySort, Query, Select, SelectItem,
    SelectItemQualifiedWildcardKind, SetExpr, SetQuantifier, Value,
};

use super::cast::Typed;
use super::from::{Scope, last_name};
use crate::fault::{Fault, NOT_SUPPORTED, PAST_LIMIT, Result, SYNTAX};
use crate::types::{BOOL, Field, INT8, TEXT, Type};

/// Some translations repeat their arguments, so nesting can double the text again and again.
const MAX_TRANSLATED_BYTES: usize = 1 << 22;

pub struct Translator<'a> {
    pub database: &'a Connection,
    pub parameters: &'a mut Vec<Type>,
    /// The innermost is last, here and below.
    pub scopes: Vec<Scope>,
    pub named: Vec<(String, Relation)>,
    /// The bytes of the named queries that have been written out, once for each mention.
    pub copied: usize,
    aliases: usize,
}

#[derive(Clone)]
pub struct Relation {
    pub sql: String,
    pub fields: Vec<Field>,
}

pub fn unsupported(what: impl ToString) -> Fault {
    Fault::new(NOT_SUPPORTED, format!("{} is not supported in a query of the catalog", excerpt(&what.to_string())))
}

pub fn check_length(sql: &str) -> Result {
    match sql.len() {
        ..MAX_TRANSLATED_BYTES => Ok(()),
        _ => Err(Fault::new(PAST_LIMIT, "this query of the catalog is too large")),
    }
}

impl<'a> Translator<'a> {
    pub fn new(database: &'a Connection, parameters: &'a mut Vec<Type>) -> Translator<'a> {
        Translator { database, parameters, scopes: Vec::new(), named: Vec::new(), copied: 0, aliases: 0 }
    }

    pub fn alias(&mut self) -> String {
        self.aliases += 1;
        format!("t{}", self.aliases)
    }

    /// The outermost query, in which references become names.
    pub fn result(&mut self, query: &Query) -> Result<Relation> {
        let Relation { sql, mut fields } = self.query(query)?;
        let columns = fields.iter_mut().enumerate().map(|(place, field)| {
            let column = Typed::new(format!("result.c{place}"), field.ty);
            field.ty = if field.ty.is_reference() { TEXT } else { field.ty.or(TEXT) };
            self.cast(column, field.ty).sql
        });
        Ok(Relation { sql: format!("SELECT {} FROM ({sql}) AS result", Vec::from_iter(columns).join(", ")), fields })
    }

    pub fn query(&mut self, query: &Query) -> Result<Relation> {
        let outer = self.named.len();
        if query.with.as_ref().is_some_and(|with| with.recursive) {
            return Err(unsupported("WITH RECURSIVE"));
        } else if let Some(fetch) = &query.fetch {
            return Err(unsupported(fetch));
        }
        for table in query.with.iter().flat_map(|with| &with.cte_tables) {
            let mut relation = self.query(&table.query)?;
            for (it, new) in relation.fields.iter_mut().zip(&table.alias.columns) {
                it.name = normalize(&new.name);
            }
            self.named.push((normalize(&table.alias.name), relation));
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
                let mut count = |expr: Option<&Expr>| expr.map_or(Ok("NULL".to_owned()), |it| self.typed(it, INT8));
                let limit = count(limit.as_ref())?;
                let offset = count(offset.as_ref().map(|offset| &offset.value))?;
                relation.sql += &format!(" LIMIT coalesce({limit}, -1) OFFSET coalesce({offset}, 0)");
            }
            Some(other) => return Err(unsupported(other)),
            None => {}
        }
        self.named.truncate(outer);
        check_length(&relation.sql).map(|()| relation)
    }

    fn body(&mut self, body: &SetExpr) -> Result<Relation> {
        let (operator, parts) = match body {
            SetExpr::Select(select) => return self.select(select, &[]),
            SetExpr::Query(query) => return self.query(query),
            SetExpr::SetOperation { left, op, set_quantifier, right } => {
                let all = if *set_quantifier == SetQuantifier::All { " ALL" } else { "" };
                (format!(" {op}{all} "), vec![self.body(left)?, self.body(right)?])
            }
            SetExpr::Values(values) => {
                let rows = values.rows.iter().map(|row| {
                    let cells = (1..).zip(self.exprs(&row.content)?).map(|(at, it)| (format!("column{at}"), it));
                    Ok(projection("", &Vec::from_iter(cells)))
                });
                (" UNION ALL ".to_owned(), rows.collect::<Result<_>>()?)
            }
            other => return Err(unsupported(other)),
        };
        let mut fields = parts.first().map_or(Vec::new(), |first| first.fields.clone());
        for part in &parts {
            for (field, other) in fields.iter_mut().zip(&part.fields) {
                field.ty = field.ty.or(other.ty);
            }
        }
        let parts = Vec::from_iter(parts.iter().map(|part| format!("SELECT * FROM ({})", part.sql)));
        Ok(Relation { sql: parts.join(&operator), fields })
    }

    fn select(&mut self, select: &Select, order: &[OrderByExpr]) -> Result<Relation> {
        let (distinct, groups) = match (&select.distinct, &select.group_by) {
            _ if select.into.is_some() || select.qualify.is_some() => return Err(unsupported(select)),
            (Some(Distinct::On(_)), _) => return Err(unsupported("DISTINCT ON")),
            (_, GroupByExpr::All(_)) => return Err(unsupported("GROUP BY ALL")),
            (Some(Distinct::Distinct), GroupByExpr::Expressions(groups, _)) => ("DISTINCT ", groups),
            (_, GroupByExpr::Expressions(groups, _)) => ("", groups),
        };
        let scope = Scope::new(self.alias());
        self.scopes.push(scope);
        let mut tables: Vec<String> = select.from.iter().map(|table| self.joined(table)).collect::<Result<_>>()?;
        let mut items = Vec::new();
        for item in &select.projection {
            items.extend(self.item(item)?);
        }
        let Relation { mut sql, fields } = projection(distinct, &items);
        tables.extend(self.scopes.last().and_then(Scope::expansion));
        if !tables.is_empty() {
            sql += &format!(" FROM {}", tables.join(", "));
        }
        if let Some(condition) = &select.selection {
            sql += &format!(" WHERE {}", self.typed(condition, BOOL)?);
        }
        if !groups.is_empty() {
            let keys = groups.iter().map(|key| match self.expr(key) {
                Ok(key) => Ok(key.sql),
                Err(fault) => position(key, &fields).map(|place| place.to_string()).ok_or(fault),
            });
            sql += &format!(" GROUP BY {}", keys.collect::<Result<Vec<_>>>()?.join(", "));
        }
        if let Some(condition) = &select.having {
            sql += &format!(" HAVING {}", self.typed(condition, BOOL)?);
        }
        sql += &self.order_by(order, &fields)?;
        self.scopes.pop();
        Ok(Relation { sql, fields })
    }

    fn item(&mut self, item: &SelectItem) -> Result<Vec<(String, Typed)>> {
        let table = match item {
            SelectItem::UnnamedExpr(expr) => return Ok(vec![(heading(expr), self.expr(expr)?)]),
            SelectItem::ExprWithAlias { expr, alias } => return Ok(vec![(normalize(alias), self.expr(expr)?)]),
            SelectItem::Wildcard(_) => None,
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), _) => {
                Some(last_name(name))
            }
            other => return Err(unsupported(other)),
        };
        let columns = self.scopes.last().map_or(Vec::new(), |scope| scope.all(table.as_deref()));
        if columns.is_empty() { Err(Fault::new(SYNTAX, format!("{item} names no table"))) } else { Ok(columns) }
    }

    /// A key may name one of `fields`.
    pub fn order_by(&mut self, keys: &[OrderByExpr], fields: &[Field]) -> Result<String> {
        let keys = keys.iter().map(|OrderByExpr { expr, options, .. }| {
            let key =
                position(expr, fields).map_or_else(|| self.expr(expr).map(|it| it.sql), |it| Ok(it.to_string()))?;
            let descends = options.sort == Some(OrderBySort::Desc);
            let nulls = if options.nulls_first.unwrap_or(descends) { "FIRST" } else { "LAST" };
            Ok(format!("{key} {} NULLS {nulls}", if descends { "DESC" } else { "ASC" }))
        });
        let keys = keys.collect::<Result<Vec<_>>>()?.join(", ");
        Ok(if keys.is_empty() { keys } else { format!(" ORDER BY {keys}") })
    }
}

fn projection(distinct: &str, items: &[(String, Typed)]) -> Relation {
    let columns = Vec::from_iter(items.iter().enumerate().map(|(place, (_, it))| format!("{} AS c{place}", it.sql)));
    let fields = items.iter().map(|(name, item)| Field::new(name, item.ty)).collect();
    Relation { sql: format!("SELECT {distinct}{}", columns.join(", ")), fields }
}

/// Which of `fields` a name stands for, from 1.
fn position(expr: &Expr, fields: &[Field]) -> Option<usize> {
    match expr {
        Expr::Identifier(name) => fields.iter().position(|field| field.name == normalize(name)).map(|place| place + 1),
        Expr::Value(ast::ValueWithSpan { value: Value::Number(digits, _), .. }) => digits.parse().ok(),
        _ => None,
    }
}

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
