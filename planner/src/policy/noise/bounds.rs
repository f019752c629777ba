//! The public bounds of a value that is aggregated, and the clamp that holds it to them.

use num_bigint::BigInt;
use orq_catalog::Decimal;

use super::terms::Terms;
use crate::logical::{ColumnId, Constant, Expr, Func, NumericRange, Plan, RangeAnalysis};

/// A value keeps at most this many digits after the point.
const MAX_DIGITS: u32 = 18;

/// A value with the range that its sensitivity is taken from.
#[derive(Clone)]
pub(super) struct Bounded {
    /// The value may pass the range. Only [`Bounded::clamped`] may be summed.
    unclamped: Expr,
    pub range: NumericRange,
    /// The value is a stored column whose `CHECK` is the range, which its owners have held it to.
    is_checked: bool,
}

impl Bounded {
    /// There are no bounds unless a `CHECK` or the query declares both.
    pub fn of(value: &Expr, input: &Plan, ranges: &RangeAnalysis, terms: &Terms<'_>) -> Option<Bounded> {
        let declared = ranges.declared(value)?;
        if declared.low > declared.high {
            // The query's own bounds cross, so it gives one of them for every row.
            let range = NumericRange::new(declared.high, declared.low, declared.scale);
            return Some(Bounded { unclamped: value.clone(), range, is_checked: false });
        }
        let range = declared.mean(declared.scale.min(MAX_DIGITS));
        let table = value.as_column().and_then(|column| table_of(input, column));
        let is_checked = range.scale == declared.scale && table.is_some_and(|table| terms.trusts_checks_of(table));
        Some(Bounded { unclamped: without_own_clamp(value), range, is_checked })
    }

    /// Returns the value with so few digits after the point that its range has at most `bits` bits, or with none.
    pub fn coarsened(&self, bits: u64) -> Bounded {
        let mut coarse = self.clone();
        while coarse.width().bits() > bits && coarse.range.scale > 0 {
            coarse.range = coarse.range.mean(coarse.range.scale - 1);
            coarse.is_checked = false;
        }
        coarse
    }

    pub fn clamped(&self) -> Expr {
        if self.is_checked { self.unclamped.clone() } else { clamp(&self.unclamped, &self.range) }
    }

    pub fn is_present(&self) -> Expr {
        self.unclamped.is_present()
    }

    /// The distance between the bounds, in units of the last digit.
    pub fn width(&self) -> BigInt {
        &self.range.high - &self.range.low
    }

    /// Returns the number that is so many units of the last digit.
    pub fn number(&self, units: &BigInt) -> Decimal {
        Decimal::new(units.clone(), self.range.scale)
    }

    pub fn constant(&self, units: &BigInt) -> Expr {
        self.number(units).into()
    }
}

pub(super) fn clamp(value: &Expr, range: &NumericRange) -> Expr {
    let end = |units: &BigInt| Expr::Constant(Constant::Number(units.clone(), range.scale));
    Expr::call(Func::Clamp, [value.clone(), end(&range.low), end(&range.high)])
}

/// Takes off the `least` and `greatest` that only bound the value, since the clamp does the same. They pass over a
/// NULL, so what they make of one stays.
fn without_own_clamp(value: &Expr) -> Expr {
    let mut inner = value;
    while let Some((Func::Least | Func::Greatest, [a, b])) = inner.as_call() {
        inner = match (a, b) {
            (other, Expr::Constant(Constant::Number(..))) | (Expr::Constant(Constant::Number(..)), other) => other,
            _ => break,
        };
    }
    let of_null = value.replace(&mut |part| (part == inner).then_some(Expr::NULL));
    inner.with(Func::Coalesce, &of_null)
}

/// Returns the table that the column is read from, if it is a stored one.
fn table_of(plan: &Plan, column: ColumnId) -> Option<usize> {
    match plan {
        Plan::Scan { table, columns, .. } => columns.iter().any(|(id, _)| *id == column).then_some(*table),
        _ => plan.inputs().into_iter().find_map(|input| table_of(input, column)),
    }
}
