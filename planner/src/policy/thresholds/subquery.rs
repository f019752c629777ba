//! Subqueries. One that looks up keys hands its people on to the rows that use it. Any other is a cell of those rows.

use super::counter::{Backing, CounterOutput, GroupCounter};
use super::enforcer::{GuardedRelation, ThresholdEnforcer};
use super::grouping::contributing_rows;
use super::join::{Equality, equalities};
use super::own_cells::is_not_exempt;
use super::unit::{Multiplicity, PrivacyUnit};
use crate::logical::{Aggregate, Aggregates, ColumnId, Expr, NULL_CHECK, Plan, Reducer};
use crate::policy::unique_keys::covers_a_key;
use crate::rewrite::pull_up_correlation;

impl ThresholdEnforcer<'_, '_> {
    pub(super) fn subquery(&mut self, left: Plan, right: Plan, aggregates: Aggregates) -> GuardedRelation {
        let mut left = self.relation(left);
        let mut right = self.aggregated(|enforcer| enforcer.with_outer_columns(&left.plan, right));
        right.certain = Expr::all([right.certain, is_not_exempt(&right.units, &[])]);
        if aggregates.iter().all(|(id, _)| self.is_null_check(*id)) {
            // The same rows are also searched for a match, and their people are counted there.
            right.units.clear();
        }
        let outer = &left.plan.outputs() | &self.outer;
        let personal: Vec<PrivacyUnit> = right.units.extract_if(.., |unit| unit.is_fixed_by(&outer)).collect();
        if !personal.is_empty() {
            self.personal.extend(aggregates.iter().map(|(id, _)| *id));
        }

        let only_counts = aggregates.iter().all(|(_, call)| call.reducer == Reducer::Count);
        let has_extremes = aggregates.iter().any(|(_, call)| matches!(call.reducer, Reducer::Min | Reducer::Max));
        let has_people = right.units.iter().any(|unit| !unit.is_of_groups());
        let looks_up = (has_people || (only_counts && !right.units.is_empty()))
            && !has_extremes
            && !right.plan.outer_columns().is_empty();
        let mut on = Vec::new();
        let mut keys = Vec::new();
        let mut deferred = Vec::new();
        if looks_up {
            on = pull_up_correlation::lift(&mut right.plan, &outer);
            deferred = std::mem::take(&mut right.units);
            keys = self.countable_keys(&mut right.plan, &on, &deferred);
        }

        let unique = self.unique_keys(&right.plan);
        let has_only_keys = equalities(&on, &right.plan.outputs()).len() == on.len();
        let found = keys.iter().map(|key| key.found.clone()).collect();
        let mut counter = GroupCounter::new(self.names, right.plan, found, CounterOutput::Totals);
        counter.aggregates.clone_from(&aggregates);
        for (id, call) in &aggregates {
            let shown = self.subquery_cell(&mut counter, &right.certain, &right.units, call, only_counts);
            self.define(*id, shown, call.reducer == Reducer::Only && self.is_stored(&call.argument));
        }

        let stored = self.stored_in(&left.plan);
        for unit in &personal {
            let mut unit = counter.carry(unit, &right.certain);
            if !unit.name_by(&stored) {
                let matched = Expr::any(unit.contributions.iter().map(|contribution| contribution.counts.clone()));
                unit.count_unmatched(&unit.determinant_among(&stored).unwrap_or_default(), &matched);
            }
            left.units.push(unit);
        }
        let sought: Vec<Expr> = keys.iter().map(|key| key.sought.clone()).collect();
        for unit in &deferred {
            let mut unit = counter.summarise(unit, &right.certain, &sought, |identity| covers_a_key(identity, &unique));
            for contribution in &mut unit.contributions {
                // A sample is a maximum, which a sort cannot take over the matches of most other conditions.
                if !has_only_keys && let Multiplicity::Many { sample, .. } = &mut contribution.multiplicity {
                    *sample = None;
                }
            }
            let columns: Vec<ColumnId> = sought.iter().filter_map(Expr::as_column).collect();
            unit.count_unmatched(&columns, &counter.any(&Expr::TRUE));
            left.units.push(unit);
        }
        GuardedRelation { plan: left.plan.group_join(counter.rows, on, counter.aggregates), ..left }
    }

    fn is_null_check(&self, id: ColumnId) -> bool {
        self.names.borrow().calls(id).iter().any(|call| call.function == NULL_CHECK)
    }

    /// Returns the keys that the subquery is matched on, which is refused if its people cannot be counted by them.
    fn countable_keys(&mut self, right: &mut Plan, on: &[Expr], units: &[PrivacyUnit]) -> Vec<Equality> {
        let keys = self.stored_equalities(on, &right.outputs());
        if keys.is_empty() || !right.outer_columns().is_empty() {
            for unit in units.iter().filter(|unit| !unit.is_of_groups()) {
                let why = format!(
                    "the {} behind a subquery cannot be counted; match its rows on equal stored columns, or aggregate \
                     inside it",
                    unit.counted.plural()
                );
                self.checker.forbid(&unit.counted, &why);
            }
        }
        keys
    }

    /// Returns the condition under which one of a subquery's aggregates is shown.
    fn subquery_cell(
        &self,
        counter: &mut GroupCounter<'_>,
        certain: &Expr,
        units: &[PrivacyUnit],
        call: &Aggregate,
        only_counts: bool,
    ) -> Expr {
        let counted = contributing_rows(call);
        let mut is_true = self.is_true_value(counter, certain, call, &counted);
        let known = Expr::all([counted, certain.clone(), self.shown_of(call.exprs())]);
        if only_counts && is_true != Expr::TRUE {
            // All that is read of these counts is whether there is a row, which one certain row settles.
            is_true = Expr::any([is_true, counter.any(&known)]);
        }
        // A count of NULLs is a part of ANY or ALL, which stand on all the rows.
        let backing = match call.reducer {
            Reducer::Count => Backing::of_rows(certain, units),
            _ => Backing { measures: self.measures(call), ..Backing::of_rows(&known, units) },
        };
        Expr::all([is_true, counter.enough(units, &backing)])
    }
}
