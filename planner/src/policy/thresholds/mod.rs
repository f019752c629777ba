//! Thresholds: rewrites a plan so that it withholds what stands on too few people, and shows all else as it truly is.
//!
//! Nothing is withheld where it is computed, since that would change what a later operator makes of it. Instead, secret
//! conditions travel beside the data, and take effect at the result:
//!
//! - each relation has [`PrivacyUnit`]s, which count the people that its rows are about;
//! - a column that may be withheld has a condition under which it is *shown*. What is computed from it inherits that;
//! - a row is *certain* if the analyst may know that it is there. A small group is not, and neither is a row that was
//!   filtered by a withheld cell, which stays whatever the filter says. So the rows are always the true ones and perhaps
//!   more, and an aggregate or a window is true, and shown, where all its rows are certain.
//!
//! The conditions are ordinary expressions, so no party learns what they withheld.

mod grouping;
mod join;
mod many_to_many;
mod rollup;
mod subquery;
mod tally;
mod union;
mod unit;
mod window;

use std::cell::RefCell;
use std::collections::BTreeMap;

use orq_catalog::Schema;
use orq_policy::Person;

use super::checker::PolicyChecker;
use crate::logical::{ColumnId, ColumnSet, Expr, Func, Names, Plan, Query, columns_of};
use unit::PrivacyUnit;

pub(super) struct Enforced {
    pub query: Query,
    /// The keys and aggregates of groups that are each one person's, so that the threshold waits for a later grouping.
    pub personal: ColumnSet,
}

struct Enforcer<'a, 'b> {
    schema: &'a Schema,
    names: &'a RefCell<Names>,
    checker: &'a mut PolicyChecker<'b>,
    thresholds: BTreeMap<Person, u32>,
    /// For each column that may be withheld, the condition under which it is shown.
    shown: BTreeMap<ColumnId, Expr>,
    /// The columns whose values an owner stored. The query has neither written nor computed any.
    stored: ColumnSet,
    /// The analyst's own counts of a group's people, each with the threshold on those people.
    head_counts: BTreeMap<ColumnId, u32>,
    /// The columns of enclosing queries, which stand still while a subquery runs.
    outer: ColumnSet,
    /// Whether a grouping or a subquery's aggregate lies between here and the result.
    is_aggregated_later: bool,
    personal: ColumnSet,
}

struct Relation {
    plan: Plan,
    /// Where the analyst may know that the row is there.
    certain: Expr,
    units: Vec<PrivacyUnit>,
}

