//! Groupings: owners aggregate first where that shrinks their rows, and the parties may open the groups' boundaries.

use orq_policy::Leak;

use super::cut::{Action, Cutter, Kind, Step};
use super::joins::Block;
use super::site::Hoister;
use crate::logical::{Aggregate, ColumnId, ColumnSet, Expr, Plan, Reducer, columns_of};
use crate::rewrite::pre_aggregate::{Aggregates, Splitter};

type Keys = Vec<(ColumnId, Expr)>;

/// A grouping of one item that leaves a grouping of the whole block its result.
struct Partial {
    keys: Keys,
    aggregates: Aggregates,
    /// With no keys there is a row even over none, which must not count.
    conditions: Vec<Expr>,
}

impl Cutter<'_> {
    pub fn aggregate(&mut self, input: Plan, mut keys: Keys, aggregates: Aggregates) -> Plan {
        let whole = input.clone().aggregate(keys.clone(), aggregates.clone());
        let mut block = self.block(input);
        let rankings = self.rank_keys(&mut block, &mut keys);
        let groups = self.grouped(&whole, block, keys, aggregates);
        rankings.into_iter().fold(groups, |groups, ranking| self.fetch_keys(groups, ranking))
    }

    /// `whole` is the grouping as the query has it.
    fn grouped(&mut self, whole: &Plan, mut block: Block, mut keys: Keys, mut aggregates: Aggregates) -> Plan {
        let lineage = self.lineage(whole);
        for item in 0..block.items.len() {
            self.aggregate_first(&mut block, item, &mut keys, &mut aggregates);
        }
        let mut plan = Plan::default().aggregate(keys, aggregates);
        let mut reads: Vec<Expr> = plan.exprs_mut().into_iter().map(|expr| expr.clone()).collect();
        let input = self.place_block(block, &mut reads);
        for (expr, placed) in plan.exprs_mut().into_iter().zip(reads) {
            *expr = placed;
        }
        let Plan::Aggregate { keys, aggregates, .. } = plan else { return plan };

        let is_plain = |(_, it): &(ColumnId, Aggregate)| {
            it.distinct.is_empty() && matches!(it.reducer, Reducer::Sum | Reducer::Count | Reducer::Min | Reducer::Max)
        };
        let about = "how many groups there are, and the rows of each in the order of their keys";
        let disclosure = self.size_permit(Leak::GroupSizes, &lineage, about).filter(|_| {
            !keys.is_empty() && aggregates.iter().all(is_plain) && self.choose(Kind::GroupSizes, [whole], false)
        });
        if disclosure.is_none() {
            return input.aggregate(keys, aggregates);
        }
        // A running total does not know whether it had any term, so each sum is given a count.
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
        let action = Action::Groups { plan: input, keys, aggregates: totals };
        self.step(Step { action, columns, lineage, disclosure }).extend(sums)
    }

    fn has_owners(&self, plan: &mut Plan) -> bool {
        self.site(plan).is_local()
            || (matches!(plan, Plan::Union { .. }) && plan.inputs_mut().into_iter().any(|it| self.has_owners(it)))
    }

    /// Has the owners of one item group it by all that the rest of the block and the keys read of it.
    fn aggregate_first(&mut self, block: &mut Block, item: usize, keys: &mut Keys, aggregates: &mut Aggregates) {
        let may_fail = block.conditions.iter().chain(keys.iter().map(|(_, key)| key)).any(Expr::may_fail);
        if may_fail || !self.allows(Kind::LocalWork) || !self.has_owners(&mut block.items[item]) {
            return;
        }
        let own = block.items[item].outputs();
        let mut hoister = Hoister { columns: &own, names: &mut self.names, defined: Vec::new() };
        let conditions: Vec<Expr> = block.conditions.iter().map(|condition| hoister.hoist(condition)).collect();
        let outer_keys: Keys = keys.iter().map(|(id, key)| (*id, hoister.hoist(key))).collect();
        let mut calls = aggregates.clone();
        let mut kept = conditions.clone();
        for (_, call) in calls.iter_mut().filter(|(_, call)| !call.distinct.is_empty()) {
            *call = Aggregate { filter: call.filter.clone(), ..call.map(&mut |expr| hoister.hoist(expr)) };
            kept.extend(call.distinct.iter().chain([&call.argument]).cloned());
        }
        let read = columns_of(kept.iter().chain(outer_keys.iter().map(|(_, key)| key)));
        let plain = read.intersection(&own).map(|&id| (id, Expr::from(id)));
        let by: Keys = plain.chain(hoister.defined.into_iter().filter(|(id, _)| read.contains(id))).collect();

        let others: ColumnSet = &own - &read;
        let names = &mut self.names;
        let split = [&others, &own].into_iter().find_map(|inner| {
            let mut fresh = |partial: &Aggregate| names.aggregating(partial);
            let mut splitter = Splitter::new(inner, &mut fresh);
            let outer = splitter.split_all(&calls)?;
            let conditions = Vec::from_iter(by.is_empty().then(|| splitter.has_match()));
            Some((outer, Partial { keys: by.clone(), aggregates: splitter.partials, conditions }))
        });
        let Some((outer, partial)) = split else { return };
        if self.choose(Kind::PartialAggregate, [&block.items[item]], block.items.len() == 1) {
            block.items[item] = self.partial(std::mem::take(&mut block.items[item]), &partial);
            block.conditions = conditions;
            *keys = outer_keys;
            *aggregates = outer;
        }
    }

    /// The groups of each owner's rows, one owner after another.
    fn partial(&mut self, mut plan: Plan, partial: &Partial) -> Plan {
        let ids = partial.keys.iter().map(|(id, _)| *id).chain(partial.aggregates.iter().map(|(id, _)| *id));
        let ids: Vec<ColumnId> = ids.collect();
        let site = self.site(&mut plan);
        let mut columns: Vec<Expr> = ids.iter().map(|&id| id.into()).collect();
        match plan {
            Plan::Union { columns: unioned, inputs } if !site.is_local() => {
                let branch = |(input, exprs): (Plan, Vec<Expr>)| {
                    let definitions: Keys = unioned.iter().copied().zip(exprs).collect();
                    let mut own = |expr: &Expr| expr.substitute(&definitions);
                    let keys = partial.keys.iter().map(|(id, key)| (*id, own(key))).collect();
                    let aggregates = partial.aggregates.iter().map(|(id, it)| (*id, it.map(&mut own))).collect();
                    let conditions = partial.conditions.clone();
                    (self.partial(input, &Partial { keys, aggregates, conditions }), columns.clone())
                };
                Plan::Union { columns: ids, inputs: inputs.into_iter().map(branch).collect() }
            }
            _ => {
                let mut grouped = plan.aggregate(partial.keys.clone(), partial.aggregates.clone());
                let may_fail = grouped.exprs_mut().iter().any(|expr| expr.may_fail());
                let grouped = grouped.filter(partial.conditions.clone());
                if site.is_local() && !may_fail { self.local(grouped, site, &mut columns, true) } else { grouped }
            }
        }
    }
}
