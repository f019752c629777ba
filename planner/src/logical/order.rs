//! Sort keys, offsets and limits.

use super::expr::{ColumnId, Expr};
use super::func::Func;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SortKey {
    pub expr: Expr,
    pub descending: bool,
    pub nulls_first: bool,
}

impl SortKey {
    pub fn ascending(expr: Expr) -> SortKey {
        SortKey { expr, descending: false, nulls_first: false }
    }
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

    /// Returns the conditions that select the same rows, given a column that numbers them in order from one.
    pub fn as_conditions_on(&self, row_number: ColumnId) -> Vec<Expr> {
        let is_after = |rows: usize| Expr::integer(rows).with(Func::Less, &row_number.into());
        let mut conditions = vec![is_after(self.offset)];
        if let Some(count) = self.count {
            conditions.push(is_after(self.offset.saturating_add(count)).negated());
        }
        conditions
    }
}
