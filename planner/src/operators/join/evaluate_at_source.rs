//! Computes each part of an expression that reads one table on that table, before a join spreads its columns to more
//! rows. A long text and a pattern then travel as one bit.
//!
//! The rule is sound because an inner join only copies rows, and an expression that cannot fail gives the same value on
//! each copy.

use orq_catalog::SqlError;
use orq_meter::spend;

use crate::logical::{ColumnId, ColumnSet, Expr, Func, Names};
use crate::operators::recorder::Recorder;
use crate::operators::relation::Relation;
use crate::operators::scalar::{Evaluator, compute_operator};
use crate::physical::Demand;
use crate::rewrite::Rule;

/// Rewrites the conditions and the demand to read columns that are added to the `tables`.
pub fn evaluate_at_source(
    recorder: &Recorder<'_>,
    evaluator: &mut Evaluator<'_>,
    tables: Vec<Relation>,
    conditions: &mut [Expr],
    demand: &mut Demand,
) -> Result<Vec<Relation>, SqlError> {
    if !evaluator.rules.allows(Rule::EvaluateAtSource) {
        return Ok(tables);
    }
    let mut hoister = TableHoister {
        tables: tables.iter().map(Relation::ids).collect(),
        computed: vec![Vec::new(); tables.len()],
        names: &mut evaluator.names,
    };
    for expr in conditions.iter_mut().chain(&mut demand.exprs) {
        *expr = hoister.hoist(expr);
    }
    for (_, aggregate) in demand.aggregates.iter_mut().flatten() {
        *aggregate = aggregate.map(&mut |expr| hoister.hoist(expr));
    }
    let computed = hoister.computed;
    let mut wanted = demand.columns();
    for condition in conditions {
        condition.collect_columns(&mut wanted);
    }
    let mut extended = Vec::new();
    for (mut table, columns) in tables.into_iter().zip(computed) {
        if !columns.is_empty() {
            evaluator.rules.fire(Rule::EvaluateAtSource);
            // A table's own columns stay, since a class of equal columns may need them.
            let wanted = &wanted | &table.ids();
            table = compute_operator(recorder, evaluator, table, &columns, &wanted)?;
        }
        extended.push(table);
    }
    Ok(extended)
}

/// Replaces the largest parts of expressions that read one table by new columns of that table.
struct TableHoister<'a> {
    tables: Vec<ColumnSet>,
    /// For each table, the definitions of its new columns.
    computed: Vec<Vec<(ColumnId, Expr)>>,
    names: &'a mut Names,
}

impl TableHoister<'_> {
    fn table_of(&self, expr: &Expr) -> Option<usize> {
        let table = self.tables.iter().position(|columns| expr.within(columns))?;
        (!expr.is_constant() && !expr.may_fail()).then_some(table)
    }

    fn column_for(&mut self, table: usize, expr: &Expr) -> ColumnId {
        let computed = &mut self.computed[table];
        spend(computed.len());
        if let Some((id, _)) = computed.iter().find(|(_, known)| known == expr) {
            return *id;
        }
        let id = self.names.holding(expr);
        computed.push((id, expr.clone()));
        id
    }

    fn hoist(&mut self, expr: &Expr) -> Expr {
        let Some((func, args)) = expr.as_call() else { return expr.clone() };
        if let Some(table) = self.table_of(expr) {
            return self.column_for(table, expr).into();
        }
        let mut args = args.to_vec();
        if matches!(func, Func::And | Func::Or) && !expr.may_fail() {
            // The terms on one table travel as one.
            for table in 0..self.tables.len() {
                let own: Vec<Expr> = args.extract_if(.., |arg| self.table_of(arg) == Some(table)).collect();
                args.push(Expr::call(func, own));
            }
        }
        Expr::call(func, Vec::from_iter(args.iter().map(|arg| self.hoist(arg))))
    }
}
