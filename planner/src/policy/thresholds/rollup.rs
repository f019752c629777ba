//! Grouping sets. A subtotal less the cells under it is a cell too, and must not stand on a few people.

use super::counter::{CounterOutput, GroupCounter};
use super::enforcer::{GuardedRelation, ThresholdEnforcer};
use super::grouping::{GroupedRows, Keys};
use super::unit::PrivacyUnit;
use crate::logical::{Aggregates, ColumnId, Expr, Names, Plan};

/// One grouping set.
struct GroupingSet {
    input: Plan,
    keys: Keys,
    aggregates: Aggregates,
    /// It gives these for the columns of the union.
    exprs: Vec<Expr>,
}

/// The binder writes grouping sets as a union of groupings, which alone have columns in common with their union.
pub(super) fn are_grouping_sets(columns: &[ColumnId], inputs: &[(Plan, Vec<Expr>)]) -> bool {
    let shares_a_column = |input: &Plan| input.outputs().iter().any(|column| columns.contains(column));
    inputs.iter().all(|(input, _)| matches!(input, Plan::Aggregate { .. }))
        && inputs.iter().any(|(input, _)| shares_a_column(input))
}

impl ThresholdEnforcer<'_, '_> {
    pub(super) fn grouping_sets(&mut self, columns: Vec<ColumnId>, inputs: Vec<(Plan, Vec<Expr>)>) -> GuardedRelation {
        let mut levels = Vec::new();
        for (input, exprs) in inputs.iter().cloned() {
            let Plan::Aggregate { input, keys, aggregates } = input else { unreachable!("the caller has matched it") };
            levels.push(GroupingSet { input: *input, keys, aggregates, exprs });
        }
        levels.sort_by_key(|level| std::cmp::Reverse(level.keys.len()));
        let are_nested = levels.windows(2).all(|pair| pair[1].keys.iter().all(|key| pair[0].keys.contains(key)));
        if are_nested {
            return self.rollup(columns, levels);
        }
        let relation = self.union(columns, inputs);
        for unit in &relation.units {
            let why = format!(
                "grouping sets that are not nested in each other, as in CUBE, can be subtracted down to one {}; use \
                 ROLLUP, or ask for an approval that waives the threshold",
                unit.counted.singular()
            );
            self.checker.forbid(&unit.counted, &why);
        }
        relation
    }

    /// Decides on the rows, from the finest level up, so that each row knows whether a cell above it is shown.
    fn rollup(&mut self, mut columns: Vec<ColumnId>, mut levels: Vec<GroupingSet>) -> GuardedRelation {
        // The finest level reads all the columns that any does.
        let source = std::mem::take(source_of(&mut levels[0].input, &self.names.borrow()));
        let source = self.aggregated(|enforcer| enforcer.relation(source));
        let (mut rows, members) = self.members(source, levels[0].keys.iter().map(|(_, key)| key));
        let mut covered = vec![Expr::FALSE; levels[0].aggregates.len()];
        let may_be_exempt = members.units.iter().any(|unit| !unit.owner_columns.is_empty());
        let exempt_column = may_be_exempt.then(|| self.names.borrow_mut().fresh("exempt"));
        columns.extend(exempt_column);
        let mut branches = Vec::new();
        for mut level in levels {
            let keys = self.masked(&level.keys);
            let partition = keys.iter().map(|(_, key)| key.clone()).collect();
            let mut window = GroupCounter::new(self.names, rows, partition, CounterOutput::Windows);
            let (certain, is_exempt) = self.is_certain_group(&mut window, &members, &level.aggregates);
            let mut cells = Vec::new();
            for (position, covered) in covered.iter_mut().enumerate() {
                let cell = self.subtotal(&mut window, &members, &level, position, covered);
                *covered = Expr::any([covered.clone(), Expr::all([certain.clone(), cell.clone()])]);
                cells.push(cell);
            }
            rows = window.into_window();
            if members.units.iter().any(PrivacyUnit::has_owners) {
                // These conditions have a term for each owner, and the next level repeats them for each owner.
                rows = self.with_columns_for(rows, &mut covered);
            }

            *source_of(&mut level.input, &self.names.borrow()) = rows.clone();
            let mut groups = self.counter(level.input, &keys, level.aggregates.clone());
            let mut lift = |condition: &Expr| if *condition == Expr::TRUE { Expr::TRUE } else { groups.any(condition) };
            let certain = lift(&certain);
            level.exprs.extend(exempt_column.map(|_| lift(&is_exempt.unwrap_or(Expr::FALSE))));
            let cells = cells.iter().map(lift).collect();
            self.define_groups(&level.keys, &certain, &level.aggregates, cells);
            let plan = groups.rows.aggregate(keys, groups.aggregates);
            branches.push(self.branch(GuardedRelation { plan, certain, units: Vec::new() }, level.exprs));
        }
        GuardedRelation {
            units: Vec::from_iter(PrivacyUnit::of_groups(&members.units, &[], exempt_column.map(Expr::from))),
            ..self.unite(columns, branches)
        }
    }

    /// Adds a column for each condition that is no constant, and puts the column in the condition's place.
    fn with_columns_for(&self, rows: Plan, conditions: &mut [Expr]) -> Plan {
        let mut columns = Vec::new();
        for condition in conditions.iter_mut().filter(|condition| !condition.is_constant()) {
            let id = self.names.borrow_mut().fresh("covered");
            columns.push((id, std::mem::replace(condition, id.into())));
        }
        rows.extend(columns)
    }

    /// Returns the condition under which a level's aggregate is shown. `covered` is true on the rows of finer cells
    /// that are.
    fn subtotal(
        &mut self,
        counter: &mut GroupCounter<'_>,
        members: &GroupedRows,
        level: &GroupingSet,
        position: usize,
        covered: &Expr,
    ) -> Expr {
        let (id, call) = &level.aggregates[position];
        let cell = self.cell(counter, members, *id, call);
        let counted = self.counted_rows(*id, call).filter(|_| *covered != Expr::FALSE && !members.units.is_empty());
        let Some(counted) = counted else { return cell };
        let rest = Expr::all([counted, covered.is_not_true()]);
        let has_no_rest = counter.any(&rest).negated();
        Expr::all([cell, Expr::any([has_no_rest, self.is_backed(counter, members, *id, call, rest)])])
    }
}

/// What a level groups, below the windows that number its values for medians.
fn source_of<'a>(plan: &'a mut Plan, names: &Names) -> &'a mut Plan {
    let is_numbering =
        matches!(plan, Plan::Window { calls, .. } if calls.iter().all(|(id, _)| names.is_ordered_set(*id)));
    if is_numbering { source_of(plan.inputs_mut().remove(0), names) } else { plan }
}
