//! Groupings: which groups and which of their cells stand on enough people.

use super::enforcer::{Enforcer, Relation};
use super::many_to_many::JoinGraph;
use super::tally::{Output, Tally};
use super::unique_keys::covers_a_key;
use super::unit::{PrivacyUnit, Size, Source};
use crate::logical::{Aggregate, Aggregates, ColumnId, ColumnSet, Expr, Func, Plan, Reducer, exprs_of};

pub(super) type Keys = Vec<(ColumnId, Expr)>;

/// The rows that are being grouped.
pub(super) struct Members {
    /// Where a row is certain, and so is the group that it belongs to.
    pub certain: Expr,
    /// True on all rows or on none. One row whose key is withheld could belong to any group.
    pub are_all_placed: Expr,
    /// The units whose thresholds this grouping must meet.
    pub units: Vec<PrivacyUnit>,
}

impl<'a> Enforcer<'a, '_> {
    pub(super) fn grouping(&mut self, input: Plan, keys: Keys, aggregates: Aggregates) -> Relation {
        let mut input = self.aggregated(|enforcer| enforcer.relation(input));
        let is_correlated = !self.outer.is_empty() && !input.plan.outer_columns().is_empty();
        let (rows, mut members) = self.members(input, keys.iter().map(|(_, key)| key));
        let masked = self.masked(&keys);
        let key_ids: Vec<ColumnId> = masked.iter().map(|(id, _)| *id).collect();

        let mut fixed = self.outer.clone();
        if self.is_aggregated_later {
            fixed.extend(masked.iter().filter_map(|(_, key)| key.as_column()));
        }
        let personal: Vec<PrivacyUnit> = members.units.extract_if(.., |unit| unit.is_fixed_by(&fixed)).collect();
        if !personal.is_empty() {
            self.personal.extend(key_ids.iter().chain(aggregates.iter().map(|(id, _)| id)));
        }
        // DISTINCT and set operations have no cells, so a later aggregate can count the people of their rows.
        let has_cells = aggregates.iter().any(|(id, _)| !self.names.borrow().calls(*id).is_empty());
        let waits = self.is_aggregated_later && !has_cells && !keys.is_empty() && !is_correlated;
        let crowded = if waits { std::mem::take(&mut members.units) } else { Vec::new() };
        let is_set_operation = !has_cells && !aggregates.is_empty();
        if is_set_operation {
            // That one side lacks a row tells of that side, so each needs enough people.
            for unit in &mut members.units {
                unit.branch = None;
            }
        }
        self.note_head_counts(&rows, &members, &aggregates);

        let unique = self.keys_of(&rows);
        let mut tally = self.tally(rows, &masked, aggregates.clone());
        if crowded.is_empty() {
            tally.join = JoinGraph::of(&mut tally.rows, &masked, &aggregates, self.schema);
        }
        // A total is there whatever its rows are. It stays in a subquery, with its cells withheld.
        let is_kept = keys.is_empty() && (self.is_aggregated_later || members.units.is_empty());
        let certain = if is_kept { Expr::TRUE } else { members.has_certain_group(&mut tally) };
        let cells: Vec<Expr> = aggregates.iter().map(|(id, call)| self.cell(&mut tally, &members, *id, call)).collect();
        self.define_groups(&keys, &certain, &aggregates, cells);

        let mut units = Vec::new();
        for unit in &personal {
            let mut carried = tally.carry(unit, &members.certain);
            for (id, key) in &masked {
                carried.learn_alias(*id, key);
            }
            units.push(carried);
        }
        for unit in &crowded {
            let is_unique = |identity: &[Expr]| covers_a_key(identity, &unique);
            units.push(tally.summarise(unit, &members.certain, &exprs_of(&key_ids), is_unique));
        }
        if is_set_operation {
            self.count_missing_sides(&mut units, &key_ids);
        }
        if !keys.is_empty() {
            units.extend(PrivacyUnit::of_groups(&members.units));
        }
        Relation { plan: tally.rows.aggregate(masked, tally.aggregates), certain, units }
    }

    /// A tally that begins with the query's own aggregates.
    pub(super) fn tally(&self, rows: Plan, keys: &Keys, aggregates: Aggregates) -> Tally<'a> {
        let output = if keys.is_empty() { Output::Totals } else { Output::Groups };
        let mut tally = Tally::new(self.names, rows, keys.iter().map(|(_, key)| key.clone()).collect(), output);
        tally.aggregates = aggregates;
        tally
    }

    pub(super) fn members<'e>(&self, input: Relation, keys: impl Iterator<Item = &'e Expr>) -> (Plan, Members) {
        let is_placed = self.shown_of(keys);
        let mut all = Tally::new(self.names, input.plan, Vec::new(), Output::Windows);
        let are_all_placed = all.any(&is_placed.is_not_true()).negated();
        let certain = Expr::all([input.certain, is_placed]);
        (all.into_window(), Members { certain, are_all_placed, units: input.units })
    }

    /// The keys, changed so that a row whose key is withheld joins no group of a key that is shown.
    pub(super) fn masked(&self, keys: &Keys) -> Keys {
        let is_placed = self.shown_of(keys.iter().map(|(_, key)| key));
        let mask = |key: &Expr| Expr::when(self.shown_of([key]), key.clone(), Expr::NULL);
        let mut masked: Keys = keys.iter().map(|(id, key)| (*id, mask(key))).collect();
        if is_placed != Expr::TRUE {
            masked.push((self.names.borrow_mut().fresh("shown"), is_placed.apply(Func::IsTrue)));
        }
        masked
    }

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

    /// The condition under which a group's aggregate is shown.
    pub(super) fn cell(&mut self, tally: &mut Tally<'_>, members: &Members, id: ColumnId, call: &Aggregate) -> Expr {
        if matches!(call.reducer, Reducer::User(_)) {
            self.forbid_user_aggregate(&members.units);
        }
        let are_all_placed =
            if members.are_all_placed == Expr::TRUE { Expr::TRUE } else { tally.any(&members.are_all_placed) };
        let Some(counted) = self.counted_rows(id, call) else {
            return Expr::all([are_all_placed, self.is_true_value(tally, &members.certain, call, &call.filter)]);
        };
        // A zero adds nothing to a sum, but it decides whether the sum is NULL.
        let read = match call.reducer {
            Reducer::Sum => Expr::all([call.filter.clone(), call.argument.is_present()]),
            _ => counted.clone(),
        };
        let is_true = self.is_true_value(tally, &members.certain, call, &read);
        Expr::all([are_all_placed, is_true, tally.enough(&members.units, &counted)])
    }

    /// Whether every row that the aggregate might count is certain, and has its arguments shown.
    pub(super) fn is_true_value(
        &self,
        tally: &mut Tally<'_>,
        certain: &Expr,
        call: &Aggregate,
        counted: &Expr,
    ) -> Expr {
        let is_known = Expr::all([certain.clone(), self.shown_of(call.exprs().chain([counted]))]);
        tally.any(&Expr::all([self.relaxed(counted), is_known.is_not_true()])).negated()
    }

    pub(super) fn forbid_user_aggregate(&mut self, units: &[PrivacyUnit]) {
        for unit in units.iter().filter(|unit| !unit.is_of_groups()) {
            self.checker.forbid(&unit.person, "a user-defined aggregate could single out one person");
        }
    }

    /// The rows whose people stand behind a group's aggregate. There are none for a count that is no cell: one that
    /// tells the sides of a set operation apart, or one that only divides a sum over no more rows.
    pub(super) fn counted_rows(&self, id: ColumnId, call: &Aggregate) -> Option<Expr> {
        let names = self.names.borrow();
        let asked = names.calls(id);
        if names.is_ordered_set(id) {
            return asked.first().map(|(_, present)| present.clone());
        }
        let is_shown = asked.iter().any(|(name, _)| name == "count" || name == "regr_count");
        (call.reducer != Reducer::Count || is_shown).then(|| contributing_rows(call))
    }

    fn note_head_counts(&mut self, rows: &Plan, members: &Members, aggregates: &Aggregates) {
        let [unit] = &members.units[..] else { return };
        let [Source { identity, size: Size::One, .. }] = &unit.sources[..] else { return };
        if unit.branch.is_some() || members.certain != Expr::TRUE {
            return;
        }
        let columns: ColumnSet = identity.iter().filter_map(Expr::as_column).collect();
        let is_a_row_a_person = covers_a_key(identity, &self.keys_of(rows)) && self.are_never_null(&columns);
        for (id, call) in aggregates {
            let counts_people = is_a_row_a_person || (call.distinct == *identity && identity.len() == 1);
            let is_plain = call.distinct.is_empty() || call.distinct == *identity;
            if call.reducer == Reducer::Count && counts_people && is_plain && self.shown_of(call.exprs()) == Expr::TRUE
            {
                self.head_counts.insert(*id, unit.at_least);
            }
        }
    }

    /// `EXCEPT` keeps a row for having no match on one side, so there its keys count as that side's people.
    fn count_missing_sides(&self, units: &mut [PrivacyUnit], keys: &[ColumnId]) {
        let stored: Vec<ColumnId> = keys.iter().copied().filter(|key| self.stored.contains(key)).collect();
        for unit in units {
            if let Some(is_there) = unit.branch.take()
                && !unit.name_by(&stored.iter().copied().collect())
            {
                unit.count_unmatched(&stored, &is_there);
            }
        }
    }
}

impl Members {
    /// The condition under which a group's row is certain.
    pub fn has_certain_group(&self, tally: &mut Tally<'_>) -> Expr {
        if self.units.is_empty() { tally.any(&self.certain) } else { tally.enough(&self.units, &self.certain) }
    }
}

/// The rows that an aggregate counts. A sum does not stand on the rows that add nothing to it.
pub(super) fn contributing_rows(call: &Aggregate) -> Expr {
    let adds = match call.reducer {
        Reducer::Sum => is_not_zero(&call.argument),
        Reducer::Only | Reducer::First | Reducer::Last => Expr::TRUE,
        Reducer::Count | Reducer::Min | Reducer::Max | Reducer::User(_) => call.argument.is_present(),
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
