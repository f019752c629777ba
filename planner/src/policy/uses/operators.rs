//! The uses that each operator makes, and what it does to what is known of rows.

use std::collections::BTreeSet;

use orq_policy::{ColumnRef, Operation, Step, Use};

use super::finder::{RowFacts, UseFinder};
use super::lineage::{Exposure, Flow, Lineage, Monotonicity};
use crate::logical::{Aggregate, Bound, ColumnId, Expr, Frame, Func, JoinKind, Plan, Reducer, SortKey, WindowCall};

impl UseFinder<'_, '_> {
    pub(super) fn plan(&mut self, plan: &mut Plan) -> RowFacts {
        match plan {
            Plan::Scan { table, columns, .. } => self.scan(*table, columns),
            Plan::Values { columns, rows } => {
                for (position, &id) in columns.iter().enumerate() {
                    let has_chosen = rows.iter().any(|row| row[position] != rows[0][position]);
                    self.lineages.insert(id, Lineage { has_chosen, ..Lineage::default() });
                }
                RowFacts::default()
            }
            Plan::Filter { input, conditions } => {
                let mut rows = self.plan(input);
                self.restrict(&mut rows, conditions);
                rows
            }
            Plan::Extend { input, columns } => {
                let rows = self.plan(input);
                for (id, expr) in columns {
                    let value = self.lineage(expr);
                    self.lineages.insert(*id, value);
                }
                rows
            }
            Plan::Join { kind, left, right, on } => self.join(*kind, left, right, on),
            Plan::GroupJoin { .. } => self.subquery(plan),
            Plan::Aggregate { .. } => self.grouping(plan),
            Plan::Window { input, partition, order, calls } => {
                let rows = self.plan(input);
                self.window(rows, partition, order, calls)
            }
            Plan::Limit { input, selection } => {
                let rows = self.plan(input);
                for column in input.outputs() {
                    self.note_passing(Operation::Limit, &column.into());
                }
                let rank = self.ranking(&selection.order);
                let are_picked = rows.are_picked || self.picks_without_grant(&rows, &rank);
                RowFacts { are_picked, are_whole: false, ..rows }
            }
            Plan::Union { columns, inputs } => self.union(columns, inputs),
            Plan::Privacy { .. } => unreachable!("the uses are found before any noise is added"),
        }
    }

    fn scan(&mut self, table: usize, columns: &[(ColumnId, usize)]) -> RowFacts {
        self.scans += 1;
        for &(id, position) in columns {
            let column = ColumnRef { table, column: position };
            let mut pending = self.checker.required_of(column);
            // A table with several owners is already their union.
            self.checker.pass_union(&mut pending, &[table].into());
            let flows = [Flow { column, scan: self.scans, exposure: Exposure::Row, degree: 1, pending }].into();
            self.lineages.insert(
                id,
                Lineage { flows, is_stored: true, monotonicity: Monotonicity::Increasing, ..Lineage::default() },
            );
        }
        RowFacts { are_stored: true, are_whole: true, are_picked: false, tables: [table].into() }
    }

    /// Records that only the rows that meet all the conditions remain.
    pub(super) fn restrict(&mut self, rows: &mut RowFacts, conditions: &[Expr]) {
        rows.are_whole &= conditions.is_empty();
        for condition in conditions {
            self.condition(condition, true);
            if let Some((Func::Equal, [a, b])) = condition.as_call() {
                self.pass_join(a, b);
            }
        }
    }

    /// An equality with another owner's column is the required step `join` for the rows on both sides.
    fn pass_join(&mut self, a: &Expr, b: &Expr) {
        if !self.checker.has_requirements() || !a.avoids(&self.outer) || !b.avoids(&self.outer) {
            return;
        }
        let a = self.lineage(a);
        let b = self.lineage(b);
        if !a.is_stored || !b.is_stored || self.checker.owners(&a.tables()) == self.checker.owners(&b.tables()) {
            return;
        }
        let scans = &a.scans() | &b.scans();
        for value in self.lineages.values_mut() {
            *value = std::mem::take(value).map(|flow| {
                if scans.contains(&flow.scan) {
                    self.checker.pass_step(&mut flow.pending, Step::Join);
                }
            });
        }
    }

    /// Walks a plan that may read the columns of `left`.
    pub(super) fn with_outer_columns<T>(&mut self, left: &Plan, walk: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.outer.clone();
        self.outer.extend(left.outputs());
        let outcome = walk(self);
        self.outer = outer;
        outcome
    }

    fn join(&mut self, kind: JoinKind, left: &mut Plan, right: &mut Plan, on: &[Expr]) -> RowFacts {
        let left_rows = self.plan(left);
        let right_rows = self.with_outer_columns(left, |finder| finder.plan(right));
        let mut rows = combined(vec![left_rows, right_rows]);
        if kind == JoinKind::Inner {
            self.restrict(&mut rows, on);
        } else {
            // Rows stay whatever the condition says, so it is no required step.
            for condition in on {
                self.condition(condition, true);
            }
        }
        rows
    }

    /// Returns the lineage of a row's place in this order. It has no flows if no stored value decides that place.
    fn ranking(&mut self, order: &[SortKey]) -> Lineage {
        let mut keys = Lineage::of(order.iter().map(|key| self.order_by(&key.expr)));
        keys.flows.retain(|flow| matches!(flow.exposure, Exposure::Row | Exposure::Rank));
        keys.map(|flow| {
            flow.exposure = Exposure::Rank;
            flow.pending.clear();
        })
    }

