//! Groups and cells that by the SQL hold only the analyst's own rows of a table, and so have no threshold on it.
//!
//! One that merely happens to hold no others' rows keeps its thresholds, since showing it would tell just that.
//! For the same reason, an exempt group is not certain to an operator that takes it together with other owners' groups.

use num_traits::Zero;

use super::counter::GroupCounter;
use super::enforcer::ThresholdEnforcer;
use super::unit::{Contribution, PrivacyUnit};
use crate::logical::{Aggregate, Aggregates, ColumnId, Constant, Expr, Func, Reducer};

/// How an aggregate leaves the rows of other owners out.
struct Confinement {
    /// This is true on the analyst's rows.
    is_own: Expr,
    /// The others' rows add zero, and so could decide whether a sum is NULL.
    adds_zeros: bool,
}

/// Returns the condition that a row is certain without an exemption, where rows that agree in `keys` are taken together.
/// What is made of them is shown only if all are certain, which with exempt ones would tell that no other owner has any.
/// An exemption still holds if the keys keep the owners apart.
pub(super) fn is_not_exempt(units: &[PrivacyUnit], keys: &[&Expr]) -> Expr {
    let mixed = units.iter().filter(|unit| !keys.iter().any(|key| unit.is_owner_column(key)));
    Expr::any(mixed.flat_map(|unit| &unit.contributions).map(Contribution::is_exempt)).is_not_true()
}

impl ThresholdEnforcer<'_, '_> {
    /// Returns the condition under which a group's row needs no threshold of this unit. The analyst knows of a group
    /// that has its own rows, and is shown it if it asks for a cell of them.
    pub(super) fn is_own_row(
        &self,
        counter: &mut GroupCounter<'_>,
        unit: &PrivacyUnit,
        certain: &Expr,
        aggregates: &Aggregates,
    ) -> Expr {
        let confinement = aggregates.iter().find_map(|(id, call)| self.confinement(unit, certain, *id, call));
        let is_own = match confinement {
            Some(_) if counter.keys().is_empty() => return Expr::TRUE,
            Some(confinement) => Some(confinement.is_own),
            None => None,
        };
        let has_own_row = Expr::any(self.own_key(counter, unit).into_iter().chain(is_own));
        counter.any(&Expr::all([has_own_row, certain.clone()]))
    }

    /// Returns the condition under which a group's aggregate needs no threshold of this unit.
    pub(super) fn is_own_cell(
        &self,
        counter: &mut GroupCounter<'_>,
        unit: &PrivacyUnit,
        certain: &Expr,
        id: ColumnId,
        call: &Aggregate,
    ) -> Expr {
        let settles_null = match self.confinement(unit, certain, id, call) {
            Some(Confinement { adds_zeros: false, .. }) => return Expr::TRUE,
            Some(Confinement { is_own, .. }) => {
                Some(Expr::all([is_own, call.filter.clone(), call.argument.is_present()]))
            }
            None => None,
        };
        let is_own = Expr::any(self.own_key(counter, unit).into_iter().chain(settles_null));
        counter.any(&is_own)
    }

    /// If the owner's column is a key of the groups, returns the condition that it names the analyst.
    pub(super) fn own_key(&self, counter: &GroupCounter<'_>, unit: &PrivacyUnit) -> Option<Expr> {
        counter.keys().iter().find(|key| unit.is_owner_column(key)).map(|key| key.with(Func::Equal, &self.analyst()))
    }

    fn confinement(&self, unit: &PrivacyUnit, certain: &Expr, id: ColumnId, call: &Aggregate) -> Option<Confinement> {
        if unit.owner_columns.is_empty() {
            return None;
        }
        let read = self.read_rows(id, call)?;
        // An average would also divide by the number of the others' rows.
        let is_plain_sum =
            call.reducer == Reducer::Sum && self.names.borrow().calls(id).iter().all(|call| call.function == "sum");
        let is_zero = |value: &Expr| matches!(value, Expr::Constant(Constant::Number(units, _)) if units.is_zero());
        let doubtful = self.doubtful_rows(certain, call, &read);
        for &column in &unit.owner_columns {
            let are_own = |rows: &Expr| {
                self.on_other_rows(rows, unit, column).iter().all(|rows| rows.as_condition() == Expr::FALSE)
            };
            // Another owner's row must not be able to withhold the cell by being in doubt.
            if !are_own(&doubtful) {
                continue;
            }
            let is_own = Expr::from(column).with(Func::Equal, &self.analyst());
            if are_own(&read) {
                return (read.as_condition() != Expr::FALSE).then_some(Confinement { is_own, adds_zeros: false });
            }
            if is_plain_sum
                && !call.argument.is_constant()
                && self.on_other_rows(&call.argument, unit, column).iter().all(is_zero)
            {
                return Some(Confinement { is_own, adds_zeros: true });
            }
        }
        None
    }

    /// Returns what an expression is on another owner's row, and on any that an outer join has filled with NULLs.
    fn on_other_rows(&self, expr: &Expr, unit: &PrivacyUnit, owner: ColumnId) -> Vec<Expr> {
        let operands = [Expr::from(owner), self.analyst()];
        let is_test = |part: &Expr| matches!(part.as_call(), Some((Func::Equal, args)) if operands.iter().all(|operand| args.contains(operand)));
        let outcomes = [Expr::FALSE].into_iter().chain(unit.is_optional.then_some(Expr::NULL));
        outcomes.map(|outcome| expr.replace(&mut |part| is_test(part).then(|| outcome.clone()))).collect()
    }

    fn analyst(&self) -> Expr {
        Expr::text(self.checker.analyst())
    }
}
