//! Aggregates: where values stop being those of single rows, unless the query has arranged that they still are.

use orq_policy::{Step, Use};

use super::finder::{RowFacts, UseFinder};
use super::lineage::{Exposure, Flow, Lineage, Monotonicity};
use crate::logical::{
    Aggregate, ColumnId, ColumnSet, Estimate, Expr, Func, NULL_CHECK, Plan, Reducer, SqlCall, columns_of,
};

/// The use that an aggregate makes of its argument, and another whose grant allows it too.
#[derive(Clone, Copy)]
struct AggregateUse {
    used: Use,
    instead: Use,
}

impl AggregateUse {
    const MEDIAN: AggregateUse = AggregateUse { used: Use::Median, instead: Use::Select };

    fn only(used: Use) -> AggregateUse {
        AggregateUse { used, instead: used }
    }

    /// Returns the use that a part of the SQL function `name` makes, where the part by itself would be a use of `own`.
    fn of(name: &str, own: Use) -> AggregateUse {
        match (name, own) {
            ("median" | "percentile_cont" | "percentile_disc" | "mode", _) => AggregateUse::MEDIAN,
            (_, Use::Min | Use::Max) | ("count" | "regr_count" | "sum" | NULL_CHECK, _) => AggregateUse::only(own),
            ("avg", _) => AggregateUse::only(Use::Avg),
            // A variance or a regression is made of sums up to the square.
            _ => AggregateUse { used: Use::Sum, instead: Use::Avg },
        }
    }

    fn step(self) -> Step {
        match self.used {
            Use::Count => Step::Count,
            Use::Sum => Step::Sum,
            Use::Avg => Step::Avg,
            Use::Min => Step::Min,
            Use::Max => Step::Max,
            Use::Median | Use::Select | Use::Filter | Use::Join | Use::Group | Use::Order => Step::Aggregate,
        }
    }
}

impl UseFinder<'_, '_> {
    pub(super) fn grouping(&mut self, plan: &mut Plan) -> RowFacts {
        let outer = if self.outer.is_empty() { ColumnSet::new() } else { plan.outer_columns() };
        let Plan::Aggregate { input, keys, aggregates } = plan else { unreachable!("the caller has matched it") };
        let rows = self.plan(input);
        let mut defined = Vec::new();
        for (id, key) in keys.iter() {
            defined.push((*id, self.group_by(key, aggregates.is_empty())));
        }
        let has_row_values = defined.iter().any(|(_, key)| key.flows.iter().any(|flow| flow.exposure == Exposure::Row));
        let per = self.ungranted_keys(&outer);
        for (id, call) in aggregates.iter() {
            defined.push((*id, self.aggregate(*id, call, &rows, &per)));
        }
        let are_stored = has_row_values || defined.iter().any(|(id, _)| self.personal.contains(id));
        self.lineages.extend(defined);
        RowFacts { are_stored, are_picked: are_stored && rows.are_picked, are_whole: false, ..rows }
    }

    pub(super) fn subquery(&mut self, plan: &mut Plan) -> RowFacts {
        let Plan::GroupJoin { left, right, on, aggregates } = plan else { unreachable!("the caller has matched it") };
        let mut rows = RowFacts { are_whole: false, ..self.plan(left) };
        let mut outer = right.outer_columns();
        let read = columns_of(on.iter().chain(aggregates.iter().flat_map(|(_, call)| call.exprs())));
        outer.extend(read.difference(&right.outputs()));

        let inner = self.with_outer_columns(left, |finder| {
            let mut inner = finder.plan(right);
            finder.restrict(&mut inner, on);
            inner
        });
        rows.are_picked |= inner.are_picked;
        if inner.are_stored {
            rows.tables.extend(&inner.tables);
        }
        let per = self.ungranted_keys(&outer);
        for (id, call) in aggregates.iter() {
            // These counts only say whether there is a match, as a join would.
            let per = if call.reducer == Reducer::Count { &[] } else { per.as_slice() };
            let value = self.aggregate(*id, call, &inner, per);
            self.lineages.insert(*id, value);
        }
        rows
    }

    /// Aggregating for each value of these columns is grouping by them. Gives the flows for which that is not granted.
    fn ungranted_keys(&mut self, columns: &ColumnSet) -> Vec<Flow> {
        let keys = Lineage::of(columns.iter().map(|&column| self.lineage(&column.into())));
        let hidden = keys.flows.into_iter().filter(|flow| !matches!(flow.exposure, Exposure::Key | Exposure::Total));
        let ungranted = hidden.filter(|flow| !self.checker.allows(flow.column, Use::Group));
        ungranted.map(|flow| Flow { exposure: Exposure::Per, pending: Vec::new(), ..flow }).collect()
    }

