//! What the walk knows of the columns so far, and the conditions that all operators make of that.

use std::cell::RefCell;
use std::collections::BTreeMap;

use orq_catalog::Schema;
use orq_policy::{Counted, Strictness};

use super::unit::PrivacyUnit;
use crate::logical::{ColumnId, ColumnSet, Expr, Func, Names, Plan, RangeAnalysis, columns_of};
use crate::policy::checker::PolicyChecker;
use crate::policy::unique_keys::unique_keys;

/// Rewrites a plan's operators one by one, so that each carries the conditions of the thresholds.
pub(super) struct ThresholdEnforcer<'a, 'b> {
    pub schema: &'a Schema,
    pub names: &'a RefCell<Names>,
    pub checker: &'a mut PolicyChecker<'b>,
    pub thresholds: BTreeMap<Counted, Strictness>,
    /// Only the dominance rule needs the ranges of the query's columns.
    pub ranges: Option<RangeAnalysis>,
    /// Each column that may be withheld has here the condition under which it is shown.
    pub shown: BTreeMap<ColumnId, Expr>,
    /// The columns whose values an owner stored. The query has neither written nor computed any.
    pub stored: ColumnSet,
    /// The analyst's own counts of a group's people, each with the threshold on those people.
    pub head_counts: BTreeMap<ColumnId, u32>,
    /// The columns of enclosing queries, which stand still while a subquery runs.
    pub outer: ColumnSet,
    /// Whether a grouping or a subquery's aggregate lies between here and the result.
    pub is_aggregated_later: bool,
    /// The keys and aggregates of groups that are each one person's.
    pub personal: ColumnSet,
}

/// A rewritten plan, with the conditions and the people of its rows.
pub(super) struct GuardedRelation {
    pub plan: Plan,
    /// This is true where the analyst may know that the row is there.
    pub certain: Expr,
    pub units: Vec<PrivacyUnit>,
}

impl ThresholdEnforcer<'_, '_> {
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
        columns.iter().all(|&column| match self.names.borrow().source(column) {
            Some((table, position)) => !self.schema.tables[table].columns[position].nullable,
            None => false,
        })
    }

    /// Returns the condition under which all that these expressions read is shown.
    pub fn shown_of<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> Expr {
        Expr::all(columns_of(exprs).iter().filter_map(|column| self.shown.get(column)).cloned())
    }

    /// Returns the condition, made true wherever a withheld cell would decide it.
    pub fn relaxed(&self, condition: &Expr) -> Expr {
        let relax = |term: &Expr| {
            if self.drops_small_groups(term) {
                return term.clone();
            }
            Expr::any([term.clone(), self.shown_of([term]).is_not_true()])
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
        let Some(&at_least) = count.as_column().and_then(|column| self.head_counts.get(&column)) else { return false };
        least.is_some_and(|least| least >= at_least.into())
    }

    /// Learns what holds of the rows that meet the conditions, and gives the conditions that take their place.
    pub fn restrict(&mut self, certain: &mut Expr, units: &mut [PrivacyUnit], conditions: &[Expr]) -> Vec<Expr> {
        *certain = Expr::all([certain.clone(), self.shown_of(conditions)]);
        let relaxed: Vec<Expr> = conditions.iter().map(|condition| self.relaxed(condition)).collect();
        for unit in units {
            let had_owners = unit.has_owners();
            unit.learn(&relaxed);
            if had_owners && !unit.has_owners() {
                let why = "rows that are kept for having no match stand on no owner; count those that have one";
                self.checker.forbid(&unit.counted, why);
            }
        }
        relaxed
    }

    /// Walks a plan that may read the columns of `left`.
    pub fn with_outer_columns(&mut self, left: &Plan, right: Plan) -> GuardedRelation {
        let outer = self.outer.clone();
        self.outer.extend(left.outputs());
        let relation = self.relation(right);
        self.outer = outer;
        relation
    }

    /// Does a walk whose rows are then aggregated.
    pub fn aggregated(&mut self, walk: impl FnOnce(&mut Self) -> GuardedRelation) -> GuardedRelation {
        let before = std::mem::replace(&mut self.is_aggregated_later, true);
        let relation = walk(self);
        self.is_aggregated_later = before;
        relation
    }

    pub fn unique_keys(&self, plan: &Plan) -> Vec<ColumnSet> {
        unique_keys(plan, self.schema)
    }
}
