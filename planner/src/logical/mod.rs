//! What a query means, with no word of how it is computed.

mod bounds;
mod expr;
mod names;
mod plan;
mod range;
mod simplify;

pub use bounds::Bounds;
pub use expr::{
    ColumnId, ColumnSet, Constant, DOUBLE_DIGITS, Expr, Func, MONTHS_RADIX, Rounding, Statistic, Step, TextFunc,
    columns_of, power_of_ten,
};
pub use names::Names;
pub use plan::{Aggregate, Bound, Frame, JoinKind, Plan, Reducer, SortKey, WindowCall};
pub use range::Range;

use orq_catalog::SqlType;

/// One column of a result.
#[derive(Clone, Debug, PartialEq)]
pub struct Output {
    pub name: String,
    pub ty: SqlType,
    pub expr: Expr,
}

/// Which of a relation's rows are wanted, and in what order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection {
    pub order: Vec<SortKey>,
    pub offset: usize,
    pub count: Option<usize>,
}

impl Selection {
    pub fn drops_rows(&self) -> bool {
        self.offset > 0 || self.count.is_some()
    }
}

/// A bound query.
#[derive(Clone, Debug)]
pub struct Query {
    pub(crate) plan: Plan,
    pub(crate) outputs: Vec<Output>,
    pub(crate) selection: Selection,
    pub(crate) names: Names,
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

    /// The columns that the result and its order read.
    pub(crate) fn wanted(&self) -> ColumnSet {
        let outputs = self.outputs.iter().map(|output| &output.expr);
        columns_of(outputs.chain(self.selection.order.iter().map(|key| &key.expr)))
    }
}
