//! One use of a materialized view, cut out of its query so that no rewrite moves anything into it.

use super::expr::Expr;
use super::plan::Plan;

/// The query scans it as a table whose number follows those of the schema. That table's first column is no column of
/// the view, as in any derived table.
#[derive(Debug)]
pub struct MaterializedView {
    pub name: String,
    pub plan: Plan,
    pub outputs: Vec<Expr>,
    /// Uses with the same meaning give the same rows of the same tables, in whichever query they stand.
    pub meaning: [u8; 32],
}
