//! Whatever two parts of a query compute alike is computed once.
//!
//! The graph keeps one copy of each node, so a view or a subquery that is lowered twice costs nothing the second time,
//! and neither does the shared start of two different subplans. Sound because a node is a function of its arguments.

use super::Lowering;
use crate::rewrite::Rule;

impl Lowering<'_> {
    /// Called before each scan, which is where a repeated subplan starts.
    pub(super) fn share_with_earlier_scans(&mut self, table: usize) {
        if !self.scanned.insert(table) && !self.rules.fire(Rule::CommonSubplans) {
            self.graph.stop_sharing();
        }
    }
}
