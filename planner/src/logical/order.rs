//! Sort keys, offsets and limits.

use super::expr::Expr;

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
}