    /// Records an aggregate's uses, and returns its lineage. `per` has the columns of an enclosing query that choose
    /// the rows, where grouping by them is not granted.
    fn aggregate(&mut self, id: ColumnId, call: &Aggregate, rows: &RowFacts, per: &[Flow]) -> Lineage {
        let asked = self.names.calls(id);
        let is_implied = |term: &Expr| asked.iter().any(|call| call.present.terms(Func::And).contains(term));
        // The filter of an ordered set picks by number, and the analyst's own stands in its argument.
        let picks_by_number = self.names.is_ordered_set(id) && !matches!(call.reducer, Reducer::Noisy(_));
        let present = if picks_by_number { Vec::new() } else { self.tested(&call.filter, is_implied) };
        let argument = self.lineage(&call.argument);
        let fields = self.lineages_of(&call.distinct);
        let compared = Lineage::of(fields.clone());
        let required = Lineage::of(self.lineages_of(&present));
        let mut value = Lineage {
            monotonicity: argument.monotonicity,
            ..Lineage::of([argument.clone(), compared.clone(), required])
        };
        let own = match call.reducer {
            Reducer::Sum | Reducer::Noisy(Estimate::Sum | Estimate::Mean { .. } | Estimate::Variance { .. }) => {
                Use::Sum
            }
            Reducer::Count | Reducer::Noisy(Estimate::Count) => Use::Count,
            Reducer::Noisy(Estimate::Quantile { .. }) => Use::Median,
            Reducer::Min => Use::Min,
            Reducer::Max => Use::Max,
            Reducer::User(_) => {
                self.use_in_every_way(&value);
                value.flows.extend(per.iter().cloned());
                return Lineage { has_chosen: true, monotonicity: Monotonicity::Unknown, ..value.arbitrary() };
            }
            Reducer::Only | Reducer::First | Reducer::Last => return argument,
        };
        self.drop_repeats(&fields, &compared, own);
        let mut measures: Vec<AggregateUse> = asked.iter().map(|call| AggregateUse::of(&call.function, own)).collect();
        let counts = asked.iter().any(SqlCall::is_count);
        if (counts && value.values().next().is_none()) || (own == Use::Sum && argument.is_literal()) {
            self.checker.record_row_count(&rows.tables);
        }
        if asked.iter().any(|call| call.function == "mode") {
            // A mode is the key of the largest group, and the least or greatest value where none repeats.
            measures.push(AggregateUse { used: Use::Group, instead: Use::Select });
        }
        if measures.is_empty() {
            measures.push(if own == Use::Median { AggregateUse::MEDIAN } else { AggregateUse::only(own) });
        }
        for &measure in &measures {
            self.measure(&value, measure, rows.are_picked);
        }

        if self.personal.contains(&id) || !per.is_empty() {
            if own == Use::Count {
                value = value.map(|flow| flow.exposure = Exposure::Total);
            }
            value.flows.extend(per.iter().cloned());
            return Lineage { has_total: true, ..value };
        }
        let mut total = Lineage { has_total: true, ..Lineage::default() };
        for measure in measures {
            for flow in &value.flows {
                let mut flow = Flow { exposure: Exposure::Total, ..flow.clone() };
                self.checker.pass_step(&mut flow.pending, measure.step());
                if !flow.pending.is_empty() {
                    total.flows.insert(flow);
                }
            }
        }
        total
    }

    /// Records the uses of an aggregate's `DISTINCT`. Dropping repeats compares rows with each other, and a sum then
    /// tells which values were equal.
    fn drop_repeats(&mut self, fields: &[Lineage], compared: &Lineage, own: Use) {
        for field in fields {
            for flow in field.values() {
                let meets_others = own == Use::Sum && field.values().any(|other| other.column != flow.column);
                if field.is_mixed() || compared.can_probe(flow) || meets_others {
                    self.checker.record_use(flow.column, Use::Filter);
                }
            }
        }
    }

    /// Tests the terms of an aggregate's filter, except those that only need an argument to be present. Gives those
    /// arguments.
    pub(super) fn tested(&mut self, filter: &Expr, is_implied: impl Fn(&Expr) -> bool) -> Vec<Expr> {
        let mut present = Vec::new();
        for term in filter.terms(Func::And) {
            match term.negated().as_call() {
                Some((Func::IsNull, [argument])) if is_implied(&term) => present.push(argument.clone()),
                _ => self.test(&term),
            }
        }
        present
    }

    /// Records that an aggregate reads the value.
    fn measure(&mut self, value: &Lineage, measure: AggregateUse, are_picked: bool) {
        let picks_one = !matches!(measure.used, Use::Count | Use::Sum | Use::Avg);
        let free_degree = match value.monotonicity {
            _ if !picks_one => 2,
            // The same step could be taken on the aggregate of the column itself.
            Monotonicity::Increasing | Monotonicity::Decreasing => Flow::ARBITRARY,
            Monotonicity::Unknown => 1,
        };
        for flow in value.values() {
            self.checker.record_either_use(flow.column, measure.used, measure.instead);
            if matches!(measure.used, Use::Min | Use::Max) && value.monotonicity != Monotonicity::Increasing {
                self.checker.record_use(flow.column, Use::Min);
                self.checker.record_use(flow.column, Use::Max);
            }
            if flow.degree > free_degree {
                self.checker.record_use(flow.column, Use::Filter);
            }
            if are_picked && flow.exposure == Exposure::Row {
                self.checker.record_either_use(flow.column, Use::Order, Use::Select);
            }
        }
    }

    /// Records that a user-defined aggregate reads the value. It could be any aggregate, or pass one row's value on.
    pub(super) fn use_in_every_way(&mut self, value: &Lineage) {
        self.show(value);
        for flow in value.values() {
            for &used in Use::ALL {
                let instead = if used == Use::Median { Use::Select } else { used };
                self.checker.record_either_use(flow.column, used, instead);
            }
        }
    }
}
