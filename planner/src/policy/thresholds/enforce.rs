//! Walks the plan from its scans up, and withholds rows and cells at its result.

use std::cell::RefCell;
use std::collections::BTreeMap;

use orq_catalog::{OWNER, Schema};
use orq_policy::Counted;

use super::enforcer::{GuardedRelation, ThresholdEnforcer};
use super::rollup;
use super::unit::PrivacyUnit;
use crate::logical::{ColumnId, ColumnSet, Expr, Func, PartFilter, Plan, Query, RangeAnalysis};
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
    let has_dominance_rule = thresholds.values().any(|strictness| strictness.max_share.is_some());
    let ranges = has_dominance_rule.then(|| RangeAnalysis::of_plan(&query.plan, schema));
    let names = RefCell::new(std::mem::take(&mut query.names));
    let mut enforcer = ThresholdEnforcer {
        schema,
        names: &names,
        checker,
        thresholds,
        ranges,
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
            if unit.is_of_individuals() {
                let why = format!(
                    "the result has rows about single {}; aggregate them, or use DISTINCT",
                    unit.counted.plural()
                );
                self.checker.forbid(&unit.counted, &why);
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

    /// Has the scan read the columns that name people and owners, whether or not the query does.
    fn scan(&mut self, table: usize, mut columns: Vec<(ColumnId, usize)>, parts: PartFilter) -> GuardedRelation {
        let definition = &self.schema.tables[table];
        let id_at = |columns: &[(ColumnId, usize)], position: usize| {
            columns.iter().find(|(_, at)| *at == position).map(|(id, _)| *id)
        };
        let declared_owner = definition.owner_column.and_then(|position| id_at(&columns, position));
        let mut read = |position: usize| {
            id_at(&columns, position).unwrap_or_else(|| {
                let mut names = self.names.borrow_mut();
                let id = match position {
                    OWNER => names.fresh("owner"),
                    _ => names.stored(&definition.columns[position].name, table, position),
                };
                columns.push((id, position));
                id
            })
        };
        let mut units = Vec::new();
        for (counted, &strictness) in self.thresholds.iter().filter(|(counted, _)| counted.table() == table) {
            let mut unit = match counted {
                Counted::People(person) => {
                    let identity = Vec::from_iter(person.columns.iter().map(|&position| read(position)));
                    PrivacyUnit::of_people(counted.clone(), strictness, &identity)
                }
                Counted::Owners { .. } => {
                    let mut others = Vec::from_iter(self.checker.owners(&[table].into()));
                    others.retain(|name| *name != self.checker.analyst() && parts.owners.contains(name));
                    let owner = read(OWNER);
                    let mut unit = PrivacyUnit::of_owners(counted.clone(), strictness, owner, &others);
                    if let Some(declared) = declared_owner {
                        unit.learn_alias(declared, &owner.into());
                    }
                    unit
                }
            };
            unit.owner_columns.extend(declared_owner);
            units.push(unit);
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
