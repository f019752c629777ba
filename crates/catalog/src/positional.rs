//! Finds the queries whose meaning rests on the order of a table's columns, and not only on their names.

use sqlparser::ast::{Expr, Query, SelectItem, SetExpr, TableFactor};

use crate::walk::{SyntaxNode, walk};

/// Whether the query has a `*` among its results, or gives a table's columns other names by their positions.
pub fn takes_columns_by_position(query: &Query) -> bool {
    let mut is_positional = false;
    let mut under_exists: Option<*const Query> = None;
    let walked = walk(query, |node| {
        match node {
            SyntaxNode::Expr { expr: Expr::Exists { subquery, .. }, .. } => under_exists = Some(&**subquery),
            SyntaxNode::Query(query) => {
                // Nothing reads the results of the `SELECT` right inside an `EXISTS`.
                let is_unread = under_exists == Some(query) && matches!(*query.body, SetExpr::Select(_));
                is_positional |= !is_unread && has_wildcard(&query.body);
            }
            SyntaxNode::Table(TableFactor::Table { alias, .. } | TableFactor::NestedJoin { alias, .. }) => {
                is_positional |= alias.as_ref().is_some_and(|alias| !alias.columns.is_empty());
            }
            _ => {}
        }
        Ok(())
    });
    is_positional || walked.is_err()
}

fn has_wildcard(body: &SetExpr) -> bool {
    let is_wildcard = |item: &SelectItem| matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..));
    match body {
        SetExpr::Select(select) => select.projection.iter().any(is_wildcard),
        SetExpr::SetOperation { left, right, .. } => has_wildcard(left) || has_wildcard(right),
        SetExpr::Table(_) => true,
        _ => false,
    }
}
