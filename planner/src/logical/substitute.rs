//! Substitution in expressions. Each call that changes is simplified again.

use orq_meter::spend;

use super::expr::{ColumnId, ColumnSet, Expr};

impl Expr {
    /// Replaces the largest parts for which `replacement` has something.
    pub fn replace(&self, replacement: &mut dyn FnMut(&Expr) -> Option<Expr>) -> Expr {
        spend(self.copying_steps());
        if let Some(replaced) = replacement(self) {
            return replaced;
        }
        self.map_args(&mut |arg| arg.replace(replacement))
    }

    /// Returns the same call on changed arguments.
    pub fn map_args(&self, change: &mut dyn FnMut(&Expr) -> Expr) -> Expr {
        let Some((func, args)) = self.as_call() else { return self.clone() };
        let changed: Vec<Expr> = args.iter().map(change).collect();
        if changed == args { self.clone() } else { Expr::call(func, changed) }
    }

    /// Replaces each column that has a definition by that definition.
    pub fn substitute(&self, definitions: &[(ColumnId, Expr)]) -> Expr {
        self.replace(&mut |part| {
            let column = part.as_column()?;
            spend(definitions.len() / 4);
            definitions.iter().find(|(id, _)| *id == column).map(|(_, definition)| definition.clone())
        })
    }

    /// Returns the expression on a row where all these columns are NULL.
    pub fn with_nulls(&self, columns: &ColumnSet) -> Expr {
        self.replace(&mut |part| part.as_column().filter(|column| columns.contains(column)).map(|_| Expr::NULL))
    }
}
