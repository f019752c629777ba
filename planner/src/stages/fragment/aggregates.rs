//! Groupings: owners aggregate first where that shrinks their rows, and the parties may open the groups' boundaries.

use orq_policy::Leak;

use super::decision::DecisionKind;
use super::fragmenter::{Fragmenter, own_exprs, set_own_exprs};
use super::fragments::{Action, Fragment};
use super::hoister::Hoister;
use super::inner_joins::InnerJoins;
use crate::context::Disclosure;
use crate::logical::{Aggregate, Aggregates, ColumnId, Expr, Plan, Reducer, columns_of};
use crate::rewrite::pre_aggregate::Splitter;
use crate::stages::site::may_fail;

type Keys = Vec<(ColumnId, Expr)>;

/// A grouping of one input of a join, after which a grouping of the whole join still gives the same result.
struct PartialGrouping {
    keys: Keys,
    aggregates: Aggregates,
    /// With no keys there is a row even over none, which this condition drops.
    has_rows: Option<Expr>,
}

impl PartialGrouping {
    fn columns(&self) -> Vec<ColumnId> {
        self.keys.iter().map(|(id, _)| *id).chain(self.aggregates.iter().map(|(id, _)| *id)).collect()
    }

    fn substitute(&self, definitions: &[(ColumnId, Expr)]) -> PartialGrouping {
        let mut substitute = |expr: &Expr| expr.substitute(definitions);
        PartialGrouping {
            keys: self.keys.iter().map(|(id, key)| (*id, substitute(key))).collect(),
            aggregates: self.aggregates.iter().map(|(id, aggregate)| (*id, aggregate.map(&mut substitute))).collect(),
            has_rows: self.has_rows.clone(),
        }
    }
}

