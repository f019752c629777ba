//! Unions, which give the conditions and the units of each branch columns of their own.

use super::enforcer::{Enforcer, Relation};
use crate::logical::{ColumnId, Expr, Plan};

pub(super) struct Branch {
    relation: Relation,
    exprs: Vec<Expr>,
    /// For each of the expressions, the condition under which it is shown.
    shown: Vec<Expr>,
    /// For each of the expressions, whether it has only stored values.
    stored: Vec<bool>,
}

impl Enforcer<'_, '_> {
    pub(super) fn union(&mut self, columns: Vec<ColumnId>, inputs: Vec<(Plan, Vec<Expr>)>) -> Relation {
        let mut branches = Vec::new();
        for (input, exprs) in inputs {
            let relation = self.relation(input);
            branches.push(self.branch(relation, exprs));
        }
        self.unite(columns, branches)
    }

    /// Branches may reuse ids, so this must be asked before the next one is walked.
    pub(super) fn branch(&self, relation: Relation, exprs: Vec<Expr>) -> Branch {
        let shown = exprs.iter().map(|expr| self.shown_of([expr])).collect();
        let stored = exprs.iter().map(|expr| *expr == Expr::NULL || self.is_stored(expr)).collect();
        Branch { relation, exprs, shown, stored }
    }

    pub(super) fn unite(&mut self, mut columns: Vec<ColumnId>, mut branches: Vec<Branch>) -> Relation {
        // Each added column, with its expression in every branch.
        let mut added: Vec<(ColumnId, Vec<Expr>)> = Vec::new();
        let names = self.names;
        let mut lift = |exprs: Vec<Expr>| {
            if exprs.iter().all(|expr| *expr == Expr::TRUE) {
                return Expr::TRUE;
            }
            orq_meter::spend(added.len() * exprs.len());
            let known = added.iter().find(|(_, known)| *known == exprs).map(|(id, _)| *id);
            Expr::from(known.unwrap_or_else(|| {
                let named = exprs.iter().find(|expr| !expr.is_constant()).unwrap_or(&Expr::TRUE);
                let id = names.borrow_mut().holding(named);
                added.push((id, exprs));
                id
            }))
        };
        for (place, &id) in columns.iter().enumerate() {
            let shown = lift(branches.iter().map(|branch| branch.shown[place].clone()).collect());
            self.define(id, shown, branches.iter().all(|branch| branch.stored[place]));
        }
        let certain = lift(branches.iter().map(|branch| branch.relation.certain.clone()).collect());

        let count = branches.len();
        let mut units = Vec::new();
        for (place, branch) in branches.iter_mut().enumerate() {
            for mut unit in std::mem::take(&mut branch.relation.units) {
                for (&id, expr) in columns.iter().zip(&branch.exprs) {
                    unit.learn_alias(id, expr);
                }
                let is_there = unit.branch.get_or_insert(Expr::TRUE);
                for expr in unit.sources.iter_mut().flat_map(|source| source.exprs_mut()).chain([is_there]) {
                    *expr = lift((0..count).map(|at| if at == place { expr.clone() } else { Expr::NULL }).collect());
                }
                units.push(unit);
            }
        }

        columns.extend(added.iter().map(|(id, _)| *id));
        let mut inputs = Vec::new();
        for (place, mut branch) in branches.into_iter().enumerate() {
            branch.exprs.extend(added.iter().map(|(_, exprs)| exprs[place].clone()));
            inputs.push((branch.relation.plan, branch.exprs));
        }
        Relation { plan: Plan::Union { columns, inputs }, certain, units }
    }
}
