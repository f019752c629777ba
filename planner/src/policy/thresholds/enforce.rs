//! Walks the plan from its scans up, and withholds rows and cells at its result.

use std::cell::RefCell;
use std::collections::BTreeMap;

use orq_catalog::Schema;

use super::enforcer::{GuardedRelation, ThresholdEnforcer};
use super::rollup;
use super::unit::PrivacyUnit;
use crate::logical::{ColumnId, ColumnSet, Expr, Func, PartFilter, Plan, Query};
use crate::policy::checker::PolicyChecker;

pub struct Enforced {
    pub query: Query,
    /// The keys and aggregates of groups that are each one person's, so that the threshold waits for a later grouping.
    pub personal: ColumnSet,
}

/// Gives the query its thresholds, and tells the checker of those that cannot hold.
pub fn enforce(mut query: Query, schema: &Schema, checker: &mut PolicyChecker<'_>) -> Enforced {
    let thresholds = checker.thresholds();
    if thresholds.is_empty() {
        return Enforced { query, personal: ColumnSet::new() };
    }
    let names = RefCell::new(std::mem::take(&mut query.names));
    let mut enforcer = ThresholdEnforcer {
        schema,
        names: &names,
        checker,
        thresholds,
        shown: BTreeMap::new(),
        stored: ColumnSet::new(),
        head_counts: BTreeMap::new(),
        outer: ColumnSet::new(),
        is_aggregated_later: false,
        personal: ColumnSet::new(),
    };
    enforcer.withhold(&mut query);
    let personal = enforcer.personal;
    query.names = names.into_inner();
    Enforced { query, personal }
}

impl ThresholdEnforcer<'_, '_> {
    /// Drops the result's rows that are not certain, and makes its withheld cells NULL.
    fn withhold(&mut self, query: &mut Query) {
        let relation = self.relation(std::mem::take(&mut query.plan));
        let ranked = self.shown_of(query.selection.order.iter().map(|key| &key.expr));
        let mut conditions = vec![relation.certain, ranked];
        for unit in &relation.units {
            if unit.is_of_single_people() {
                let why = "the result has rows about single people; aggregate them, or use DISTINCT";
                self.checker.forbid(&unit.person, why);
            }
            conditions.push(unit.has_enough_in_row());
        }
        let kept = Expr::all(conditions).terms(Func::And);
        for output in &mut query.outputs {
            let mut shown = self.shown_of([&output.expr]).terms(Func::And);
            shown.retain(|term| !kept.contains(term));
            output.expr = Expr::when(Expr::all(shown), output.expr.clone(), Expr::NULL);
        }
        query.plan = relation.plan.filter(kept);
    }

    /// Rewrites one operator with all that is below it.
    pub(super) fn relation(&mut self, plan: Plan) -> GuardedRelation {
        match plan {
            Plan::Privacy { .. } => unreachable!("a noisy answer has no thresholds"),
            Plan::Scan { table, columns, parts } => self.scan(table, columns, parts),
            Plan::Values { columns, rows } => {
                for &id in &columns {
                    self.define(id, Expr::TRUE, false);
                }
                GuardedRelation { plan: Plan::Values { columns, rows }, certain: Expr::TRUE, units: Vec::new() }
            }
            Plan::Filter { input, conditions } => {
                let mut relation = self.relation(*input);
                let conditions = self.restrict(&mut relation.certain, &mut relation.units, &conditions);
                GuardedRelation { plan: relation.plan.filter(conditions), ..relation }
            }
            Plan::Extend { input, columns } => {
                let mut relation = self.relation(*input);
                for (id, expr) in &columns {
                    self.define(*id, self.shown_of([expr]), self.is_stored(expr));
                    for unit in &mut relation.units {
                        unit.learn_alias(*id, expr);
                    }
                }
                GuardedRelation { plan: relation.plan.extend(columns), ..relation }
            }
            Plan::Join { kind, left, right, on } => self.join(kind, *left, *right, &on),
            Plan::GroupJoin { left, right, on, aggregates } => self.subquery(*left, right.filter(on), aggregates),
            Plan::Aggregate { input, keys, aggregates } => self.grouping(*input, keys, aggregates),
            Plan::Window { input, partition, order, calls } => self.window(*input, partition, order, calls),
            Plan::Limit { input, selection } => self.limit(*input, selection),
            Plan::Union { columns, inputs } if rollup::are_grouping_sets(&columns, &inputs) => {
                self.grouping_sets(columns, inputs)
            }
            Plan::Union { columns, inputs } => self.union(columns, inputs),
        }
    }

    /// Has the scan read the columns that name people, whether or not the query does.
    fn scan(&mut self, table: usize, mut columns: Vec<(ColumnId, usize)>, parts: PartFilter) -> GuardedRelation {
        let definition = &self.schema.tables[table];
        let mut units = Vec::new();
        for (person, &at_least) in self.thresholds.iter().filter(|(person, _)| person.table == table) {
            let mut identity = Vec::new();
            for &position in &person.columns {
                let id = match columns.iter().find(|(_, at)| *at == position) {
                    Some((id, _)) => *id,
                    None => {
                        let id = self.names.borrow_mut().stored(&definition.columns[position].name, table, position);
                        columns.push((id, position));
                        id
                    }
                };
                identity.push(id);
            }
            units.push(PrivacyUnit::new(person.clone(), at_least, &identity));
        }
        columns.sort_by_key(|(_, position)| *position);
        for &(id, _) in &columns {
            self.define(id, Expr::TRUE, true);
        }
        let plan = Plan::Scan { table, columns, parts };
        for key in self.unique_keys(&plan).into_iter().filter(|key| self.are_never_null(key)) {
            for unit in &mut units {
                unit.learn_key(&key);
            }
        }
        GuardedRelation { plan, certain: Expr::TRUE, units }
    }
}
