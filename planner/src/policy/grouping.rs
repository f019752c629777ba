//! Aggregates: where values stop being those of single rows, unless the query has arranged that they still are.

use orq_policy::{Step, Use};

use super::operators::split_presence;
use super::trace::{Flow, Form, Trace};
use super::{Rows, Walk};
use crate::logical::{Aggregate, ColumnId, ColumnSet, Expr, Func, Plan, Reducer, columns_of};

pub(super) const USER_AGGREGATE: &str = "a user-defined aggregate could single out one person";

/// The rows that some aggregates are taken over.
struct Groups<'a> {
    rows: &'a Rows,
    /// Each group is one protected person's, so the threshold waits for a later grouping.
    are_personal: bool,
    /// There is more than one.
    are_several: bool,
    /// The columns of an enclosing query that choose the rows, where their owners do not allow grouping by them.
    per: Vec<Flow>,
}

impl Walk<'_> {
    fn aggregated<T>(&mut self, walk: impl FnOnce(&mut Self) -> T) -> T {
        let before = std::mem::replace(&mut self.is_aggregated_later, true);
        let outcome = walk(self);
        self.is_aggregated_later = before;
        outcome
    }

    pub(super) fn grouping(&mut self, plan: &mut Plan) -> Rows {
        let outer = if self.outer.is_empty() { ColumnSet::new() } else { plan.outer_columns() };
        let Plan::Aggregate { input, keys, aggregates } = plan else { unreachable!("the caller has matched it") };
        let mut rows = self.aggregated(|walk| walk.plan(input));
        let key_traces: Vec<Trace> = keys.iter().map(|(_, key)| self.group_by(key, aggregates.is_empty())).collect();
        rows.are_repeated |= self.is_loosely_joined(&rows, &key_traces);

        let key_columns: ColumnSet = keys.iter().filter_map(|(_, key)| key.as_column()).collect();
        let fixed = if self.is_aggregated_later { &key_columns | &self.outer } else { self.outer.clone() };
        let are_personal = !rows.people.is_empty() && rows.people.iter().all(|witness| witness.is_fixed_by(&fixed));
        let are_several = !keys.is_empty() || !outer.is_empty();
        let groups = Groups { rows: &rows, are_personal, are_several, per: self.ungranted_keys(&outer) };
        let results: Vec<Trace> = aggregates.iter().map(|(id, call)| self.aggregate(*id, call, &groups)).collect();

        let part = (!keys.is_empty()).then(|| self.ties.fresh());
        let key_traces = key_traces.into_iter().map(|trace| Trace { part, is_unique: keys.len() == 1, ..trace });
        self.traces.extend(keys.iter().map(|(id, _)| *id).zip(key_traces));
        self.traces.extend(aggregates.iter().map(|(id, _)| *id).zip(results));
        let mut result = Rows { parts: Vec::from_iter(part), ..Rows::default() };
        if are_personal {
            result.people = self.carry(&rows.people, keys, aggregates);
            (result.are_stored, result.are_picked) = (true, rows.are_picked);
        } else if !rows.people.is_empty() {
            // The counts that tell the sides of an INTERSECT or EXCEPT apart are not the analyst's aggregates.
            let asked = aggregates.iter().filter(|(id, _)| !self.names.calls(*id).is_empty());
            let counted = asked.map(|(_, call)| counted_rows(call)).collect();
            let enough = self.enough(&rows.people, counted, aggregates);
            *plan = std::mem::take(plan).filter([enough]);
        }
        result
    }

    pub(super) fn subquery(&mut self, plan: &mut Plan) -> Rows {
        let Plan::GroupJoin { left, right, on, aggregates } = plan else { unreachable!("the caller has matched it") };
        let mut rows = Rows { are_whole: false, ..self.plan(left) };
        let mut outer = right.outer_columns();
        let own = columns_of(on.iter().chain(aggregates.iter().flat_map(|(_, call)| call.exprs())));
        outer.extend(own.difference(&right.outputs()));
        let only_counts = aggregates.iter().all(|(_, call)| call.reducer == Reducer::Count);
        let is_one_total = matches!(&**right, Plan::Aggregate { keys, .. } if keys.is_empty());

        // The subquery's equalities hold for its own rows alone.
        let ties = self.ties.clone();
        let inner = self.beside(left, |walk| {
            let mut inner = walk.aggregated(|walk| match &mut **right {
                // The `LIMIT 1` that people write in an `EXISTS` singles nothing out.
                Plan::Limit { input, selection }
                    if only_counts && selection.offset == 0 && selection.order.is_empty() =>
                {
                    walk.plan(input)
                }
                right => walk.plan(right),
            });
            walk.restrict(&mut inner, on);
            inner
        });
        self.ties.forget_since(ties);
        rows.are_picked |= inner.are_picked;

        let fixed = &left.outputs() | &self.outer;
        let are_personal = !inner.people.is_empty() && inner.people.iter().all(|witness| witness.is_fixed_by(&fixed));
        let per = self.ungranted_keys(&outer);
        let mut groups = Groups { rows: &inner, are_personal, are_several: !outer.is_empty(), per };
        for (id, call) in aggregates.iter() {
            // These counts only say whether there is a match, as a join would.
            let per = if call.reducer == Reducer::Count { std::mem::take(&mut groups.per) } else { Vec::new() };
            let trace = self.aggregate(*id, call, &groups);
            self.traces.insert(*id, trace);
            groups.per.extend(per);
        }

        if are_personal {
            let matches = aggregates.iter().find(|(_, call)| *call == Aggregate::count()).map(|(id, _)| *id);
            let carried = self.beside(left, |walk| walk.carry(&inner.people, &[], aggregates));
            rows.people.extend(carried.into_iter().map(|witness| witness.matched_by(matches)));
        } else if !inner.people.is_empty() {
            let masks = self.mask(&inner.people, aggregates);
            *plan = std::mem::take(plan).extend(masks);
        } else if is_one_total && matches!(**right, Plan::Filter { .. }) {
            // The subquery's one row may now be withheld, and the row that reads it goes with it.
            let count = self.hidden(Aggregate::count(), aggregates);
            *plan = std::mem::take(plan).filter([Expr::from(count).is_positive()]);
        }
        rows
    }

    /// Aggregating for each value of these columns is grouping by them. Gives the flows for which that is not granted.
    fn ungranted_keys(&mut self, columns: &ColumnSet) -> Vec<Flow> {
        let keys = Trace::of(columns.iter().map(|&column| self.trace(&column.into())));
        let hidden = keys.flows.into_iter().filter(|flow| !matches!(flow.form, Form::Key | Form::Total));
        let ungranted = hidden.filter(|flow| !self.judge.allows(flow.column, Use::Group));
        ungranted.map(|flow| Flow { form: Form::Per, owed: Vec::new(), ..flow }).collect()
    }

    fn aggregate(&mut self, id: ColumnId, call: &Aggregate, groups: &Groups<'_>) -> Trace {
        let asked = self.names.calls(id).to_vec();
        let implied = |term: &Expr| asked.iter().any(|(_, present)| present.terms(Func::And).contains(term));
        let (present, tests) = split_presence(&call.filter, implied);
        tests.iter().for_each(|test| self.test(test));
        let own = match call.reducer {
            Reducer::Sum => Use::Sum,
            Reducer::Count => Use::Count,
            Reducer::Min => Use::Min,
            Reducer::Max => Use::Max,
            Reducer::User(_) => {
                let read = [&call.argument].into_iter().chain(&call.distinct).chain(&present);
                let mut value = Trace::of(read.map(|expr| self.trace(expr))).bent();
                self.use_in_every_way(&value);
                self.forbid(&groups.rows.people, USER_AGGREGATE);
                value.flows.extend(groups.per.iter().cloned());
                return Trace { can_weigh: true, has_chosen: true, ..value };
            }
            Reducer::Only | Reducer::First | Reducer::Last => {
                let value = self.trace(&call.argument);
                return Trace { can_weigh: value.can_weigh && groups.are_several, part: None, ..value };
            }
        };
        let read = [&call.argument].into_iter().chain(&call.distinct).chain(&present);
        let mut value = Trace::of(read.map(|expr| self.trace(expr)));
        if !call.distinct.is_empty() {
            // Dropping repeats compares rows with each other.
            let compared = Trace::of(call.distinct.iter().map(|expr| self.trace(expr)));
            let probed = compared.flows.iter().filter(|flow| flow.is_value() && compared.can_probe(flow));
            probed.for_each(|flow| self.judge.demand(flow.column, Use::Filter));
        }
        let mut uses: Vec<(Use, Use)> = asked.iter().map(|(name, _)| uses_of(name, own)).collect();
        uses.extend(asked.is_empty().then_some((own, own)));
        uses.iter().for_each(|&uses| self.measure(&value, uses, groups.rows.are_picked));

        let is_repeated = groups.rows.are_repeated && !call.ignores_repeats() && !asked.is_empty();
        if !groups.are_personal && value.can_weigh {
            let why = "an aggregate has a condition or a weight in its argument, which could single out one person; \
                       write it as FILTER (WHERE ...)";
            self.forbid(&groups.rows.people, why);
        } else if !groups.are_personal && is_repeated {
            let why = "a join could repeat one person's rows at will; join on equal columns";
            self.forbid(&groups.rows.people, why);
        }

        let can_weigh = match groups.are_personal {
            true => value.can_weigh || is_repeated || !tests.is_empty(),
            false => groups.are_several,
        };
        if groups.are_personal || !groups.per.is_empty() {
            if own == Use::Count {
                value = value.map(|flow| Flow { form: Form::Total, ..flow });
            }
            value.flows.extend(groups.per.iter().cloned());
            return Trace { can_weigh, ..value };
        }
        let steps: Vec<Step> = uses.iter().map(|uses| step_of(uses.0)).collect();
        let totals = value.flows.iter().flat_map(|flow| steps.iter().map(move |&step| (flow, step)));
        let totals = totals.map(|(flow, step)| self.judge.after(Flow { form: Form::Total, ..flow.clone() }, step));
        Trace { flows: totals.filter(|flow| !flow.owed.is_empty()).collect(), can_weigh, ..Trace::default() }
    }
}

/// The rows that an aggregate stands on.
pub(super) fn counted_rows(call: &Aggregate) -> Expr {
    Expr::all([call.filter.clone(), call.argument.is_present()])
}

/// Either of two uses allows the SQL function `name` an aggregate whose own use is `own`.
fn uses_of(name: &str, own: Use) -> (Use, Use) {
    match (name, own) {
        (_, Use::Min | Use::Max) | ("count" | "regr_count" | "sum", _) => (own, own),
        ("avg", _) => (Use::Avg, Use::Avg),
        // A variance or a regression is made of sums up to the square.
        _ => (Use::Sum, Use::Avg),
    }
}

fn step_of(used: Use) -> Step {
    Step::ALL.iter().copied().find(|step| step.name() == used.name()).unwrap_or(Step::Aggregate)
}
