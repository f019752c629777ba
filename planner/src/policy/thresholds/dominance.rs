//! The dominance rule: no one owner may have most of what the owners contribute to a cell.
//!
//! The owners are few and public, so each one's contribution is a filtered sum beside the query's own aggregates.

use num_traits::Signed;
use orq_catalog::SqlType;

use super::counter::{GroupCounter, greatest_of};
use super::enforcer::ThresholdEnforcer;
use super::unit::PrivacyUnit;
use crate::logical::{Aggregate, Expr, Func, Reducer};

/// One way to weigh an owner's contribution to a cell: as the magnitude of the sum of `weight` over its rows.
pub(super) struct Measure {
    weight: Expr,
    /// Of an owner's rows that agree in all of these, one counts.
    distinct: Vec<Expr>,
    is_signed: bool,
}

impl ThresholdEnforcer<'_, '_> {
    /// Returns the measures by none of which an owner may dominate the aggregate.
    pub(super) fn measures(&self, call: &Aggregate) -> Vec<Measure> {
        let Some(ranges) = &self.ranges else { return Vec::new() };
        let measure = |weight: Expr, is_signed: bool| Measure { weight, distinct: call.distinct.clone(), is_signed };
        let rows = measure(Expr::integer(1), false);
        let range = ranges.of(&call.argument);
        let is_signed = range.as_ref().is_none_or(|range| range.low.is_negative());
        let sizes = || measure(if is_signed { magnitude(&call.argument) } else { call.argument.clone() }, false);
        match call.reducer {
            // Where an owner's values cancel out, its rival's are all that shows. So the net sums count too.
            Reducer::Sum if is_signed => vec![sizes(), measure(call.argument.clone(), true)],
            Reducer::Sum => vec![sizes()],
            // The value is one row's, and most likely that of an owner with most of the rows or of the volume.
            Reducer::Min | Reducer::Max if range.is_some() && self.is_quantity(&call.argument) => vec![rows, sizes()],
            _ => vec![rows],
        }
    }

    /// Whether a number's size means something. That of a date does not, nor that of a median's place among its rows.
    fn is_quantity(&self, number: &Expr) -> bool {
        let names = self.names.borrow();
        let source = number.as_column().and_then(|column| names.source(column));
        let ty = source.map(|(table, position)| self.schema.tables[table].columns[position].ty);
        // An inner query's median is a quantity like any other, and is an aggregate, not a window's column.
        let is_place = |column| names.is_ordered_set(column) && !self.shown.contains_key(&column);
        !matches!(ty, Some(SqlType::Date | SqlType::Timestamp)) && number.only(&|column| !is_place(column))
    }
}

impl GroupCounter<'_> {
    /// Returns the condition that no owner of the unit has too large a share of the group's `rows`.
    pub(super) fn has_no_dominant_owner(&mut self, unit: &PrivacyUnit, rows: &Expr, measures: &[Measure]) -> Expr {
        let Some(share) = unit.strictness.max_share.filter(|_| unit.has_owners()) else { return Expr::TRUE };
        let (numerator, denominator) = share.fraction();
        let mut conditions = Vec::new();
        for Measure { weight, distinct, is_signed } in measures {
            let mut all = Expr::integer(0);
            let mut sizes = Vec::new();
            for owner in &unit.contributions {
                let sum = self.total(weight, distinct, &Expr::all([owner.counts.clone(), rows.clone()]));
                let size = if *is_signed { sum.apply(Func::Abs) } else { sum };
                all = all.with(Func::Add, &size);
                sizes.push(size);
            }
            let allowed = all.with(Func::Multiply, &Expr::integer(numerator));
            let largest = greatest_of(sizes).with(Func::Multiply, &Expr::integer(denominator));
            conditions.push(allowed.with(Func::Less, &largest).negated());
        }
        Expr::all(conditions)
    }
}

/// A product is taken by its factors, which leaves each step on one side of a join.
fn magnitude(value: &Expr) -> Expr {
    match value.as_call() {
        Some((Func::Multiply, [a, b])) if a == b => value.clone(),
        Some((Func::Multiply, _)) => value.map_args(&mut magnitude),
        _ => value.apply(Func::Abs),
    }
}
