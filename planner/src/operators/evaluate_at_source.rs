//! Computes each part of an expression that reads one table on that table, before a join spreads its columns to more
//! rows. A long text and a pattern then travel as one bit.
//!
//! Sound because an inner join only copies rows, and an expression that cannot fail gives the same value on each copy.

use orq_meter::spend;

use super::relation::Relation;
use super::{Demand, Lowering, Result};
use crate::logical::{ColumnId, ColumnSet, Expr, Func, Names};
use crate::rewrite::Rule;

struct Hoister<'a> {
    tables: Vec<ColumnSet>,
    computed: Vec<Vec<(ColumnId, Expr)>>,
    names: &'a mut Names,
}

impl Hoister<'_> {
    fn table_of(&self, expr: &Expr) -> Option<usize> {
        self.tables.iter().position(|columns| expr.within(columns)).filter(|_| !expr.is_constant() && !expr.may_fail())
    }

    fn hoist(&mut self, expr: &Expr) -> Expr {
        let Some((func, args)) = expr.as_call() else { return expr.clone() };
        if let Some(table) = self.table_of(expr) {
            spend(self.computed[table].len());
            let known = self.computed[table].iter().find(|(_, known)| known == expr).map(|(id, _)| *id);
            return Expr::from(known.unwrap_or_else(|| {
                let id = self.names.holding(expr);
                self.computed[table].push((id, expr.clone()));
                id
            }));
        }
        let mut args = args.to_vec();
        if matches!(func, Func::And | Func::Or) && !expr.may_fail() {
            // The terms on one table travel as one.
            for table in 0..self.tables.len() {
                let own: Vec<Expr> = args.extract_if(.., |arg| self.table_of(arg) == Some(table)).collect();
                args.push(Expr::call(func, own));
            }
        }
        Expr::call(func, args.iter().map(|arg| self.hoist(arg)).collect::<Vec<_>>())
    }
}

impl Lowering<'_> {
    /// Rewrites the conditions and the demand to read columns that are added to the `tables`.
    pub(super) fn evaluate_at_source(
        &mut self,
        tables: Vec<Relation>,
        conditions: &mut [Expr],
        demand: &mut Demand,
    ) -> Result<Vec<Relation>> {
        if !self.rules.allows(Rule::EvaluateAtSource) {
            return Ok(tables);
        }
        let computed = vec![Vec::new(); tables.len()];
        let mut hoister =
            Hoister { tables: tables.iter().map(Relation::ids).collect(), computed, names: &mut self.names };
        for expr in conditions.iter_mut().chain(&mut demand.exprs) {
            *expr = hoister.hoist(expr);
        }
        for (_, aggregate) in demand.aggregates.iter_mut().flatten() {
            *aggregate = aggregate.map(&mut |expr| hoister.hoist(expr));
        }
        let computed = hoister.computed;
        let mut wanted = demand.columns();
        for condition in conditions.iter() {
            condition.collect_columns(&mut wanted);
        }
        let mut extended = Vec::new();
        for (table, columns) in tables.into_iter().zip(computed) {
            // A table's own columns stay, since a class of equal columns may need them.
            let wanted = wanted.union(&table.ids()).copied().collect();
            let fires = !columns.is_empty() && self.rules.fire(Rule::EvaluateAtSource);
            extended.push(if fires { self.compute_operator(table, &columns, &wanted)? } else { table });
        }
        Ok(extended)
    }
}
