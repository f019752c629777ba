//! Groupings: which groups and which of their cells stand on enough people.

use orq_policy::Share;

use super::counter::{Backing, CounterOutput, GroupCounter};
use super::enforcer::{GuardedRelation, ThresholdEnforcer};
use super::many_to_many::JoinGraph;
use super::own_cells::is_not_exempt;
use super::unit::{Contribution, Multiplicity, PrivacyUnit};
use crate::logical::{Aggregate, Aggregates, ColumnId, ColumnSet, Expr, Func, Plan, Reducer, SqlCall, exprs_of};
use crate::policy::unique_keys::covers_a_key;

pub(super) type Keys = Vec<(ColumnId, Expr)>;

/// The rows that are being grouped.
pub(super) struct GroupedRows {
    /// This is true where a row is certain, and so is the group that it belongs to.
    pub certain: Expr,
    /// This is true on all rows or on none, since one row whose key is withheld could belong to any group.
    pub are_all_placed: Expr,
    /// The units whose thresholds this grouping must meet.
    pub units: Vec<PrivacyUnit>,
}

impl<'a> ThresholdEnforcer<'a, '_> {
    pub(super) fn grouping(&mut self, input: Plan, keys: Keys, aggregates: Aggregates) -> GuardedRelation {
        let mut input = self.aggregated(|enforcer| enforcer.relation(input));
        let is_correlated = !self.outer.is_empty() && !input.plan.outer_columns().is_empty();
        let (rows, mut members) = self.members(input, keys.iter().map(|(_, key)| key));
        let masked = self.masked(&keys);
        let key_ids: Vec<ColumnId> = masked.iter().map(|(id, _)| *id).collect();

        let mut fixed = self.outer.clone();
        if self.is_aggregated_later {
            fixed.extend(masked.iter().filter_map(|(_, key)| key.as_column()));
        }
        // A group that has at most one person of a unit leaves that unit's threshold to a later grouping.
        let personal: Vec<PrivacyUnit> = members.units.extract_if(.., |unit| unit.is_fixed_by(&fixed)).collect();
        if !personal.is_empty() {
            self.personal.extend(key_ids.iter().chain(aggregates.iter().map(|(id, _)| id)));
        }
        // DISTINCT and set operations have no cells, so a later aggregate can count the people of their rows.
        let has_cells = aggregates.iter().any(|(id, _)| !self.names.borrow().calls(*id).is_empty());
        let waits = self.is_aggregated_later && !has_cells && !keys.is_empty() && !is_correlated;
        let deferred = if waits { std::mem::take(&mut members.units) } else { Vec::new() };
        let is_set_operation = !has_cells && !aggregates.is_empty();
        if is_set_operation {
            // That one side lacks a row tells of that side, so each needs enough people.
            for unit in &mut members.units {
                unit.branch = None;
            }
        }
        self.note_head_counts(&rows, &members, &aggregates);

        let unique = self.unique_keys(&rows);
        let mut counter = self.counter(rows, &masked, aggregates.clone());
        if deferred.is_empty() {
            counter.join = JoinGraph::of(&mut counter.rows, &masked, &aggregates, self.schema);
        }
        // A total is there whatever its rows are. It stays in a subquery, with its cells withheld.
        let is_kept = keys.is_empty() && (self.is_aggregated_later || members.units.is_empty());
        let (certain, is_exempt) =
            if is_kept { (Expr::TRUE, None) } else { self.is_certain_group(&mut counter, &members, &aggregates) };
        let cells: Vec<Expr> =
            aggregates.iter().map(|(id, call)| self.cell(&mut counter, &members, *id, call)).collect();
        self.define_groups(&keys, &certain, &aggregates, cells);

        let mut units = Vec::new();
        for unit in &personal {
            units.push(counter.carry(unit, &members.certain));
        }
        for unit in &deferred {
            let is_unique = |identity: &[Expr]| covers_a_key(identity, &unique);
            units.push(counter.summarise(unit, &members.certain, &exprs_of(&key_ids), is_unique));
        }
        for unit in &mut units {
            for (id, key) in &masked {
                unit.learn_alias(*id, key);
            }
        }
        if is_set_operation {
            self.count_missing_sides(&mut units, &key_ids);
        }
        if !keys.is_empty()
            && let Some(unit) = PrivacyUnit::of_groups(&members.units, &masked, is_exempt)
        {
            units.push(unit);
        }
        GuardedRelation { plan: counter.rows.aggregate(masked, counter.aggregates), certain, units }
    }

    /// Returns a counter that begins with the query's own aggregates.
    pub(super) fn counter(&self, rows: Plan, keys: &Keys, aggregates: Aggregates) -> GroupCounter<'a> {
        let output = if keys.is_empty() { CounterOutput::Totals } else { CounterOutput::Groups };
        let mut counter =
            GroupCounter::new(self.names, rows, keys.iter().map(|(_, key)| key.clone()).collect(), output);
        counter.aggregates = aggregates;
        counter
    }

    /// Returns the rows to be grouped by these keys, and what is known of them.
    pub(super) fn members<'e>(
        &self,
        mut input: GuardedRelation,
        keys: impl Iterator<Item = &'e Expr>,
    ) -> (Plan, GroupedRows) {
        let keys = Vec::from_iter(keys);
        let is_placed = self.shown_of(keys.iter().copied());
        if is_placed != Expr::TRUE {
            // One row of another owner could be all that has a withheld key, and so withhold the analyst's own cells.
            for unit in &mut input.units {
                unit.owner_columns.clear();
            }
        }
        let mut all = GroupCounter::new(self.names, input.plan, Vec::new(), CounterOutput::Windows);
        let are_all_placed = all.any(&is_placed.is_not_true()).negated();
        let certain = Expr::all([input.certain, is_placed, is_not_exempt(&input.units, &keys)]);
        (all.into_window(), GroupedRows { certain, are_all_placed, units: input.units })
    }

    /// Returns the keys, changed so that a row whose key is withheld joins no group of a key that is shown.
    pub(super) fn masked(&self, keys: &Keys) -> Keys {
        let is_placed = self.shown_of(keys.iter().map(|(_, key)| key));
        let mask = |key: &Expr| Expr::when(self.shown_of([key]), key.clone(), Expr::NULL);
        let mut masked: Keys = keys.iter().map(|(id, key)| (*id, mask(key))).collect();
        if is_placed != Expr::TRUE {
            masked.push((self.names.borrow_mut().fresh("shown"), is_placed.apply(Func::IsTrue)));
        }
        masked
    }

    /// Records the conditions under which a grouping's keys and aggregates are shown.
    pub(super) fn define_groups(&mut self, keys: &Keys, certain: &Expr, aggregates: &Aggregates, cells: Vec<Expr>) {
        for (id, key) in keys {
            let is_always_shown = self.shown_of([key]) == Expr::TRUE;
            let shown = if is_always_shown { Expr::TRUE } else { certain.clone() };
            self.define(*id, shown, is_always_shown && self.is_stored(key));
        }
        for ((id, _), shown) in aggregates.iter().zip(cells) {
            self.define(*id, shown, false);
        }
    }

    /// Returns the condition under which a group's row is certain. If an exemption can make it so, also returns the one
    /// under which it would not be otherwise.
    pub(super) fn is_certain_group(
        &self,
        counter: &mut GroupCounter<'_>,
        members: &GroupedRows,
        aggregates: &Aggregates,
    ) -> (Expr, Option<Expr>) {
        let GroupedRows { certain, units, .. } = members;
        if units.is_empty() {
            return (counter.any(certain), None);
        }
        let exemptions = units.iter().map(|unit| self.is_own_row(counter, unit, certain, aggregates)).collect();
        let without_exemptions = Backing::of_rows(certain, units);
        let backing = Backing { exemptions, ..Backing::of_rows(certain, units) };
        let is_exempt = backing.has_exemptions().then(|| counter.enough(units, &without_exemptions).is_not_true());
        (counter.enough(units, &backing), is_exempt)
    }

    /// Returns the condition that these of an aggregate's rows meet the units' thresholds.
    pub(super) fn is_backed(
        &self,
        counter: &mut GroupCounter<'_>,
        members: &GroupedRows,
        id: ColumnId,
        call: &Aggregate,
        rows: Expr,
    ) -> Expr {
        let GroupedRows { certain, units, .. } = members;
        let exemptions = units.iter().map(|unit| self.is_own_cell(counter, unit, certain, id, call)).collect();
        counter.enough(units, &Backing { rows, measures: self.measures(call), exemptions })
    }

    /// Returns the condition under which a group's aggregate is shown.
    pub(super) fn cell(
        &mut self,
        counter: &mut GroupCounter<'_>,
        members: &GroupedRows,
        id: ColumnId,
        call: &Aggregate,
    ) -> Expr {
        if matches!(call.reducer, Reducer::User(_)) {
            self.forbid_user_aggregate(&members.units);
        }
        let are_all_placed =
            if members.are_all_placed == Expr::TRUE { Expr::TRUE } else { counter.any(&members.are_all_placed) };
        let Some((counted, read)) = self.counted_rows(id, call).zip(self.read_rows(id, call)) else {
            return Expr::all([are_all_placed, self.is_true_value(counter, &members.certain, call, &call.filter)]);
        };
        let is_true = self.is_true_value(counter, &members.certain, call, &read);
        Expr::all([are_all_placed, is_true, self.is_backed(counter, members, id, call, counted)])
    }

    /// Whether every row that the aggregate might count is certain, and has its arguments shown.
    pub(super) fn is_true_value(
        &self,
        counter: &mut GroupCounter<'_>,
        certain: &Expr,
        call: &Aggregate,
        counted: &Expr,
    ) -> Expr {
        counter.any(&self.doubtful_rows(certain, call, counted)).negated()
    }

    /// Returns the rows that the aggregate might count, and that are not certain or have an argument withheld.
    pub(super) fn doubtful_rows(&self, certain: &Expr, call: &Aggregate, counted: &Expr) -> Expr {
        let is_known = Expr::all([certain.clone(), self.shown_of(call.exprs().chain([counted]))]);
        Expr::all([self.relaxed(counted), is_known.is_not_true()])
    }

    pub(super) fn forbid_user_aggregate(&mut self, units: &[PrivacyUnit]) {
        for unit in units.iter().filter(|unit| !unit.is_of_groups()) {
            let why = format!("a user-defined aggregate could single out one {}", unit.counted.singular());
            self.checker.forbid(&unit.counted, &why);
        }
    }

    /// Returns the rows whose people stand behind a group's aggregate. There are none for a count that is no cell: one
    /// that tells the sides of a set operation apart, or one that only divides a sum over no more rows.
    pub(super) fn counted_rows(&self, id: ColumnId, call: &Aggregate) -> Option<Expr> {
        let names = self.names.borrow();
        let asked = names.calls(id);
        if names.is_ordered_set(id) {
            return asked.first().map(|call| call.present.clone());
        }
        let is_shown = asked.iter().any(SqlCall::is_count);
        (call.reducer != Reducer::Count || is_shown).then(|| contributing_rows(call))
    }

    /// Returns the rows that decide a cell. A zero adds nothing to a sum, but it decides whether the sum is NULL.
    pub(super) fn read_rows(&self, id: ColumnId, call: &Aggregate) -> Option<Expr> {
        match call.reducer {
            Reducer::Sum => Some(Expr::all([call.filter.clone(), call.argument.is_present()])),
            _ => self.counted_rows(id, call),
        }
    }

    /// Records which of the analyst's counts are counts of people, so that a `HAVING` on them may drop small groups.
    fn note_head_counts(&mut self, rows: &Plan, members: &GroupedRows, aggregates: &Aggregates) {
        let [unit] = &members.units[..] else { return };
        if unit.branch.is_some() || members.certain != Expr::TRUE {
            return;
        }
        if unit.has_owners() {
            return self.note_owner_counts(unit, aggregates);
        }
        let [Contribution { identity, multiplicity: Multiplicity::One, .. }] = &unit.contributions[..] else { return };
        let columns: ColumnSet = identity.iter().filter_map(Expr::as_column).collect();
        let is_a_row_a_person = covers_a_key(identity, &self.unique_keys(rows)) && self.are_never_null(&columns);
        for (id, call) in aggregates {
            let counts_people = is_a_row_a_person || (call.distinct == *identity && identity.len() == 1);
            let is_plain = call.distinct.is_empty() || call.distinct == *identity;
            if call.reducer == Reducer::Count && counts_people && is_plain && self.shown_of(call.exprs()) == Expr::TRUE
            {
                self.head_counts.insert(*id, unit.strictness.at_least);
            }
        }
    }

    /// Records which of the analyst's counts are counts of owners, with the least that is sure to be shown.
    fn note_owner_counts(&mut self, unit: &PrivacyUnit, aggregates: &Aggregates) {
        let table = unit.counted.table();
        let Some(position) = self.schema.tables[table].owner_column else { return };
        let others = unit.strictness.at_least.max(unit.strictness.max_share.map_or(1, Share::fewest_owners));
        let is_among_them = self.checker.owners(&[table].into()).contains(self.checker.analyst());
        for (id, call) in aggregates {
            if let [Expr::Column(column)] = call.distinct[..]
                && call.reducer == Reducer::Count
                && unit.owner_columns.contains(&column)
                && self.names.borrow().source(column) == Some((table, position))
                && self.shown_of(call.exprs()) == Expr::TRUE
            {
                self.head_counts.insert(*id, others.saturating_add(is_among_them.into()));
            }
        }
    }

    /// `EXCEPT` keeps a row for having no match on one side, so there its keys count as that side's people.
    fn count_missing_sides(&self, units: &mut [PrivacyUnit], keys: &[ColumnId]) {
        let stored: Vec<ColumnId> = keys.iter().copied().filter(|key| self.stored.contains(key)).collect();
        for unit in units {
            let Some(is_there) = unit.branch.take() else { continue };
            let is_named = unit.name_by(&stored.iter().copied().collect());
            if !is_named {
                unit.count_unmatched(&stored, &is_there);
            }
        }
    }
}

/// Returns the rows that an aggregate counts. A sum does not stand on the rows that add nothing to it.
pub(super) fn contributing_rows(call: &Aggregate) -> Expr {
    let adds = match call.reducer {
        Reducer::Sum => is_not_zero(&call.argument),
        Reducer::Only | Reducer::First | Reducer::Last => Expr::TRUE,
        Reducer::Count | Reducer::Min | Reducer::Max | Reducer::User(_) | Reducer::Noisy(_) => {
            call.argument.is_present()
        }
    };
    Expr::all([call.filter.clone(), adds])
}

/// A product is tested by its factors, which is cheaper, and leaves each test on one side of a join.
fn is_not_zero(value: &Expr) -> Expr {
    match value.as_call() {
        Some((Func::Multiply, factors)) => Expr::all(factors.iter().map(is_not_zero)),
        _ => value.with(Func::Equal, &Expr::integer(0)).negated(),
    }
}
