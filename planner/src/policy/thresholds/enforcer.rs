//! What the walk knows of the columns so far, and the conditions that all operators make of that.

use std::cell::RefCell;
use std::collections::BTreeMap;

use orq_catalog::Schema;
use orq_policy::Person;

use super::unique_keys::keys_of;
use super::unit::PrivacyUnit;
use crate::logical::{ColumnId, ColumnSet, Expr, Func, Names, Plan, columns_of};
use crate::policy::checker::PolicyChecker;

pub(super) struct Enforcer<'a, 'b> {
    pub schema: &'a Schema,
    pub names: &'a RefCell<Names>,
    pub checker: &'a mut PolicyChecker<'b>,
    pub thresholds: BTreeMap<Person, u32>,
    /// For each column that may be withheld, the condition under which it is shown.
    pub shown: BTreeMap<ColumnId, Expr>,
    /// The columns whose values an owner stored. The query has neither written nor computed any.
    pub stored: ColumnSet,
    /// The analyst's own counts of a group's people, each with the threshold on those people.
    pub head_counts: BTreeMap<ColumnId, u32>,
    /// The columns of enclosing queries, which stand still while a subquery runs.
    pub outer: ColumnSet,
    /// Whether a grouping or a subquery's aggregate lies between here and the result.
    pub is_aggregated_later: bool,
    pub personal: ColumnSet,
}

pub(super) struct Relation {
    pub plan: Plan,
    /// Where the analyst may know that the row is there.
    pub certain: Expr,
    pub units: Vec<PrivacyUnit>,
}

impl Enforcer<'_, '_> {
    /// Records what is known of a column. The same plan may be walked twice, so this replaces what was known.
    pub fn define(&mut self, id: ColumnId, shown: Expr, is_stored: bool) {
        self.shown.insert(id, shown);
        if is_stored {
            self.stored.insert(id);
        } else {
            self.stored.remove(&id);
        }
    }

    pub fn is_stored(&self, expr: &Expr) -> bool {
        expr.as_column().is_some_and(|column| self.stored.contains(&column))
    }

    /// Whether these are tables' columns that are declared `NOT NULL`.
    pub fn are_never_null(&self, columns: &ColumnSet) -> bool {
        let is_required = |(table, place): (usize, usize)| !self.schema.tables[table].columns[place].nullable;
        columns.iter().all(|&column| self.names.borrow().source(column).is_some_and(is_required))
    }

    /// The condition under which all that these expressions read is shown.
    pub fn shown_of<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> Expr {
        Expr::all(columns_of(exprs).iter().filter_map(|column| self.shown.get(column)).cloned())
    }

    /// The condition, made true wherever a withheld cell would decide it.
    pub fn relaxed(&self, condition: &Expr) -> Expr {
        let relax = |term: &Expr| match self.drops_small_groups(term) {
            true => term.clone(),
            false => Expr::any([term.clone(), self.shown_of([term]).is_not_true()]),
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
    pub fn restrict(&mut self, certain: &mut Expr, units: &mut [PrivacyUnit], conditions: &[Expr]) -> Vec<Expr> {
        *certain = Expr::all([certain.clone(), self.shown_of(conditions)]);
        let relaxed: Vec<Expr> = conditions.iter().map(|condition| self.relaxed(condition)).collect();
        for unit in units {
            unit.learn(&relaxed);
        }
        relaxed
    }

    /// Walks a plan that may read the columns of `left`.
    pub fn beside(&mut self, left: &Plan, right: Plan) -> Relation {
        let outer = self.outer.clone();
        self.outer.extend(left.outputs());
        let relation = self.relation(right);
        self.outer = outer;
        relation
    }

    /// Does a walk whose rows are then aggregated.
    pub fn aggregated(&mut self, walk: impl FnOnce(&mut Self) -> Relation) -> Relation {
        let before = std::mem::replace(&mut self.is_aggregated_later, true);
        let relation = walk(self);
        self.is_aggregated_later = before;
        relation
    }

    pub fn keys_of(&self, plan: &Plan) -> Vec<ColumnSet> {
        keys_of(plan, self.schema)
    }
}
