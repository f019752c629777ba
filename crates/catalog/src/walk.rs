//! One walk over syntax trees for the whole crate: each distinct visitor type compiles a copy of all the traversal.

use std::ops::ControlFlow;

use sqlparser::ast::{Expr, Query, TableFactor, Visit, Visitor};

use crate::error::SqlError;

pub(crate) enum SyntaxNode<'a> {
    /// `depth` counts the expressions around this one.
    Expr {
        expr: &'a Expr,
        depth: usize,
    },
    Query(&'a Query),
    Table(&'a TableFactor),
}

struct Walker<'a> {
    depth: usize,
    on_node: &'a mut dyn FnMut(SyntaxNode<'_>) -> Result<(), SqlError>,
}

/// Visits parents before children, until the first error.
pub(crate) fn walk(
    root: &impl Visit,
    mut on_node: impl FnMut(SyntaxNode<'_>) -> Result<(), SqlError>,
) -> Result<(), SqlError> {
    match root.visit(&mut Walker { depth: 0, on_node: &mut on_node }) {
        ControlFlow::Continue(()) => Ok(()),
        ControlFlow::Break(error) => Err(*error),
    }
}

impl Walker<'_> {
    fn enter(&mut self, node: SyntaxNode<'_>) -> ControlFlow<Box<SqlError>> {
        orq_meter::spend(1);
        match (self.on_node)(node) {
            Ok(()) => ControlFlow::Continue(()),
            Err(error) => ControlFlow::Break(Box::new(error)),
        }
    }
}

impl Visitor for Walker<'_> {
    type Break = Box<SqlError>;

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Self::Break> {
        let depth = self.depth;
        self.depth += 1;
        self.enter(SyntaxNode::Expr { expr, depth })
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<Self::Break> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Self::Break> {
        self.enter(SyntaxNode::Query(query))
    }

    fn pre_visit_table_factor(&mut self, table: &TableFactor) -> ControlFlow<Self::Break> {
        self.enter(SyntaxNode::Table(table))
    }
}
