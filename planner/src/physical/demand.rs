//! What later operators read of a relation, which decides whether a join must form its rows.

use crate::logical::{Aggregate, Aggregates, ColumnId, ColumnSet, Expr, Selection, columns_of};
use crate::rewrite::pre_aggregate::Splitter;

/// What is read of a relation. Lowering may rewrite it to read columns that it has prepared.
#[derive(Clone, Debug)]
pub struct Demand {
    pub exprs: Vec<Expr>,
    /// With aggregates, the rows are only grouped by `exprs` and aggregated, so they need not all be formed.
    pub aggregates: Option<Aggregates>,
    /// With a selection, only its rows are read. Its keys are the first of the `exprs`.
    pub selection: Option<Selection>,
}

impl Demand {
    /// The demand for these expressions on every row.
    pub fn rows(exprs: Vec<Expr>) -> Demand {
        Demand { exprs, aggregates: None, selection: None }
    }

    /// The demand for these aggregates over the rows that agree in these expressions.
    pub fn groups(exprs: Vec<Expr>, aggregates: Aggregates) -> Demand {
        Demand { exprs, aggregates: Some(aggregates), selection: None }
    }

    /// The selection, with its keys as lowering has rewritten them.
    pub fn rewritten_selection(&self) -> Option<Selection> {
        let mut selection = self.selection.clone()?;
        for (key, rewritten) in selection.order.iter_mut().zip(&self.exprs) {
            key.expr = rewritten.clone();
        }
        Some(selection)
    }

    pub fn columns(&self) -> ColumnSet {
        columns_of(self.all_exprs())
    }

    pub fn may_fail(&self) -> bool {
        self.all_exprs().any(Expr::may_fail)
    }

    /// The same demand on what these definitions read.
    pub fn substitute(&self, definitions: &[(ColumnId, Expr)]) -> Demand {
        let mut demand = self.clone();
        for expr in &mut demand.exprs {
            *expr = expr.substitute(definitions);
        }
        for (_, aggregate) in demand.aggregates.iter_mut().flatten() {
            *aggregate = aggregate.map(&mut |expr| expr.substitute(definitions));
        }
        demand
    }

    fn all_exprs(&self) -> impl Iterator<Item = &Expr> {
        self.exprs.iter().chain(self.aggregates.iter().flatten().flat_map(|(_, aggregate)| aggregate.exprs()))
    }
}

/// Aggregates over a join, split so that one side is reduced first.
pub struct SplitAggregates {
    /// These aggregate the reduced side for each row of the other.
    pub partials: Aggregates,
    /// These combine the partial aggregates into those that were asked for.
    pub outer: Aggregates,
    /// This is true of a row that matches some row of the reduced side.
    pub has_match: Expr,
}

/// Splits the aggregates over the first of the `candidates` for the reduced side's columns that allows it. `fresh`
/// names each partial aggregate.
pub fn split_aggregates(
    candidates: &[&ColumnSet],
    aggregates: &[(ColumnId, Aggregate)],
    fresh: &mut dyn FnMut(&Aggregate) -> ColumnId,
) -> Option<SplitAggregates> {
    for reduced in candidates {
        let mut splitter = Splitter::new(reduced, fresh);
        if let Some(outer) = splitter.split_all(aggregates) {
            let has_match = splitter.has_match();
            return Some(SplitAggregates { partials: splitter.partials, outer, has_match });
        }
    }
    None
}
