//! One walk over syntax trees for the whole crate: each distinct visitor type compiles a copy of all the traversal.

use std::ops::ControlFlow;

use sqlparser::ast::{Expr, Query, TableFactor, Visit, Visitor};

use crate::error::SqlError;

pub(crate) enum Node<'a> {
    /// With the number of expressions around it.
    Expr(&'a Expr, usize),
    Query(&'a Query),
    Table(&'a TableFactor),
}

struct Walker<'a> {
    depth: usize,
    on_node: &'a mut dyn FnMut(Node<'_>) -> Result<(), SqlError>,
}

/// Visits parents before children, until the first error.
pub(crate) fn walk(
    root: &impl Visit,
    mut on_node: impl FnMut(Node<'_>) -> Result<(), SqlError>,
) -> Result<(), SqlError> {
    root.visit(&mut Walker { depth: 0, on_node: &mut on_node }).break_value().map_or(Ok(()), |error| Err(*error))
}

impl Walker<'_> {
    fn meet(&mut self, node: Node<'_>) -> ControlFlow<Box<SqlError>> {
        orq_meter::spend(1);
        (self.on_node)(node).map_or_else(|error| ControlFlow::Break(Box::new(error)), ControlFlow::Continue)
    }
}

impl Visitor for Walker<'_> {
    type Break = Box<SqlError>;

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Self::Break> {
        self.depth += 1;
        self.meet(Node::Expr(expr, self.depth - 1))
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<Self::Break> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Self::Break> {
        self.meet(Node::Query(query))
    }

    fn pre_visit_table_factor(&mut self, table: &TableFactor) -> ControlFlow<Self::Break> {
        self.meet(Node::Table(table))
    }
}
