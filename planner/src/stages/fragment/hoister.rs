//! Names the largest parts of expressions that read one relation alone, for its owner to compute.

use crate::logical::{ColumnId, ColumnSet, Expr, Func, Names};

pub(super) struct Hoister<'a> {
    columns: &'a ColumnSet,
    names: &'a mut Names,
    /// The definitions of the new columns.
    pub defined: Vec<(ColumnId, Expr)>,
}

/// Whether the owner of a relation with these columns can compute the expression.
pub(super) fn is_computable(expr: &Expr, columns: &ColumnSet) -> bool {
    expr.within(columns) && !expr.is_constant() && !expr.may_fail()
}

impl<'a> Hoister<'a> {
    pub fn new(columns: &'a ColumnSet, names: &'a mut Names) -> Hoister<'a> {
        Hoister { columns, names, defined: Vec::new() }
    }

    /// The column that holds an expression on the relation.
    pub fn column(&mut self, expr: &Expr) -> ColumnId {
        if let Some(id) = expr.as_column() {
            return id;
        }
        if let Some((id, _)) = self.defined.iter().find(|(_, known)| known == expr) {
            return *id;
        }
        let id = self.names.holding(expr);
        self.defined.push((id, expr.clone()));
        id
    }

    pub fn hoist(&mut self, expr: &Expr) -> Expr {
        let Some((func, args)) = expr.as_call() else { return expr.clone() };
        if expr.avoids(self.columns) {
            return expr.clone();
        }
        if is_computable(expr, self.columns) {
            return self.column(expr).into();
        }
        let mut args = args.to_vec();
        if matches!(func, Func::And | Func::Or) && !expr.may_fail() {
            // The terms on the relation become one column.
            let own: Vec<Expr> = args.extract_if(.., |arg| is_computable(arg, self.columns)).collect();
            args.push(Expr::call(func, own));
        }
        Expr::call(func, Vec::from_iter(args.iter().map(|arg| self.hoist(arg))))
    }
}
