//! Which values of one column a condition lets through.

use std::collections::BTreeSet;

use sqlparser::ast::{BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, InTarget, UnaryOperator};

use super::literal::{FAR, constant, neighbours};
use crate::types::SqlType;
use crate::value::Value;

/// Sorted closed intervals of units, with gaps between them.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Intervals(pub Vec<(i128, i128)>);

impl Intervals {
    pub fn new(intervals: impl IntoIterator<Item = (i128, i128)>) -> Self {
        let mut sorted: Vec<_> = intervals.into_iter().filter(|(low, high)| low <= high).collect();
        sorted.sort();
        sorted.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1 + 1;
            if touches {
                kept.1 = kept.1.max(next.1);
            }
            touches
        });
        Self(sorted)
    }

    fn complement(&self) -> Self {
        let starts = [-FAR].into_iter().chain(self.0.iter().map(|(_, high)| high + 1));
        Self::new(starts.zip(self.0.iter().map(|(low, _)| low - 1).chain([FAR])))
    }

    fn union(&self, other: &Self) -> Self {
        Self::new(self.0.iter().chain(&other.0).copied())
    }

    pub fn intersection(&self, other: &Self) -> Self {
        self.complement().union(&other.complement()).complement()
    }
}

/// The units, other than NULL, that make a condition true. NULL makes each of these forms unknown or true.
pub(super) fn units(expr: &Expr, ty: SqlType) -> Option<Intervals> {
    let bounds = |expr| neighbours(&constant(expr, ty)?, ty);
    let negate_if = |negated: bool, set: Intervals| if negated { set.complement() } else { set };
    if let Some(items) = listed(expr) {
        let points = items.into_iter().map(|item| bounds(item).map(|(floor, ceiling)| (ceiling, floor)));
        return Some(Intervals::new(points.collect::<Option<Vec<_>>>()?));
    }
    match expr {
        Expr::Nested(inner) => units(inner, ty),
        Expr::UnaryOp { op: UnaryOperator::Not, expr } => Some(units(expr, ty)?.complement()),
        Expr::Between { expr, negated, low, high } if is_column(expr) => {
            Some(negate_if(*negated, Intervals::new([(bounds(low)?.1, bounds(high)?.0)])))
        }
        Expr::BinaryOp { left, op: BinaryOperator::And, right } => {
            Some(units(left, ty)?.intersection(&units(right, ty)?))
        }
        Expr::BinaryOp { left, op: BinaryOperator::Or, right } => Some(units(left, ty)?.union(&units(right, ty)?)),
        Expr::BinaryOp { left, op, right } if is_column(left) => compared(op, bounds(right)?, false),
        Expr::BinaryOp { left, op, right } if is_column(right) => compared(op, bounds(left)?, true),
        _ => None,
    }
}

fn compared(op: &BinaryOperator, (floor, ceiling): (i128, i128), swapped: bool) -> Option<Intervals> {
    use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    let interval = match (op, swapped) {
        (Eq, _) => (ceiling, floor),
        (NotEq, _) => return Some(Intervals::new([(ceiling, floor)]).complement()),
        (Lt, false) | (Gt, true) => (-FAR, ceiling - 1),
        (LtEq, false) | (GtEq, true) => (-FAR, floor),
        (Gt, false) | (Lt, true) => (floor + 1, FAR),
        (GtEq, false) | (LtEq, true) => (ceiling, FAR),
        _ => return None,
    };
    Some(Intervals::new([interval]))
}

/// The other sides, if the condition says only that the column equals one of them.
pub(super) fn listed(expr: &Expr) -> Option<Vec<&Expr>> {
    match expr {
        Expr::Nested(inner) => listed(inner),
        Expr::In { expr, target: InTarget::List(list), negated: false, .. } if is_column(expr) => {
            Some(list.iter().collect())
        }
        Expr::AnyOp { left, compare_op: BinaryOperator::Eq, right, .. } if is_column(left) => array_items(right),
        Expr::BinaryOp { left, op: BinaryOperator::Eq, right } if is_column(left) => Some(vec![right]),
        Expr::BinaryOp { left, op: BinaryOperator::Eq, right } if is_column(right) => Some(vec![left]),
        Expr::BinaryOp { left, op: BinaryOperator::Or, right } => {
            let right = listed(right)?;
            let mut items = listed(left)?;
            items.extend(right);
            Some(items)
        }
        _ => None,
    }
}

fn array_items(expr: &Expr) -> Option<Vec<&Expr>> {
    match bare(expr) {
        Expr::Array(array) => Some(array.elem.iter().collect()),
        _ => None,
    }
}

pub(super) fn texts(expr: &Expr, ty: SqlType) -> Option<BTreeSet<String>> {
    let text = |item| match constant(item, ty)? {
        Value::Text(text) => Some(text),
        _ => None,
    };
    listed(expr)?.into_iter().map(text).collect()
}

/// The `n` of `octet_length(column) <= n`, however that is turned.
pub(super) fn max_bytes(expr: &Expr) -> Option<i128> {
    let Expr::BinaryOp { left, op, right } = bare(expr) else { return None };
    let swapped = is_octet_length(right);
    let (length, bound) = if swapped { (right, left) } else { (left, right) };
    let bound = neighbours(&constant(bound, SqlType::BigInt)?, SqlType::BigInt)?;
    match compared(op, bound, swapped)?.0[..] {
        [(low, high)] if low == -FAR && is_octet_length(length) => Some(high),
        _ => None,
    }
}

fn is_octet_length(expr: &Expr) -> bool {
    let Expr::Function(function) = bare(expr) else { return false };
    let FunctionArguments::List(list) = &function.args else { return false };
    function.name.to_string().eq_ignore_ascii_case("octet_length")
        && matches!(&list.args[..], [FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))] if is_column(argument))
}

pub(super) fn is_not_null(expr: &Expr) -> bool {
    matches!(bare(expr), Expr::IsNotNull(inner) if is_column(inner))
}

/// `column IS NULL OR x` says no more than `x` does, for an `x` that NULL cannot make false.
pub(super) fn without_null_case(expr: &Expr) -> &Expr {
    let is_null = |expr| matches!(bare(expr), Expr::IsNull(inner) if is_column(inner));
    match bare(expr) {
        Expr::BinaryOp { left, op: BinaryOperator::Or, right } if is_null(left) => right,
        Expr::BinaryOp { left, op: BinaryOperator::Or, right } if is_null(right) => left,
        _ => expr,
    }
}

/// Conditions here name one column, so any name is that one.
fn is_column(expr: &Expr) -> bool {
    matches!(bare(expr), Expr::Identifier(_) | Expr::CompoundIdentifier(_))
}

fn bare(expr: &Expr) -> &Expr {
    match expr {
        Expr::Nested(inner) => bare(inner),
        _ => expr,
    }
}
