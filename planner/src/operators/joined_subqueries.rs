//! A condition on a scalar subquery can fail, so it stands above the joins and makes them form their rows. Below a
//! grouping it joins them all the same: a row on which a subquery has several rows passes, and the grouping counts those.
//!
//! The rule `pre-aggregate` is sound here because the query fails if that count is above zero, which is just where the
//! condition would have failed on some joined row.

use crate::logical::{ColumnId, Expr, Func};
use crate::operators::relation::Relation;
use crate::value::Data;

/// Conditions that read their subqueries' values without testing that there is just one.
pub struct UncheckedConditions {
    conditions: Vec<Expr>,
    /// Each of these columns counts the rows of a subquery.
    counts: Vec<ColumnId>,
}

impl UncheckedConditions {
    /// There are none if a condition can fail in another way, or may pass over a subquery.
    pub fn of(conditions: &[Expr]) -> Option<UncheckedConditions> {
        let mut counts = Vec::new();
        let conditions = conditions.iter().map(|term| unchecked(term, &mut counts)).collect::<Option<_>>()?;
        (!counts.is_empty()).then_some(UncheckedConditions { conditions, counts })
    }

    /// The condition that some subquery has several rows, on a join of these tables.
    pub fn has_several(&self, tables: &[Relation]) -> Expr {
        let is_single = |id: &ColumnId| {
            let count = tables.iter().find_map(|table| table.columns.get(id));
            count.is_some_and(|count| matches!(&count.data, Data::Number(number) if number.high <= 1.into()))
        };
        let unbounded = self.counts.iter().filter(|id| !is_single(id));
        Expr::any(unbounded.map(|&count| Expr::integer(1).with(Func::Less, &count.into())))
    }

    /// The conditions, which also keep each row that `has_several`.
    pub fn or(&self, has_several: &Expr) -> impl Iterator<Item = Expr> {
        self.conditions.iter().map(|condition| condition.with(Func::Or, has_several))
    }
}

/// A condition that fails as a subquery of several rows does, wherever this count is above zero.
pub fn failing_on(faults: ColumnId) -> Expr {
    Expr::from(faults).with(Func::Add, &Expr::integer(1)).with(Func::Single, &Expr::TRUE)
}

fn unchecked(expr: &Expr, counts: &mut Vec<ColumnId>) -> Option<Expr> {
    if !expr.may_fail() {
        return Some(expr.clone());
    }
    match expr.as_call()? {
        (Func::Single, [Expr::Column(count), value]) => {
            counts.push(*count);
            unchecked(value, counts)
        }
        (Func::Single | Func::Raise(_) | Func::Case | Func::Coalesce | Func::And | Func::Or, _) => None,
        (func, args) => {
            let args: Option<Vec<Expr>> = args.iter().map(|arg| unchecked(arg, counts)).collect();
            Some(Expr::call(func, args?))
        }
    }
}
