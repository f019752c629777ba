//! Finds the values of one column that satisfy a predicate.

use std::collections::BTreeSet;

use sqlparser::ast::{BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, InTarget, UnaryOperator};

use super::intervals::{Interval, IntervalSet, UNBOUNDED};
use super::literal::{NearestUnits, fold_constant, nearest_units};
use crate::types::SqlType;
use crate::value::Value;

/// Returns the units, other than NULL, that make a predicate true. NULL makes each of these forms unknown or true.
pub(super) fn allowed_units(expr: &Expr, ty: SqlType) -> Option<IntervalSet> {
    let units_of = |expr| nearest_units(&fold_constant(expr, ty)?, ty);
    if let Some(items) = in_list(expr) {
        let mut points = Vec::new();
        for item in items {
            // The interval is empty for a constant that lies between two units.
            let NearestUnits { floor, ceiling } = units_of(item)?;
            points.push(Interval { low: ceiling, high: floor });
        }
        return Some(IntervalSet::new(points));
    }
    match expr {
        Expr::Nested(inner) => allowed_units(inner, ty),
        Expr::UnaryOp { op: UnaryOperator::Not, expr } => Some(allowed_units(expr, ty)?.complement()),
        Expr::Between { expr, negated, low, high } if is_column(expr) => {
            let inside = IntervalSet::range(units_of(low)?.ceiling, units_of(high)?.floor);
            Some(if *negated { inside.complement() } else { inside })
        }
        Expr::BinaryOp { left, op: BinaryOperator::And, right } => {
            Some(allowed_units(left, ty)?.intersection(&allowed_units(right, ty)?))
        }
        Expr::BinaryOp { left, op: BinaryOperator::Or, right } => {
            Some(allowed_units(left, ty)?.union(&allowed_units(right, ty)?))
        }
        Expr::BinaryOp { left, op, right } if is_column(left) => solve_comparison(op, units_of(right)?, false),
        Expr::BinaryOp { left, op, right } if is_column(right) => solve_comparison(op, units_of(left)?, true),
        _ => None,
    }
}

/// Returns the units `x` for which `x op constant` holds, or `constant op x` if the sides are `swapped`.
fn solve_comparison(op: &BinaryOperator, constant: NearestUnits, swapped: bool) -> Option<IntervalSet> {
    use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    let NearestUnits { floor, ceiling } = constant;
    Some(match (op, swapped) {
        (Eq, _) => IntervalSet::range(ceiling, floor),
        (NotEq, _) => IntervalSet::range(ceiling, floor).complement(),
        (Lt, false) | (Gt, true) => IntervalSet::range(-UNBOUNDED, ceiling - 1),
        (LtEq, false) | (GtEq, true) => IntervalSet::range(-UNBOUNDED, floor),
        (Gt, false) | (Lt, true) => IntervalSet::range(floor + 1, UNBOUNDED),
        (GtEq, false) | (LtEq, true) => IntervalSet::range(ceiling, UNBOUNDED),
        _ => return None,
    })
}

/// Returns the list, if the predicate says only that the column equals one of its items.
pub(super) fn in_list(expr: &Expr) -> Option<Vec<&Expr>> {
    match expr {
        Expr::Nested(inner) => in_list(inner),
        Expr::In { expr, target: InTarget::List(list), negated: false, .. } if is_column(expr) => {
            Some(list.iter().collect())
        }
        Expr::AnyOp { left, compare_op: BinaryOperator::Eq, right, .. } if is_column(left) => array_items(right),
        Expr::BinaryOp { left, op: BinaryOperator::Eq, right } if is_column(left) => Some(vec![right]),
        Expr::BinaryOp { left, op: BinaryOperator::Eq, right } if is_column(right) => Some(vec![left]),
        Expr::BinaryOp { left, op: BinaryOperator::Or, right } => {
            let right = in_list(right)?;
            let mut items = in_list(left)?;
            items.extend(right);
            Some(items)
        }
        _ => None,
    }
}

fn array_items(expr: &Expr) -> Option<Vec<&Expr>> {
    match without_brackets(expr) {
        Expr::Array(array) => Some(array.elem.iter().collect()),
        _ => None,
    }
}

/// Returns the texts that make the predicate true, if it lists them.
pub(super) fn allowed_texts(expr: &Expr, ty: SqlType) -> Option<BTreeSet<String>> {
    let text = |item| match fold_constant(item, ty)? {
        Value::Text(text) => Some(text),
        _ => None,
    };
    in_list(expr)?.into_iter().map(text).collect()
}

/// Returns the `n` of `octet_length(column) <= n`, whichever way that is written.
pub(super) fn max_bytes(expr: &Expr) -> Option<i128> {
    let Expr::BinaryOp { left, op, right } = without_brackets(expr) else { return None };
    let swapped = is_octet_length(right);
    let (length, bound) = if swapped { (right, left) } else { (left, right) };
    let bound = nearest_units(&fold_constant(bound, SqlType::BigInt)?, SqlType::BigInt)?;
    match *solve_comparison(op, bound, swapped)?.intervals() {
        [Interval { low, high }] if low == -UNBOUNDED && is_octet_length(length) => Some(high),
        _ => None,
    }
}

fn is_octet_length(expr: &Expr) -> bool {
    let Expr::Function(function) = without_brackets(expr) else { return false };
    let FunctionArguments::List(list) = &function.args else { return false };
    function.name.to_string().eq_ignore_ascii_case("octet_length")
        && matches!(&list.args[..], [FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))] if is_column(argument))
}

pub(super) fn is_not_null(expr: &Expr) -> bool {
    matches!(without_brackets(expr), Expr::IsNotNull(inner) if is_column(inner))
}

/// `column IS NULL OR x` says no more than `x` does, for an `x` that NULL cannot make false.
pub(super) fn without_null_case(expr: &Expr) -> &Expr {
    let is_null = |expr| matches!(without_brackets(expr), Expr::IsNull(inner) if is_column(inner));
    match without_brackets(expr) {
        Expr::BinaryOp { left, op: BinaryOperator::Or, right } if is_null(left) => right,
        Expr::BinaryOp { left, op: BinaryOperator::Or, right } if is_null(right) => left,
        _ => expr,
    }
}

/// Predicates here name one column, so any name is that one.
fn is_column(expr: &Expr) -> bool {
    matches!(without_brackets(expr), Expr::Identifier(_) | Expr::CompoundIdentifier(_))
}

fn without_brackets(expr: &Expr) -> &Expr {
    match expr {
        Expr::Nested(inner) => without_brackets(inner),
        _ => expr,
    }
}
