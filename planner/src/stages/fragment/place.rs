//! Walks a logical plan from the top, and decides where each operator runs.

use std::collections::BTreeSet;
use std::mem::take;

use orq_policy::Leak;

use super::decision::{Decision, DecisionKind};
use super::fragmenter::{Fragmenter, columns_read, own_exprs, set_own_exprs};
use super::fragments::{Action, Fragment, Fragments};
use crate::logical::{ColumnId, Expr, JoinKind, Plan, Query, Selection, columns_of};
use crate::rewrite::Rules;
use crate::stages::members::Members;
use crate::stages::site::{Site, may_fail};

/// Cuts a query with these decisions reversed. All the decisions that come up are added to `offered`.
pub fn fragment_query(
    members: Members<'_>,
    rules: Rules,
    query: Query,
    reversed: &BTreeSet<Decision>,
    offered: &mut BTreeSet<Decision>,
) -> Fragments {
    let Query { mut plan, mut outputs, mut selection, names } = query;
    let mut fragmenter =
        Fragmenter { members, names, rules, reversed, offered: BTreeSet::new(), fragments: Vec::new() };
    if fragmenter.allows(DecisionKind::LocalWork) {
        plan = plan.rewrite(&mut push_into_union);
    }
    // An owner who has all the rows need share only the first of them.
    if let Site::Agent(_) = fragmenter.site(&mut plan)
        && let Some(count) = selection.count
    {
        let count = Some(count.saturating_add(selection.offset));
        plan = Plan::Limit { input: Box::new(plan), selection: Selection { count, offset: 0, ..selection.clone() } };
    }
    let keys = selection.order.iter_mut().map(|key| &mut key.expr);
    let exprs: Vec<&mut Expr> = outputs.iter_mut().map(|output| &mut output.expr).chain(keys).collect();
    let mut reads: Vec<Expr> = exprs.iter().map(|expr| (*expr).clone()).collect();
    let plan = fragmenter.place(plan, &mut reads);
    for (expr, rewritten) in exprs.into_iter().zip(reads) {
        *expr = rewritten;
    }
    offered.extend(fragmenter.offered);
    let rest = Query { plan, outputs, selection, names: fragmenter.names };
    Fragments { steps: fragmenter.fragments, rules: fragmenter.rules.fired(), rest }
}

impl Fragmenter<'_> {
    /// The plan that the parties run in place of this one.
    pub fn place(&mut self, mut plan: Plan, reads: &mut [Expr]) -> Plan {
        let site = self.site(&mut plan);
        if site.is_local() {
            return self.leave_to_owners(plan, site, reads, false);
        }
        match plan {
            Plan::Aggregate { input, keys, aggregates } => self.place_aggregate(*input, keys, aggregates),
            Plan::Join { kind: JoinKind::Inner, .. } => {
                let joins = self.inner_joins(plan);
                self.place_joins(joins, reads)
            }
            Plan::Union { columns, mut inputs } => {
                for (input, exprs) in &mut inputs {
                    *input = self.place(take(input), exprs);
                }
                Plan::Union { columns, inputs }
            }
            _ => self.place_inputs(plan, reads),
        }
    }

    /// Leaves the top operator to the parties.
    fn place_inputs(&mut self, mut plan: Plan, reads: &mut [Expr]) -> Plan {
        let mut exprs = own_exprs(&mut plan);
        let own_count = exprs.len();
        let is_full_join = matches!(plan, Plan::Join { kind: JoinKind::Full, .. });
        let mut transfer = self.transfer_to_the_right(&mut plan);
        for (side, input) in plan.inputs_mut().into_iter().enumerate() {
            // An expression on a side that may be all NULLs must wait for those NULLs.
            let keeps_rows = side == 0 && !is_full_join;
            if keeps_rows {
                exprs.extend_from_slice(reads);
            } else {
                exprs.extend(columns_of(&*reads).into_iter().map(Expr::from));
            }
            match &mut transfer {
                Some(publication) => self.add_next_task(publication, &mut exprs),
                None => *input = self.place(take(input), &mut exprs),
            }
            let rewritten_reads = exprs.split_off(own_count);
            if keeps_rows {
                reads.clone_from_slice(&rewritten_reads);
            }
        }
        if let Some(publication) = transfer {
            for (input, published) in plan.inputs_mut().into_iter().zip(self.publish(publication, false)) {
                *input = published;
            }
        }
        set_own_exprs(&mut plan, exprs);
        plan
    }

    /// Makes the plan a fragment that its owners compute. `is_partial` says that each owner's rows are its own groups.
    pub fn leave_to_owners(&mut self, mut plan: Plan, site: Site, reads: &mut [Expr], is_partial: bool) -> Plan {
        if !self.allows(DecisionKind::LocalWork) {
            return plan;
        }
        let about = "how many rows an owner's step leaves";
        let mut disclosure = self.members.permit_to_all(Leak::RowCounts, &self.lineage(&plan).rows, about);
        let mut secret_filters = Vec::new();
        if disclosure.is_none() || !self.decide(DecisionKind::RowCounts, [&plan], false) {
            disclosure = self.keep_public_filters(&mut plan, &mut secret_filters, about);
        }
        let mut exprs = [&*reads, &[Expr::all(secret_filters)]].concat();
        let plan = self.extended(plan, &mut exprs);
        if matches!(plan, Plan::Scan { .. }) {
            return plan;
        }
        self.offer_to_turn_off(DecisionKind::LocalWork);
        reads.clone_from_slice(&exprs[..reads.len()]);
        let columns = columns_read(&exprs, &plan);
        let lineage = self.lineage(&plan);
        let mut task = self.task(plan, site, columns.clone());
        task.is_partial = is_partial;
        let secret_filter = exprs.pop();
        self.add(Fragment { action: Action::Local(task), columns, lineage, disclosure }).filter(secret_filter)
    }
}

/// Moves a filter or computed columns into the inputs of a union, each of which may have an owner. That is sound because
/// both treat each row on its own.
fn push_into_union(mut plan: Plan) -> Plan {
    if may_fail(&mut plan) {
        return plan;
    }
    let (Plan::Filter { input, .. } | Plan::Extend { input, .. }) = &mut plan else { return plan };
    let Plan::Union { columns, inputs } = &mut **input else { return plan };
    let mut columns: Vec<ColumnId> = take(columns);
    let mut inputs = take(inputs);
    let defined = if let Plan::Extend { columns, .. } = &plan { &columns[..] } else { &[] };
    columns.extend(defined.iter().map(|(id, _)| *id));
    let definitions = |exprs: &[Expr]| Vec::from_iter(columns.iter().copied().zip(exprs.iter().cloned()));
    for (branch, exprs) in &mut inputs {
        for (_, expr) in defined {
            exprs.push(expr.substitute(&definitions(exprs)));
        }
        if let Plan::Filter { conditions, .. } = &plan {
            let conditions = conditions.iter().map(|condition| condition.substitute(&definitions(exprs)));
            *branch = push_into_union(take(branch).filter(conditions));
        }
    }
    Plan::Union { columns, inputs }
}
