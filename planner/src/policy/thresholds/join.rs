//! Joins. An outer join also has rows that tell of a table by having no match in it.

use super::enforcer::{GuardedRelation, ThresholdEnforcer};
use super::unit::PrivacyUnit;
use crate::logical::{ColumnId, ColumnSet, Expr, Func, JoinKind, Plan};
use crate::policy::unique_keys::covers_a_key;

/// An equality between one side of a join and the rows that look for matches in it.
pub(super) struct Equality {
    pub sought: Expr,
    pub found: Expr,
}

/// Returns the equalities among the conditions that have just one operand in `side`.
pub(super) fn equalities(conditions: &[Expr], side: &ColumnSet) -> Vec<Equality> {
    let mut equalities = Vec::new();
    for condition in conditions {
        let Some((Func::Equal, [a, b])) = condition.as_call() else { continue };
        for (sought, found) in [(a, b), (b, a)] {
            if sought.avoids(side) && found.within(side) && !found.is_constant() {
                equalities.push(Equality { sought: sought.clone(), found: found.clone() });
            }
        }
    }
    equalities
}

impl ThresholdEnforcer<'_, '_> {
    pub(super) fn join(&mut self, kind: JoinKind, left: Plan, right: Plan, on: &[Expr]) -> GuardedRelation {
        let left = self.relation(left);
        let mut right = self.with_outer_columns(&left.plan, right);
        if !right.units.is_empty() && !right.plan.outer_columns().is_disjoint(&left.plan.outputs()) {
            // A lateral total has a row also for a person that it does not find.
            let stored = self.stored_in(&left.plan);
            for unit in &mut right.units {
                unit.name_by(&stored);
            }
        }
        match kind {
            JoinKind::Inner => {
                let mut certain = Expr::all([left.certain, right.certain]);
                let mut units = [left.units, right.units].concat();
                let on = self.restrict(&mut certain, &mut units, on);
                GuardedRelation { plan: left.plan.join(kind, right.plan, on), certain, units }
            }
            JoinKind::Left if self.finds_one_group(&right, on) => self.look_up_groups(left, right, on),
            JoinKind::Left | JoinKind::Full => self.outer_join(kind, left, right, on),
        }
    }

    /// Returns the stored columns that a plan's rows can look up others by.
    pub(super) fn stored_in(&self, plan: &Plan) -> ColumnSet {
        &(&plan.outputs() | &self.outer) & &self.stored
    }

    /// Returns the equalities that hold stored values against stored values.
    pub(super) fn stored_equalities(&self, conditions: &[Expr], side: &ColumnSet) -> Vec<Equality> {
        let mut equalities = equalities(conditions, side);
        equalities.retain(|equality| self.is_stored(&equality.sought) && self.is_stored(&equality.found));
        equalities
    }

    /// Whether the right side has groups that were held against a threshold, and each left row matches at most one.
    fn finds_one_group(&self, right: &GuardedRelation, on: &[Expr]) -> bool {
        let found: Vec<Expr> =
            equalities(on, &right.plan.outputs()).into_iter().map(|equality| equality.found).collect();
        let has_groups = !right.units.is_empty() || right.certain != Expr::TRUE;
        has_groups
            && right.units.iter().all(PrivacyUnit::is_of_groups)
            && covers_a_key(&found, &self.unique_keys(&right.plan))
    }

    /// Each left row is there once whatever it finds, so it stays. No group and a small one must look alike, so the
    /// cells of both are withheld. That a row of nobody's is missing is no secret.
    fn look_up_groups(&mut self, left: GuardedRelation, mut right: GuardedRelation, on: &[Expr]) -> GuardedRelation {
        let columns = right.plan.outputs();
        let has_right = self.mark(&mut right.plan);
        let is_decided = self.shown_of(on);
        let is_absence_shown = right.units.is_empty() && is_decided == Expr::TRUE;
        let is_absent = if is_absence_shown { has_right.negated() } else { Expr::FALSE };
        let mut conditions = vec![has_right, right.certain, is_decided];
        conditions.extend(right.units.iter().map(PrivacyUnit::has_enough_in_row));
        let is_found = Expr::all(conditions);
        for column in columns {
            self.head_counts.remove(&column);
            let shown = Expr::all([is_found.clone(), self.shown_of([&column.into()])]);
            self.shown.insert(column, Expr::any([is_absent.clone(), shown]));
        }
        GuardedRelation { plan: left.plan.join(JoinKind::Left, right.plan, on.to_vec()), ..left }
    }

    fn outer_join(
        &mut self,
        kind: JoinKind,
        mut left: GuardedRelation,
        mut right: GuardedRelation,
        on: &[Expr],
    ) -> GuardedRelation {
        let is_condition_shown = self.shown_of(on);
        let on: Vec<Expr> = on.iter().map(|condition| self.relaxed(condition)).collect();
        let has_right = self.mark(&mut right.plan);
        let has_left = if kind == JoinKind::Full { self.mark(&mut left.plan) } else { Expr::TRUE };
        let is_decided = Expr::any([has_left.negated(), has_right.negated(), is_condition_shown]);

        let mut keys = self.sought_keys(&on, &right.plan);
        if kind == JoinKind::Left {
            let stored = self.stored_in(&left.plan);
            for unit in &mut right.units {
                unit.learn(&on);
                unit.confine(&has_right);
                if !unit.name_by(&stored) {
                    unit.count_unmatched(&keys, &has_right);
                }
            }
        } else {
            // Under a further condition one person could have a match and lack one, and so count twice.
            let mut right_keys = self.sought_keys(&on, &left.plan);
            if keys.len() < on.len() {
                keys.clear();
                right_keys.clear();
            }
            for unit in &mut left.units {
                unit.confine(&has_left);
                unit.count_unmatched(&right_keys, &has_left);
            }
            for unit in &mut right.units {
                unit.confine(&has_right);
                unit.count_unmatched(&keys, &has_right);
            }
            self.extend_with_nulls(&mut left, &has_left, &is_decided);
        }
        self.extend_with_nulls(&mut right, &has_right, &is_decided);
        GuardedRelation {
            plan: left.plan.join(kind, right.plan, on),
            certain: Expr::all([left.certain, right.certain]),
            units: [left.units, right.units].concat(),
        }
    }

    /// Returns the stored columns whose values are looked up in `side`.
    fn sought_keys(&self, on: &[Expr], side: &Plan) -> Vec<ColumnId> {
        self.stored_equalities(on, &side.outputs()).iter().filter_map(|equality| equality.sought.as_column()).collect()
    }

    /// Returns the condition that a row of an outer join has a row of this side.
    fn mark(&self, side: &mut Plan) -> Expr {
        let marker = self.names.borrow_mut().fresh("row");
        *side = std::mem::take(side).extend(vec![(marker, Expr::TRUE)]);
        Expr::from(marker).is_present()
    }

    /// A match that is not certain may stand in for the NULLs of no match, so its columns are withheld.
    fn extend_with_nulls(&mut self, side: &mut GuardedRelation, has_side: &Expr, is_decided: &Expr) {
        let is_match = Expr::all([side.certain.clone(), is_decided.clone()]);
        for column in side.plan.outputs() {
            self.head_counts.remove(&column);
            let shown = Expr::all([is_match.clone(), self.shown_of([&column.into()])]);
            self.shown.insert(column, Expr::any([has_side.negated(), shown]));
        }
        side.certain = Expr::any([has_side.negated(), is_match]);
    }
}