impl Fragmenter<'_> {
    pub fn place_aggregate(&mut self, input: Plan, mut keys: Keys, aggregates: Aggregates) -> Plan {
        let whole = input.clone().aggregate(keys.clone(), aggregates.clone());
        let mut joins = self.inner_joins(input);
        let rankings = self.rank_keys(&mut joins, &mut keys);
        let mut groups = self.place_grouping(&whole, joins, keys, aggregates);
        for ranking in rankings {
            groups = self.fetch_keys(groups, ranking);
        }
        groups
    }

    /// `whole` is the grouping as the query has it.
    fn place_grouping(
        &mut self,
        whole: &Plan,
        mut joins: InnerJoins,
        mut keys: Keys,
        mut aggregates: Aggregates,
    ) -> Plan {
        let lineage = self.lineage(whole);
        for input in 0..joins.inputs.len() {
            self.aggregate_first(&mut joins, input, &mut keys, &mut aggregates);
        }
        let mut grouping = Plan::default().aggregate(keys, aggregates);
        let mut reads = own_exprs(&mut grouping);
        let input = self.place_joins(joins, &mut reads);
        set_own_exprs(&mut grouping, reads);
        let Plan::Aggregate { keys, aggregates, .. } = grouping else { return grouping };

        let about = "how many groups there are, and the rows of each in the order of their keys";
        if let Some(disclosure) = self.members.permit_to_all(Leak::GroupSizes, &lineage.rows, about)
            && !keys.is_empty()
            && aggregates.iter().all(|(_, aggregate)| suits_open_groups(aggregate))
            && self.decide(DecisionKind::GroupSizes, [whole], false)
        {
            return self.open_groups(input, keys, aggregates, disclosure);
        }
        input.aggregate(keys, aggregates)
    }

    fn open_groups(&mut self, input: Plan, keys: Keys, aggregates: Aggregates, disclosure: Disclosure) -> Plan {
        // A prefix sum does not know whether it had any term, so each sum is given a count.
        let mut totals = Vec::new();
        let mut sums = Vec::new();
        for (id, aggregate) in aggregates {
            if aggregate.reducer != Reducer::Sum {
                totals.push((id, aggregate));
                continue;
            }
            let terms = Aggregate::count().filtered(aggregate.filter.clone()).filtered(aggregate.argument.is_present());
            let total = self.names.aggregating(&aggregate);
            let count = self.names.aggregating(&terms);
            sums.push((id, Expr::when(Expr::from(count).is_positive(), total.into(), Expr::NULL)));
            totals.extend([(total, aggregate), (count, terms)]);
        }
        let columns = keys.iter().map(|(id, _)| *id).chain(totals.iter().map(|(id, _)| *id)).collect();
        let lineage = self.lineage(&input.clone().aggregate(keys.clone(), totals.clone()));
        let action = Action::OpenGroups { plan: input, keys, aggregates: totals };
        self.add(Fragment { action, columns, lineage, disclosure: Some(disclosure) }).extend(sums)
    }

    /// Whether owners can compute the plan, or a branch of it if it is a union.
    fn has_owners(&self, plan: &mut Plan) -> bool {
        if self.site(plan).is_local() {
            return true;
        }
        matches!(plan, Plan::Union { .. }) && plan.inputs_mut().into_iter().any(|branch| self.has_owners(branch))
    }

    /// Has the owners of one input group it by all that the rest of the join and the keys read of it.
    fn aggregate_first(&mut self, joins: &mut InnerJoins, input: usize, keys: &mut Keys, aggregates: &mut Aggregates) {
        let may_fail = joins.conditions.iter().chain(keys.iter().map(|(_, key)| key)).any(Expr::may_fail);
        if may_fail || !self.allows(DecisionKind::LocalWork) || !self.has_owners(&mut joins.inputs[input]) {
            return;
        }
        let own = joins.inputs[input].outputs();
        let mut hoister = Hoister::new(&own, &mut self.names);
        let conditions: Vec<Expr> = joins.conditions.iter().map(|condition| hoister.hoist(condition)).collect();
        let outer_keys: Keys = keys.iter().map(|(id, key)| (*id, hoister.hoist(key))).collect();
        let mut calls = aggregates.clone();
        let mut read_later = conditions.clone();
        for (_, call) in calls.iter_mut().filter(|(_, call)| !call.distinct.is_empty()) {
            *call = Aggregate { filter: call.filter.clone(), ..call.map(&mut |expr| hoister.hoist(expr)) };
            read_later.extend(call.distinct.iter().chain([&call.argument]).cloned());
        }
        let read = columns_of(read_later.iter().chain(outer_keys.iter().map(|(_, key)| key)));
        let mut partial_keys: Keys = read.intersection(&own).map(|&id| (id, Expr::from(id))).collect();
        partial_keys.extend(hoister.defined.into_iter().filter(|(id, _)| read.contains(id)));

        for reduced in [&(&own - &read), &own] {
            let mut fresh = |partial: &Aggregate| self.names.aggregating(partial);
            let mut splitter = Splitter::new(reduced, &mut fresh);
            let Some(outer_aggregates) = splitter.split_all(&calls) else { continue };
            let has_rows = if partial_keys.is_empty() { Some(splitter.has_match()) } else { None };
            let grouping = PartialGrouping { keys: partial_keys, aggregates: splitter.partials, has_rows };
            if self.decide(DecisionKind::PartialAggregate, [&joins.inputs[input]], joins.inputs.len() == 1) {
                joins.inputs[input] = self.group_at_owners(std::mem::take(&mut joins.inputs[input]), &grouping);
                joins.conditions = conditions;
                *keys = outer_keys;
                *aggregates = outer_aggregates;
            }
            return;
        }
    }

    /// The groups of each owner's rows, one owner after another.
    fn group_at_owners(&mut self, mut plan: Plan, grouping: &PartialGrouping) -> Plan {
        let site = self.site(&mut plan);
        let columns = grouping.columns();
        let mut exprs: Vec<Expr> = columns.iter().copied().map(Expr::from).collect();
        match plan {
            Plan::Union { columns: union_columns, inputs } if !site.is_local() => {
                let mut branches = Vec::new();
                for (branch, branch_exprs) in inputs {
                    let definitions: Keys = union_columns.iter().copied().zip(branch_exprs).collect();
                    branches.push((self.group_at_owners(branch, &grouping.substitute(&definitions)), exprs.clone()));
                }
                Plan::Union { columns, inputs: branches }
            }
            _ => {
                let mut grouped = plan.aggregate(grouping.keys.clone(), grouping.aggregates.clone());
                let is_for_owners = site.is_local() && !may_fail(&mut grouped);
                let grouped = grouped.filter(grouping.has_rows.clone());
                if is_for_owners { self.leave_to_owners(grouped, site, &mut exprs, true) } else { grouped }
            }
        }
    }
}

fn suits_open_groups(aggregate: &Aggregate) -> bool {
    aggregate.distinct.is_empty()
        && matches!(aggregate.reducer, Reducer::Sum | Reducer::Count | Reducer::Min | Reducer::Max)
}
