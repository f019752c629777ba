//! Unions, which give the conditions and the units of each branch columns of their own.

use std::cell::RefCell;

use super::enforcer::{GuardedRelation, ThresholdEnforcer};
use crate::logical::{ColumnId, Expr, Names, Plan};

pub(super) struct Branch {
    relation: GuardedRelation,
    exprs: Vec<Expr>,
    /// Each expression is shown under its condition here.
    shown: Vec<Expr>,
    /// Each expression has only stored values if it has `true` here.
    stored: Vec<bool>,
}

/// The columns that a union gets for the conditions and the units of its branches.
struct AddedColumns<'a> {
    names: &'a RefCell<Names>,
    /// Each column has an expression in every branch.
    columns: Vec<(ColumnId, Vec<Expr>)>,
}

impl AddedColumns<'_> {
    /// Returns a value of the union that is `exprs[i]` on the rows of branch `i`.
    fn lift(&mut self, exprs: Vec<Expr>) -> Expr {
        if exprs.iter().all(|expr| *expr == Expr::TRUE) {
            return Expr::TRUE;
        }
        orq_meter::spend(self.columns.len() * exprs.len());
        if let Some((id, _)) = self.columns.iter().find(|(_, known)| *known == exprs) {
            return (*id).into();
        }
        let named = exprs.iter().find(|expr| !expr.is_constant()).unwrap_or(&Expr::TRUE);
        let id = self.names.borrow_mut().holding(named);
        self.columns.push((id, exprs));
        id.into()
    }
}

impl ThresholdEnforcer<'_, '_> {
    pub(super) fn union(&mut self, columns: Vec<ColumnId>, inputs: Vec<(Plan, Vec<Expr>)>) -> GuardedRelation {
        let mut branches = Vec::new();
        for (input, exprs) in inputs {
            let relation = self.relation(input);
            branches.push(self.branch(relation, exprs));
        }
        self.unite(columns, branches)
    }

    /// Branches may reuse ids, so this must be asked before the next one is walked.
    pub(super) fn branch(&self, relation: GuardedRelation, exprs: Vec<Expr>) -> Branch {
        let shown = exprs.iter().map(|expr| self.shown_of([expr])).collect();
        let stored = exprs.iter().map(|expr| *expr == Expr::NULL || self.is_stored(expr)).collect();
        Branch { relation, exprs, shown, stored }
    }

    pub(super) fn unite(&mut self, mut columns: Vec<ColumnId>, mut branches: Vec<Branch>) -> GuardedRelation {
        let mut added = AddedColumns { names: self.names, columns: Vec::new() };
        for (position, &id) in columns.iter().enumerate() {
            let shown = added.lift(branches.iter().map(|branch| branch.shown[position].clone()).collect());
            self.define(id, shown, branches.iter().all(|branch| branch.stored[position]));
        }
        let certain = added.lift(branches.iter().map(|branch| branch.relation.certain.clone()).collect());

        let count = branches.len();
        let mut units = Vec::new();
        for (position, branch) in branches.iter_mut().enumerate() {
            for mut unit in std::mem::take(&mut branch.relation.units) {
                for (&id, expr) in columns.iter().zip(&branch.exprs) {
                    unit.learn_alias(id, expr);
                }
                let is_there = unit.branch.get_or_insert(Expr::TRUE);
                for expr in unit.contributions.iter_mut().flat_map(|source| source.exprs_mut()).chain([is_there]) {
                    *expr = added
                        .lift((0..count).map(|at| if at == position { expr.clone() } else { Expr::NULL }).collect());
                }
                units.push(unit);
            }
        }

        columns.extend(added.columns.iter().map(|(id, _)| *id));
        let mut inputs = Vec::new();
        for (position, mut branch) in branches.into_iter().enumerate() {
            branch.exprs.extend(added.columns.iter().map(|(_, exprs)| exprs[position].clone()));
            inputs.push((branch.relation.plan, branch.exprs));
        }
        GuardedRelation { plan: Plan::Union { columns, inputs }, certain, units }
    }
}
