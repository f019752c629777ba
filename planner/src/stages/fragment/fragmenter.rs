//! The state of cutting one query, and the steps that all kinds of fragments share.
//!
//! Many methods take `reads`. Those are all the expressions that later operators evaluate on a plan's rows, and they are
//! rewritten to use what owners compute.

use std::collections::BTreeSet;

use orq_policy::ColumnRef;

use super::decision::{Decision, DecisionKind};
use super::fragments::{Fragment, OwnerTask};
use super::hoister::Hoister;
use crate::logical::{ColumnId, Expr, Names, Plan, columns_of};
use crate::rewrite::{Rule, Rules};
use crate::stages::lineage::{Lineage, PADDING, Sources};
use crate::stages::members::Members;
use crate::stages::site::Site;

pub(super) struct Fragmenter<'a> {
    pub members: Members<'a>,
    pub names: Names,
    pub rules: Rules,
    pub reversed: &'a BTreeSet<Decision>,
    /// The decisions that have come up so far.
    pub offered: BTreeSet<Decision>,
    pub fragments: Vec<Fragment>,
}

impl Fragmenter<'_> {
    /// Whether to do what is offered for these relations. `usual` holds unless the search has reversed it.
    pub fn decide<'p>(&mut self, kind: DecisionKind, plans: impl IntoIterator<Item = &'p Plan>, usual: bool) -> bool {
        let decision = Decision::next_on(kind, plans, |decision| self.offered.contains(decision));
        let is_reversed = self.reversed.contains(&decision);
        self.offered.insert(decision);
        usual != is_reversed
    }

    /// Whether to use a rule for these relations, which the search does where that pays.
    pub fn uses_rule<'p>(&mut self, rule: Rule, kind: DecisionKind, plans: impl IntoIterator<Item = &'p Plan>) -> bool {
        self.rules.allows(rule) && self.decide(kind, plans, false) && self.rules.fire(rule)
    }

    /// Whether the search has left this on for the whole query.
    pub fn allows(&self, kind: DecisionKind) -> bool {
        !self.reversed.contains(&Decision::everywhere(kind))
    }

    /// Lets the search try the whole query without this.
    pub fn offer_to_turn_off(&mut self, kind: DecisionKind) {
        self.offered.insert(Decision::everywhere(kind));
    }

    pub fn site(&self, plan: &mut Plan) -> Site {
        Site::of(plan, &self.members, self.allows(DecisionKind::LocalJoins))
    }

    pub fn lineage(&self, plan: &Plan) -> Lineage {
        Lineage::of(plan, &|table, columns| self.scan_lineage(table, columns))
    }

    fn scan_lineage(&self, table: usize, columns: &[(ColumnId, usize)]) -> Lineage {
        if let Some(index) = table.checked_sub(self.members.schema.tables.len()) {
            return self.fragments[index].lineage.clone();
        }
        let mut lineage = Lineage::default();
        if self.members.sizes[table].padded {
            lineage.rows.insert(ColumnRef { table, column: PADDING });
        }
        for &(id, column) in columns {
            lineage.columns.insert(id, Sources::from([ColumnRef { table, column }]));
        }
        lineage
    }

    /// Adds a fragment, and returns the scan of its table.
    pub fn add(&mut self, fragment: Fragment) -> Plan {
        let table = self.members.schema.tables.len() + self.fragments.len();
        let columns = fragment.columns.iter().copied().zip(1..).collect();
        self.fragments.push(fragment);
        Plan::scan(table, columns)
    }

    /// The plan with those parts of `reads` as columns that its owners can compute.
    pub fn extended(&mut self, plan: Plan, reads: &mut [Expr]) -> Plan {
        if !self.allows(DecisionKind::LocalExpressions) {
            return plan;
        }
        let columns = plan.outputs();
        let mut hoister = Hoister::new(&columns, &mut self.names);
        for expr in reads {
            *expr = hoister.hoist(expr);
        }
        let defined = hoister.defined;
        if !defined.is_empty() {
            self.offer_to_turn_off(DecisionKind::LocalExpressions);
        }
        plan.extend(defined)
    }

    /// The plan with a column for each of these keys, and those columns.
    pub fn with_key_columns(&mut self, plan: Plan, keys: &[Expr]) -> (Plan, Vec<ColumnId>) {
        let columns = plan.outputs();
        let mut hoister = Hoister::new(&columns, &mut self.names);
        let ids = keys.iter().map(|key| hoister.column(key)).collect();
        (plan.extend(hoister.defined), ids)
    }

    pub fn task(&mut self, plan: Plan, site: Site, columns: Vec<ColumnId>) -> OwnerTask {
        if has_join(&plan) {
            self.offer_to_turn_off(DecisionKind::LocalJoins);
        }
        OwnerTask { plan, columns, site, is_partial: false }
    }

    /// A task whose first columns are its keys, and whose others are those that `reads` need.
    pub fn keyed_task(&mut self, plan: Plan, site: Site, keys: &[ColumnId], reads: &[Expr]) -> OwnerTask {
        let mut columns = keys.to_vec();
        columns.extend(columns_read(reads, &plan).into_iter().filter(|id| !keys.contains(id)));
        self.task(plan, site, columns)
    }
}

/// The columns of the plan that these expressions read.
pub(super) fn columns_read(exprs: &[Expr], plan: &Plan) -> Vec<ColumnId> {
    columns_of(exprs).intersection(&plan.outputs()).copied().collect()
}

/// Copies of the top operator's own expressions.
pub(super) fn own_exprs(plan: &mut Plan) -> Vec<Expr> {
    plan.exprs_mut().into_iter().map(|expr| expr.clone()).collect()
}

pub(super) fn set_own_exprs(plan: &mut Plan, exprs: Vec<Expr>) {
    for (expr, rewritten) in plan.exprs_mut().into_iter().zip(exprs) {
        *expr = rewritten;
    }
}

fn has_join(plan: &Plan) -> bool {
    matches!(plan, Plan::Join { .. } | Plan::GroupJoin { .. }) || plan.inputs().into_iter().any(has_join)
}