    /// Whether a place in this order singles out stored rows by no granted use. One table's order is no reason to pick
    /// the rows of another that is only crossed or united with it.
    fn picks_without_grant(&self, rows: &RowFacts, rank: &Lineage) -> bool {
        let has_loose_table = rows.tables.iter().any(|&table| !self.checker.tells_rows_apart(table));
        rows.are_stored && (rank.flows.is_empty() || has_loose_table)
    }

    fn window(
        &mut self,
        rows: RowFacts,
        partition: &[Expr],
        order: &[SortKey],
        calls: &[(ColumnId, WindowCall)],
    ) -> RowFacts {
        if calls.iter().all(|(id, _)| self.names.is_ordered_set(*id)) {
            // The aggregates above make the uses of a median, and nothing else can read these columns.
            self.lineages.extend(calls.iter().map(|(id, _)| (*id, Lineage::default())));
            return rows;
        }
        for key in partition.iter().chain(order.iter().map(|key| &key.expr)) {
            self.note_passing(Operation::Window, key);
        }
        for key in partition {
            self.group_by(key, false);
        }
        let rank = self.ranking(order);
        let mut is_positional = false;
        for (id, call) in calls {
            let value = match call {
                WindowCall::RowNumber => {
                    is_positional = true;
                    rank.clone()
                }
                WindowCall::Rank | WindowCall::DenseRank => rank.clone(),
                WindowCall::Aggregate(aggregate, frame) => {
                    is_positional |= [&frame.start, &frame.end].into_iter().any(|bound| match bound {
                        Bound::Rows(_) => true,
                        Bound::Unbounded | Bound::Peers | Bound::Value(_) => false,
                    });
                    Lineage::of([self.over_frame(aggregate, frame, &rows), rank.clone()])
                }
            };
            self.lineages.insert(*id, value);
        }
        let are_picked = rows.are_picked || (is_positional && self.picks_without_grant(&rows, &rank));
        RowFacts { are_picked, ..rows }
    }

    fn over_frame(&mut self, aggregate: &Aggregate, frame: &Frame, rows: &RowFacts) -> Lineage {
        // A frame that reaches a distance measures the sort key.
        let reach = Lineage::of(self.lineages_of(frame.values()));
        for flow in reach.flows.iter().filter(|flow| flow.exposure == Exposure::Row) {
            self.checker.record_either_use(flow.column, Use::Filter, Use::Select);
        }
        let mut read = self.tested(&aggregate.filter, |_| true);
        read.push(aggregate.argument.clone());
        read.extend(aggregate.distinct.iter().cloned());
        for expr in &read {
            self.note_passing(Operation::Window, expr);
        }
        // A frame can be one row, so its aggregate tells what the argument does.
        let value = Lineage::of(self.lineages_of(&read));
        self.show(&value);
        match aggregate.reducer {
            Reducer::User(_) | Reducer::Noisy(_) => self.use_in_every_way(&value),
            Reducer::Count | Reducer::Sum if value.is_literal() => self.checker.record_row_count(&rows.tables),
            Reducer::Count | Reducer::Sum | Reducer::Min | Reducer::Max => {}
            Reducer::Only | Reducer::First | Reducer::Last => {}
        }
        value.arbitrary()
    }

    fn union(&mut self, columns: &[ColumnId], inputs: &mut [(Plan, Vec<Expr>)]) -> RowFacts {
        let mut branches = Vec::new();
        let mut values = vec![Vec::new(); columns.len()];
        let mut tables = BTreeSet::new();
        let mut are_whole = true;
        for (input, exprs) in inputs {
            let rows = self.plan(input);
            let read = input.tables();
            are_whole &= rows.are_whole && read.is_disjoint(&tables);
            tables.extend(read);
            for (column, expr) in values.iter_mut().zip(exprs.iter()) {
                self.note_passing(Operation::Union, expr);
                let value = self.lineage(expr);
                are_whole &= value.is_stored && *expr != Expr::NULL;
                column.push(value);
            }
            branches.push(rows);
        }
        for (&id, column) in columns.iter().zip(values) {
            let is_stored = column.iter().all(|value| value.is_stored);
            let value = Lineage { is_stored, ..Lineage::either(column) };
            let mixed = if are_whole { value.tables() } else { BTreeSet::new() };
            self.lineages.insert(id, value.map(|flow| self.checker.pass_union(&mut flow.pending, &mixed)));
        }
        RowFacts { are_whole, ..combined(branches) }
    }

    /// Records the uses of the key of a grouping or a window. With `only_drops_repeats`, it shows no more than a
    /// `select` would.
    pub(super) fn group_by(&mut self, key: &Expr, only_drops_repeats: bool) -> Lineage {
        let value = self.lineage(key);
        for flow in &value.flows {
            match flow.exposure {
                Exposure::Row if only_drops_repeats => {
                    self.checker.record_either_use(flow.column, Use::Group, Use::Select)
                }
                Exposure::Row | Exposure::Rank | Exposure::Per => self.checker.record_use(flow.column, Use::Group),
                Exposure::Total => self.checker.require_steps_passed(flow.column, &flow.pending),
                Exposure::Key => {}
            }
        }
        value.map(|flow| {
            if flow.exposure == Exposure::Row {
                // What only a grant of `select` lets through is no key that other values may be grouped by.
                let is_only_selected = only_drops_repeats
                    && self.checker.allows(flow.column, Use::Select)
                    && !self.checker.allows(flow.column, Use::Group);
                if !is_only_selected {
                    flow.exposure = Exposure::Key;
                }
                self.checker.pass_step(&mut flow.pending, Step::Group);
            }
        })
    }
}

fn combined(inputs: Vec<RowFacts>) -> RowFacts {
    let mut all = RowFacts::default();
    for rows in inputs {
        all.are_stored |= rows.are_stored;
        all.are_picked |= rows.are_picked;
        all.tables.extend(rows.tables);
    }
    all
}
