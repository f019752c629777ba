//! The uses that each operator makes, and what it does to what is known of rows.

use std::collections::BTreeSet;

use orq_policy::{ColumnRef, Operation, Step, Use};

use super::exprs::size_of;
use super::trace::{Flow, Form, Trace};
use super::{Rows, Walk};
use crate::logical::{Bound, ColumnId, ColumnSet, Constant, Expr, Func, JoinKind, Plan, SortKey, WindowCall};

impl Walk<'_> {
    pub(super) fn plan(&mut self, plan: &mut Plan) -> Rows {
        match plan {
            Plan::Scan { table, columns } => {
                let (table, mut rows) = (*table, self.scan(*table, columns));
                rows.people = self.witnesses(table, plan);
                rows
            }
            Plan::Values { columns, rows } => self.values(columns, rows),
            Plan::Filter { input, conditions } => {
                let mut rows = self.plan(input);
                self.restrict(&mut rows, conditions);
                rows
            }
            Plan::Extend { input, columns } => {
                let mut rows = self.plan(input);
                for (id, expr) in columns {
                    let trace = self.trace(expr);
                    self.traces.insert(*id, trace);
                    rows.people.iter_mut().for_each(|witness| witness.learn_alias(*id, expr));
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
                // The walk adds columns that only thresholds read.
                let (columns, rows) = (input.outputs(), self.plan(input));
                columns.into_iter().for_each(|column| self.pass(Operation::Limit, &column.into()));
                let is_ordered = !self.ranking(&selection.order).flows.is_empty();
                Rows { are_picked: rows.are_picked || (rows.are_stored && !is_ordered), are_whole: false, ..rows }
            }
            Plan::Union { columns, inputs } => self.union(columns, inputs),
        }
    }

    fn scan(&mut self, table: usize, columns: &[(ColumnId, usize)]) -> Rows {
        self.judge.read(table);
        let part = self.ties.fresh();
        for &(id, place) in columns {
            let column = ColumnRef { table, column: place };
            let flow = Flow { column, scan: part, form: Form::Row, degree: 1, owed: self.judge.required_of(column) };
            // A table with several owners is already their union.
            let flows = [self.judge.after_union(flow, &[table].into())].into();
            let size = size_of(&self.schema.tables[table].columns[place]);
            self.traces.insert(id, Trace { flows, is_stored: true, part: Some(part), size, ..Trace::default() });
        }
        Rows { are_stored: true, are_whole: true, parts: vec![part], ..Rows::default() }
    }

    fn values(&mut self, columns: &[ColumnId], rows: &[Vec<Constant>]) -> Rows {
        let part = (rows.len() > 1).then(|| self.ties.fresh());
        for (place, &id) in columns.iter().enumerate() {
            let distinct: BTreeSet<Constant> = rows.iter().map(|row| plainest(&row[place])).collect();
            let (can_weigh, is_unique) = (distinct.len() > 1, distinct.len() == rows.len());
            self.traces.insert(id, Trace { can_weigh, has_chosen: can_weigh, is_unique, part, ..Trace::default() });
        }
        Rows { parts: Vec::from_iter(part), ..Rows::default() }
    }

    /// Only the rows that meet all the conditions remain.
    pub(super) fn restrict(&mut self, rows: &mut Rows, conditions: &[Expr]) {
        rows.are_whole &= conditions.is_empty();
        for condition in conditions {
            self.condition(condition, true);
            rows.people.iter_mut().for_each(|witness| witness.learn_absence(condition));
            if let Some((Func::Equal, [a, b])) = condition.as_call() {
                self.tie(a, b);
                self.equate(&mut rows.people, a, b);
                self.pass_join(a, b);
            }
        }
    }

    /// An equality with another owner's column is the required step `join` for the rows on both sides.
    fn pass_join(&mut self, a: &Expr, b: &Expr) {
        if !self.judge.has_requirements() || !a.avoids(&self.outer) || !b.avoids(&self.outer) {
            return;
        }
        let (a, b) = (self.trace(a), self.trace(b));
        let (ours, theirs) = (self.judge.owners(&a.tables()), self.judge.owners(&b.tables()));
        if a.is_stored && b.is_stored && ours != theirs {
            let (scans, judge) = (&a.scans() | &b.scans(), &self.judge);
            let pass = |flow: Flow| if scans.contains(&flow.scan) { judge.after(flow, Step::Join) } else { flow };
            self.traces.values_mut().for_each(|trace| *trace = std::mem::take(trace).map(pass));
        }
    }

    /// Walks a plan that may read the columns of `left`.
    pub(super) fn beside<T>(&mut self, left: &Plan, walk: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.outer.clone();
        self.outer.extend(left.outputs());
        let outcome = walk(self);
        self.outer = outer;
        outcome
    }

    fn join(&mut self, kind: JoinKind, left: &mut Plan, right: &mut Plan, on: &[Expr]) -> Rows {
        let ours = self.plan(left);
        let mut theirs = self.beside(left, |walk| walk.plan(right));
        if kind != JoinKind::Inner {
            // The left rows stay whatever the condition says, so only an equality across the sides tells anything.
            let side = right.outputs();
            let is_across = |a: &Expr, b: &Expr| a.within(&side) && b.avoids(&side);
            for condition in on {
                self.condition(condition, true);
                if let Some((Func::Equal, [a, b])) = condition.as_call()
                    && (is_across(a, b) || is_across(b, a))
                {
                    self.tie(a, b);
                    if kind == JoinKind::Left {
                        self.equate(&mut theirs.people, a, b);
                    }
                }
            }
        }
        let mut rows = Rows { are_whole: false, ..together(vec![ours, theirs]) };
        self.restrict(&mut rows, if kind == JoinKind::Inner { on } else { &[] });
        rows
    }

    /// The trace of a row's place in this order. It has no flows if no stored value decides that place.
    fn ranking(&mut self, order: &[SortKey]) -> Trace {
        let mut keys = Trace::of(order.iter().map(|key| self.order_by(&key.expr)));
        keys.flows.retain(|flow| matches!(flow.form, Form::Row | Form::Rank));
        Trace { can_weigh: true, ..keys.map(|flow| Flow { form: Form::Rank, owed: Vec::new(), ..flow }) }
    }

    fn window(&mut self, rows: Rows, partition: &[Expr], order: &[SortKey], calls: &[(ColumnId, WindowCall)]) -> Rows {
        let keys: ColumnSet = partition.iter().filter_map(Expr::as_column).chain(self.outer.clone()).collect();
        let mixed = Vec::from_iter(rows.people.iter().filter(|witness| !witness.is_fixed_by(&keys)).cloned());
        self.forbid(&mixed, "a window, median or percentile carries values from one person's rows to another's");
        partition.iter().chain(order.iter().map(|key| &key.expr)).for_each(|key| self.pass(Operation::Window, key));
        partition.iter().for_each(|key| _ = self.group_by(key, false));
        let (rank, mut counts_rows) = (self.ranking(order), false);
        for (id, call) in calls {
            let trace = match call {
                WindowCall::RowNumber => {
                    counts_rows = true;
                    rank.clone()
                }
                WindowCall::Rank | WindowCall::DenseRank => rank.clone(),
                WindowCall::Aggregate(aggregate, frame) => {
                    // A frame that reaches a distance measures the sort key.
                    let reach = Trace::of(frame.values().map(|value| self.trace(value)));
                    for flow in reach.flows.iter().filter(|flow| flow.form == Form::Row) {
                        self.judge.demand_either(flow.column, Use::Filter, Use::Select);
                    }
                    counts_rows |= [&frame.start, &frame.end].into_iter().any(|bound| match bound {
                        Bound::Rows(_) => true,
                        Bound::Unbounded | Bound::Peers | Bound::Value(_) => false,
                    });
                    let (present, tests) = split_presence(&aggregate.filter, |_| true);
                    tests.iter().for_each(|test| self.test(test));
                    // A frame can be one row, so its aggregate tells what the argument does.
                    let read: Vec<&Expr> =
                        [&aggregate.argument].into_iter().chain(&aggregate.distinct).chain(&present).collect();
                    read.iter().for_each(|expr| self.pass(Operation::Window, expr));
                    let value = Trace::of(read.iter().map(|expr| self.trace(expr)));
                    self.show(&value);
                    if matches!(aggregate.reducer, crate::logical::Reducer::User(_)) {
                        self.use_in_every_way(&value);
                        self.forbid(&rows.people, super::grouping::USER_AGGREGATE);
                    }
                    Trace::of([value.bent(), rank.clone()])
                }
            };
            self.traces.insert(*id, trace);
        }
        Rows { are_picked: rows.are_picked || (rows.are_stored && counts_rows && rank.flows.is_empty()), ..rows }
    }

    fn union(&mut self, columns: &mut Vec<ColumnId>, inputs: &mut [(Plan, Vec<Expr>)]) -> Rows {
        let (mut branches, mut traces) = (Vec::new(), vec![Vec::new(); columns.len()]);
        let (mut tables, mut overlap, mut is_plain) = (BTreeSet::new(), false, true);
        for (input, exprs) in inputs.iter_mut() {
            let mut rows = self.plan(input);
            rows.are_repeated |= self.ties.groups(&rows.parts).len() > 1;
            let read = tables_of(input);
            overlap |= read.is_empty() || !read.is_disjoint(&tables);
            tables.extend(read);
            for (column, expr) in traces.iter_mut().zip(exprs.iter()) {
                self.pass(Operation::Union, expr);
                let mut trace = self.trace(expr);
                is_plain &= trace.is_stored && *expr != Expr::NULL;
                // A branch about protected people has its own count of them. Any other could be about one.
                trace.can_weigh |= (!trace.is_stored || *expr == Expr::NULL) && rows.people.is_empty();
                column.push(trace);
            }
            branches.push(rows);
        }
        let (part, are_whole) = (self.ties.fresh(), is_plain && !overlap && branches.iter().all(|it| it.are_whole));
        for (&id, column) in columns.iter().zip(traces) {
            let is_stored = column.iter().all(|trace| trace.is_stored);
            let trace = Trace { is_stored, part: Some(part), ..Trace::either(column) };
            let mixed = if are_whole { trace.tables() } else { BTreeSet::new() };
            self.traces.insert(id, trace.map(|flow| self.judge.after_union(flow, &mixed)));
        }
        let people = self.unite(&branches, columns, inputs);
        let rows = together(branches);
        let are_repeated = rows.are_repeated || (overlap && people.is_empty());
        Rows { are_whole, are_repeated, parts: vec![part], people, ..rows }
    }

    /// The key of a grouping or a window. With `only_drops_repeats`, it shows no more than a `select` would.
    pub(super) fn group_by(&mut self, key: &Expr, only_drops_repeats: bool) -> Trace {
        let value = self.trace(key);
        for flow in &value.flows {
            match flow.form {
                Form::Row if only_drops_repeats => self.judge.demand_either(flow.column, Use::Group, Use::Select),
                Form::Row | Form::Rank | Form::Per => self.judge.demand(flow.column, Use::Group),
                Form::Total => self.judge.settle(flow),
                Form::Key => {}
            }
        }
        value.map(|flow| match flow.form {
            Form::Row => self.judge.after(Flow { form: Form::Key, ..flow }, Step::Group),
            Form::Key | Form::Rank | Form::Per | Form::Total => flow,
        })
    }
}