/// Gives the query its thresholds, and tells the checker of those that cannot hold.
pub(super) fn enforce(mut query: Query, schema: &Schema, checker: &mut PolicyChecker<'_>) -> Enforced {
    let thresholds = checker.thresholds();
    if thresholds.is_empty() {
        return Enforced { query, personal: ColumnSet::new() };
    }
    let names = RefCell::new(std::mem::take(&mut query.names));
    let mut enforcer = Enforcer {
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

impl Enforcer<'_, '_> {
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

    fn relation(&mut self, plan: Plan) -> Relation {
        match plan {
            Plan::Scan { table, columns } => self.scan(table, columns),
            Plan::Values { columns, rows } => {
                for &id in &columns {
                    self.define(id, Expr::TRUE, false);
                }
                Relation { plan: Plan::Values { columns, rows }, certain: Expr::TRUE, units: Vec::new() }
            }
            Plan::Filter { input, conditions } => {
                let mut relation = self.relation(*input);
                let conditions = self.restrict(&mut relation.certain, &mut relation.units, &conditions);
                Relation { plan: relation.plan.filter(conditions), ..relation }
            }
            Plan::Extend { input, columns } => {
                let mut relation = self.relation(*input);
                for (id, expr) in &columns {
                    self.define(*id, self.shown_of([expr]), self.is_stored(expr));
                    for unit in &mut relation.units {
                        unit.learn_alias(*id, expr);
                    }
                }
                Relation { plan: relation.plan.extend(columns), ..relation }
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
    fn scan(&mut self, table: usize, mut columns: Vec<(ColumnId, usize)>) -> Relation {
        let definition = &self.schema.tables[table];
        let mut named = Vec::new();
        for (person, &at_least) in self.thresholds.iter().filter(|(person, _)| person.table == table) {
            let mut identity = Vec::new();
            for &place in &person.columns {
                let read = columns.iter().find(|(_, at)| *at == place).map(|(id, _)| *id);
                let id = read.unwrap_or_else(|| {
                    let id = self.names.borrow_mut().stored(&definition.columns[place].name, table, place);
                    columns.push((id, place));
                    id
                });
                identity.push(id);
            }
            named.push(PrivacyUnit::new(person.clone(), at_least, &identity));
        }
        columns.sort_by_key(|(_, place)| *place);
        for &(id, _) in &columns {
            self.define(id, Expr::TRUE, true);
        }
        let plan = Plan::Scan { table, columns };
        for key in self.keys_of(&plan).into_iter().filter(|key| self.are_never_null(key)) {
            for unit in &mut named {
                unit.learn_key(&key);
            }
        }
        Relation { plan, certain: Expr::TRUE, units: named }
    }

    /// Records what is known of a column. The same plan may be walked twice, so this replaces what was known.
    fn define(&mut self, id: ColumnId, shown: Expr, is_stored: bool) {
        self.shown.insert(id, shown);
        if is_stored {
            self.stored.insert(id);
        } else {
            self.stored.remove(&id);
        }
    }

    fn is_stored(&self, expr: &Expr) -> bool {
        expr.as_column().is_some_and(|column| self.stored.contains(&column))
    }

    /// Whether these are tables' columns that are declared `NOT NULL`.
    fn are_never_null(&self, columns: &ColumnSet) -> bool {
        let is_required = |(table, place): (usize, usize)| !self.schema.tables[table].columns[place].nullable;
        columns.iter().all(|&column| self.names.borrow().source(column).is_some_and(is_required))
    }

    /// The condition under which all that these expressions read is shown.
    fn shown_of<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> Expr {
        Expr::all(columns_of(exprs).iter().filter_map(|column| self.shown.get(column)).cloned())
    }

    /// The condition, made true wherever a withheld cell would decide it.
    fn relaxed(&self, condition: &Expr) -> Expr {
        let relax = |term: &Expr| match self.drops_small_groups(term) {
            true => term.clone(),
            false => Expr::any([term.clone(), untrue(&self.shown_of([term]))]),
        };
        Expr::all(condition.terms(Func::And).iter().map(relax))
    }

    /// Whether the term asks for at least as many people as the threshold does. It is false of every small group, so
    /// dropping them by it tells nothing.
    fn drops_small_groups(&self, term: &Expr) -> bool {
        let negated = term.negated();
        let (count, least) = match (term.as_call(), negated.as_call()) {
            (Some((Func::Less, [bound, count])), _) => (count, bound.as_integer().map(|bound| bound + 1)),
            (_, Some((Func::Less, [count, bound]))) => (count, bound.as_integer().cloned()),
            _ => return false,
        };
        let at_least = count.as_column().and_then(|column| self.head_counts.get(&column));
        at_least.zip(least).is_some_and(|(&at_least, least)| least >= at_least.into())
    }

    /// Learns what holds of the rows that meet the conditions, and gives the conditions that take their place.
    fn restrict(&mut self, certain: &mut Expr, units: &mut [PrivacyUnit], conditions: &[Expr]) -> Vec<Expr> {
        *certain = Expr::all([certain.clone(), self.shown_of(conditions)]);
        let relaxed: Vec<Expr> = conditions.iter().map(|condition| self.relaxed(condition)).collect();
        for unit in units {
            unit.learn(&relaxed);
        }
        relaxed
    }

    /// Walks a plan that may read the columns of `left`.
    fn beside(&mut self, left: &Plan, right: Plan) -> Relation {
        let outer = self.outer.clone();
        self.outer.extend(left.outputs());
        let relation = self.relation(right);
        self.outer = outer;
        relation
    }

    /// Does a walk whose rows are then aggregated.
    fn aggregated(&mut self, walk: impl FnOnce(&mut Self) -> Relation) -> Relation {
        let before = std::mem::replace(&mut self.is_aggregated_later, true);
        let relation = walk(self);
        self.is_aggregated_later = before;
        relation
    }

    fn keys_of(&self, plan: &Plan) -> Vec<ColumnSet> {
        many_to_many::keys_of(plan, self.schema)
    }
}

/// True where the condition is false or NULL.
fn untrue(condition: &Expr) -> Expr {
    condition.apply(Func::IsTrue).negated()
}

fn exprs_of<'a>(columns: impl IntoIterator<Item = &'a ColumnId>) -> Vec<Expr> {
    columns.into_iter().map(|&column| column.into()).collect()
}

/// Whether the expressions include all the columns of one of the keys.
fn covers_a_key(exprs: &[Expr], keys: &[ColumnSet]) -> bool {
    let columns: ColumnSet = exprs.iter().filter_map(Expr::as_column).collect();
    keys.iter().any(|key| key.is_subset(&columns))
}
