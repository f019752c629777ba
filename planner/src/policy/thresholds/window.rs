//! Windows and limits, whose outcome for one row depends on the others.

use super::counter::{Backing, CounterOutput, GroupCounter};
use super::enforcer::{GuardedRelation, ThresholdEnforcer};
use super::unit::PrivacyUnit;
use crate::logical::{Aggregate, ColumnId, ColumnSet, Expr, Plan, Reducer, Selection, SortKey, WindowCall};

type Calls = Vec<(ColumnId, WindowCall)>;

impl ThresholdEnforcer<'_, '_> {
    pub(super) fn window(
        &mut self,
        input: Plan,
        partition: Vec<Expr>,
        order: Vec<SortKey>,
        calls: Calls,
    ) -> GuardedRelation {
        let mut input = self.relation(input);
        if calls.iter().all(|(id, _)| self.names.borrow().is_ordered_set(*id)) {
            // Only the aggregates of a median read these, and they are held against the threshold.
            return GuardedRelation { plan: input.plan.window(partition, order, calls), ..input };
        }
        let fixed: ColumnSet = partition.iter().filter_map(Expr::as_column).chain(self.outer.clone()).collect();
        for unit in input.units.iter().filter(|unit| !unit.is_of_groups() && !unit.is_fixed_by(&fixed)) {
            let one = unit.counted.singular();
            let why = format!(
                "a window carries values from one {one}'s rows to another's; partition it by the {one}, or aggregate first"
            );
            self.checker.forbid(&unit.counted, &why);
        }
        // Unless it keeps the owners apart, the analyst's own rows now tell of others'.
        for unit in input.units.iter_mut().filter(|unit| unit.owner_columns.is_disjoint(&fixed)) {
            unit.owner_columns.clear();
        }
        self.over_partitions(input, partition, order, calls)
    }

    /// A window's values are shown in the partitions whose rows are all certain, and in a known order. The true place
    /// of a row among withheld ones would tell of them, and its place without them would be false.
    fn over_partitions(
        &mut self,
        input: GuardedRelation,
        partition: Vec<Expr>,
        order: Vec<SortKey>,
        mut calls: Calls,
    ) -> GuardedRelation {
        let is_ordered = self.shown_of(order.iter().map(|key| &key.expr));
        // An exempt group keeps its row, also where it withholds the window's values.
        let certain = Expr::all([input.certain.clone(), self.shown_of(&partition), is_ordered.clone()]);
        let (rows, members) = self.members(input, partition.iter());
        let groups: Vec<PrivacyUnit> = members.units.iter().filter(|unit| unit.is_of_groups()).cloned().collect();
        let mut counter = GroupCounter::new(self.names, rows, partition.clone(), CounterOutput::Windows);
        let has_doubt = counter.any(&Expr::all([members.certain, is_ordered]).is_not_true());
        let exemptions = groups.iter().map(|unit| self.own_key(&counter, unit).unwrap_or(Expr::FALSE)).collect();
        let has_groups = counter.enough(&groups, &Backing { exemptions, ..Backing::of_rows(&Expr::TRUE, &groups) });
        let is_known = Expr::all([members.are_all_placed, has_doubt.negated(), has_groups]);

        let mut added = Calls::new();
        for (id, call) in &calls {
            let mut shown = vec![is_known.clone()];
            if let WindowCall::Aggregate(aggregate, frame) = call {
                if matches!(aggregate.reducer, Reducer::User(_)) {
                    self.forbid_user_aggregate(&members.units);
                }
                shown.push(self.shown_of(frame.values()));
                let is_withheld = self.shown_of(aggregate.exprs()).is_not_true();
                if is_withheld != Expr::FALSE {
                    let withheld = self.names.borrow_mut().fresh("withheld");
                    let count = Aggregate::count().filtered(is_withheld);
                    added.push((withheld, WindowCall::Aggregate(count, frame.clone())));
                    shown.push(Expr::from(withheld).is_positive().negated());
                }
            }
            self.define(*id, Expr::all(shown), false);
        }
        calls.extend(added);
        GuardedRelation { plan: counter.into_window().window(partition, order, calls), certain, units: members.units }
    }

    pub(super) fn limit(&mut self, input: Plan, selection: Selection) -> GuardedRelation {
        let mut input = self.relation(input);
        // Which of the analyst's own rows are chosen tells of others'.
        for unit in &mut input.units {
            unit.owner_columns.clear();
        }
        let is_ordered = self.shown_of(selection.order.iter().map(|key| &key.expr)) == Expr::TRUE;
        if input.certain == Expr::TRUE && is_ordered {
            return GuardedRelation { plan: Plan::Limit { input: Box::new(input.plan), selection }, ..input };
        }
        // As a filter on row numbers, it keeps all the rows where withheld ones have a say in which are chosen.
        let number = self.names.borrow_mut().fresh("row_number");
        let conditions = selection.as_conditions_on(number);
        let mut numbered =
            self.over_partitions(input, Vec::new(), selection.order, vec![(number, WindowCall::RowNumber)]);
        let conditions = self.restrict(&mut numbered.certain, &mut numbered.units, &conditions);
        GuardedRelation { plan: numbered.plan.filter(conditions), ..numbered }
    }
}
