//! A whole query: its plan, the columns of its result, and their order.

use std::collections::BTreeSet;

use orq_catalog::SqlType;

use super::expr::{ColumnSet, Expr, columns_of};
use super::names::Names;
use super::order::Selection;
use super::plan::Plan;

/// A query whose names are resolved and whose types are checked.
#[derive(Clone, Debug)]
pub struct Query {
    pub(crate) plan: Plan,
    pub(crate) outputs: Vec<Output>,
    pub(crate) selection: Selection,
    pub(crate) names: Names,
}

/// How a query is to be bound. The default is the query as it is written.
#[derive(Clone, Default)]
pub struct Variant {
    /// The calls of aggregate functions with these numbers are each one estimate, and not their exact formula.
    pub noisy_calls: BTreeSet<usize>,
    /// Each use of a view gets a mark, so that grants on views can be checked. Such a plan never runs.
    pub marks_views: bool,
    /// Only each outermost materialized view that can be kept gets one.
    pub marks_materialized: bool,
}

/// One column of a result.
#[derive(Clone, Debug, PartialEq)]
pub struct Output {
    pub name: String,
    pub ty: SqlType,
    pub expr: Expr,
}

impl Query {
    /// Changes each expression, wherever it stands.
    pub(crate) fn change_exprs(&mut self, change: &mut dyn FnMut(&Expr) -> Expr) {
        self.plan = std::mem::take(&mut self.plan).rewrite(&mut |plan| plan.map_exprs(change));
        let outputs = self.outputs.iter_mut().map(|output| &mut output.expr);
        let keys = self.selection.order.iter_mut().map(|key| &mut key.expr);
        for expr in outputs.chain(keys).chain(self.names.exprs_mut()) {
            *expr = change(expr);
        }
    }

    pub fn computes_same_as(&self, other: &Query) -> bool {
        self.plan == other.plan && self.outputs == other.outputs && self.selection == other.selection
    }

    /// Returns the columns that the result and its order read.
    pub(crate) fn wanted(&self) -> ColumnSet {
        let outputs = self.outputs.iter().map(|output| &output.expr);
        columns_of(outputs.chain(self.selection.order.iter().map(|key| &key.expr)))
    }
}
