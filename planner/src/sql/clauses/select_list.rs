//! The select list: the names of its columns, and what `*` stands for.

use orq_catalog::{MAX_COLUMNS, SqlError, normalize};
use orq_error::excerpt;
use sqlparser::ast::{self, SelectItem, SelectItemQualifiedWildcardKind, Spanned};

use crate::sql::scope::{Binder, ColumnMention, Field, missing};
use crate::sql::syntax::{object_name, unsupported};
use crate::sql::types::Typed;

/// One column of the select list, before it is bound.
pub struct SelectColumn<'a> {
    pub name: String,
    value: SelectValue<'a>,
}

impl<'a> SelectColumn<'a> {
    pub fn written(&self) -> Option<&'a ast::Expr> {
        if let SelectValue::Written(expr) = self.value { Some(expr) } else { None }
    }
}

enum SelectValue<'a> {
    Written(&'a ast::Expr),
    /// One of the columns that `*` stands for.
    Starred(Typed, sqlparser::tokenizer::Span),
}

/// Returns the position in the select list that a bare number names.
pub fn position(expr: &ast::Expr, columns: usize, clause: &str) -> Result<Option<usize>, SqlError> {
    let ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(text, _), span }) = expr else {
        return Ok(None);
    };
    match text.parse::<usize>() {
        Ok(place) if (1..=columns).contains(&place) => Ok(Some(place - 1)),
        _ => {
            Err(SqlError::new(format!("{clause} {} names no column of the {columns} selected", excerpt(text)))
                .at(*span))
        }
    }
}

/// Returns the name that PostgreSQL gives a column with no alias.
fn default_name(expr: &ast::Expr) -> Option<String> {
    use ast::Expr as E;
    let name = match expr {
        E::Identifier(name) => return Some(normalize(name)),
        E::CompoundIdentifier(parts) => return parts.last().map(normalize),
        E::Function(function) => return object_name(&function.name).ok(),
        E::Nested(inner) | E::Cast { expr: inner, .. } => return default_name(inner),
        E::Subquery(query) => {
            return match query.body.as_select()?.projection.first()? {
                SelectItem::UnnamedExpr(expr) => default_name(expr),
                SelectItem::ExprWithAlias { alias, .. } => Some(normalize(alias)),
                _ => None,
            };
        }
        E::Case { .. } => "case",
        E::Exists { .. } => "exists",
        E::Extract { .. } => "extract",
        E::Substring { .. } => "substring",
        E::Position { .. } => "position",
        E::Overlay { .. } => "overlay",
        E::Trim { .. } => "btrim",
        E::Ceil { .. } => "ceil",
        E::Floor { .. } => "floor",
        _ => return None,
    };
    Some(name.to_owned())
}

/// Lists the columns of the select list, with each `*` written out.
pub fn items<'a>(projection: &'a [SelectItem], fields: &[Field]) -> Result<Vec<SelectColumn<'a>>, SqlError> {
    let mut items = Vec::new();
    for item in projection {
        let (table, options) = match item {
            SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => {
                let name = match item {
                    SelectItem::ExprWithAlias { alias, .. } => normalize(alias),
                    _ => default_name(expr).unwrap_or_else(|| "?column?".to_owned()),
                };
                items.push(SelectColumn { name, value: SelectValue::Written(expr) });
                continue;
            }
            SelectItem::Wildcard(options) => (None, options),
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options) => {
                (Some(object_name(name)?), options)
            }
            other => return Err(unsupported("this form of column").at(other.span())),
        };
        let starred = |field: &&Field| if table.is_some() { field.table == table } else { !field.merged };
        if !options.to_string().is_empty() {
            return Err(unsupported("an option after *").at(item.span()));
        }
        if !fields.iter().any(|field| starred(&field)) {
            let tables = fields.iter().filter_map(|field| field.table.as_deref());
            let error =
                table.map_or(SqlError::new("* needs a FROM"), |table| missing("table or alias", &table, tables));
            return Err(error.at(item.span()));
        }
        let value = |field: &Field| SelectValue::Starred(field.value.clone(), item.span());
        items.extend(
            fields.iter().filter(starred).map(|field| SelectColumn { name: field.name.clone(), value: value(field) }),
        );
        if items.len() > MAX_COLUMNS {
            break;
        }
    }
    match items.len() {
        0 => Err(SqlError::new("SELECT needs at least one column")),
        1..=MAX_COLUMNS => Ok(items),
        _ => Err(SqlError::limit(format!("this SELECT is over the limit of {MAX_COLUMNS} columns"))),
    }
}

impl Binder<'_> {
    pub fn item(&mut self, item: &SelectColumn<'_>) -> Result<Typed, SqlError> {
        match &item.value {
            SelectValue::Written(expr) => self.expr(expr),
            SelectValue::Starred(value, span) => {
                self.scope().mentions.push(ColumnMention {
                    expr: value.expr.clone(),
                    name: item.name.clone(),
                    span: *span,
                });
                Ok(value.clone())
            }
        }
    }
}
