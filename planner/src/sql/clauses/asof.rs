//! `ASOF JOIN`, which gives each left row the nearest right row on one side of an inequality.
//!
//! It is bound as the `LATERAL` subquery with `ORDER BY` and `LIMIT 1` that it abbreviates. So policies judge it as
//! they do that, and no later pass knows of it.

use orq_catalog::{ASOF_INNER, ASOF_LEFT, SqlError};
use sqlparser::ast;

use super::order::selected;
use crate::logical::{ColumnSet, Expr, Func, JoinKind, Plan, Selection, SortKey};
use crate::sql::syntax::unsupported;

/// Reads the kind of the join from the mark that the parser has left in place of a `MATCH_CONDITION`.
pub fn kind(mark: &ast::Expr) -> Result<JoinKind, SqlError> {
    if let ast::Expr::Value(value) = mark
        && let ast::Value::SingleQuotedString(text) = &value.value
    {
        match text.as_str() {
            ASOF_INNER => return Ok(JoinKind::Inner),
            ASOF_LEFT => return Ok(JoinKind::Left),
            _ => {}
        }
    }
    Err(unsupported("MATCH_CONDITION").help("write ASOF LEFT JOIN, with the inequality in its ON"))
}

/// Turns the last equality of a `USING` into `left >= right`.
pub fn with_last_as_inequality(equalities: &Expr) -> Expr {
    let mut terms = equalities.terms(Func::And);
    if let Some(last) = terms.last_mut()
        && let Some((Func::Equal, [left, right])) = last.as_call()
    {
        *last = left.with(Func::Less, right).negated();
    }
    Expr::all(terms)
}

/// Returns the nearest of the right rows that pass the condition, as a subquery that reads the left row.
pub fn nearest(right: Plan, on: Expr) -> Result<Plan, SqlError> {
    let columns = right.outputs();
    let keys = Vec::from_iter(on.terms(Func::And).iter().filter_map(|term| nearest_first(term, &columns)));
    if keys.len() != 1 {
        let message = format!("an ASOF JOIN needs one inequality between its sides, and this has {}", keys.len());
        return Err(
            SqlError::new(message).help("write ON a.key = b.key AND a.time >= b.time, and limit the gap in WHERE")
        );
    }
    Ok(selected(right.filter([on]), Selection { order: keys, offset: 0, count: Some(1) }))
}

/// If the term is an inequality between the sides, returns the order in which the nearest right row comes first.
fn nearest_first(term: &Expr, right: &ColumnSet) -> Option<SortKey> {
    let [smaller, larger] = match term.as_call()? {
        (Func::Less, [smaller, larger]) => [smaller, larger],
        (Func::Not, [inner]) => match inner.as_call()? {
            (Func::Less, [larger, smaller]) => [smaller, larger],
            _ => return None,
        },
        _ => return None,
    };
    if smaller.is_constant() || larger.is_constant() {
        return None;
    }
    if smaller.within(right) && larger.avoids(right) {
        return Some(SortKey { descending: true, ..SortKey::ascending(smaller.clone()) });
    }
    (larger.within(right) && smaller.avoids(right)).then(|| SortKey::ascending(larger.clone()))
}