fn together(inputs: Vec<Rows>) -> Rows {
    let mut all = Rows::default();
    for rows in inputs {
        all.are_stored |= rows.are_stored;
        all.are_picked |= rows.are_picked;
        all.are_repeated |= rows.are_repeated;
        all.parts.extend(rows.parts);
        all.people.extend(rows.people);
    }
    all
}

fn tables_of(plan: &Plan) -> BTreeSet<usize> {
    let own = if let Plan::Scan { table, .. } = plan { Some(*table) } else { None };
    plan.inputs().into_iter().flat_map(tables_of).chain(own).collect()
}

/// One spelling for equal numbers.
fn plainest(constant: &Constant) -> Constant {
    match constant {
        Constant::Number(units, scale) if *scale > 0 && units % 10 == 0.into() => {
            plainest(&Constant::Number(units / 10, scale - 1))
        }
        other => other.clone(),
    }
}

/// Splits an aggregate's filter into the arguments that it needs present, among the `implied` terms, and its other terms.
pub(super) fn split_presence(filter: &Expr, implied: impl Fn(&Expr) -> bool) -> (Vec<Expr>, Vec<Expr>) {
    let (mut present, mut tests) = (Vec::new(), Vec::new());
    for term in filter.terms(Func::And) {
        match term.negated().as_call() {
            Some((Func::IsNull, [argument])) if implied(&term) => present.push(argument.clone()),
            _ => tests.push(term),
        }
    }
    (present, tests)
}
