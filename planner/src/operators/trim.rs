//! Drops dummy rows where keys and domains bound the real ones.
//!
//! Sound because the bound is public, and a sort by the valid bit puts every real row within it.

use orq_cost::Ties;

use super::relation::Relation;
use super::{Lowering, Result};
use crate::rewrite::Rule;

impl Lowering<'_> {
    /// Drops invalid rows down to the relation's bound, if that at least halves it.
    pub(super) fn trimmed(&mut self, relation: Relation) -> Result<Relation> {
        let worthwhile = relation.bound * 2 <= relation.rows && relation.rows > 0;
        if worthwhile && self.rules.fire(Rule::Trim) { self.cut_to_bound(relation) } else { Ok(relation) }
    }

    pub(super) fn cut_to_bound(&mut self, relation: Relation) -> Result<Relation> {
        let order = self.sort(&[self.graph.not(relation.valid)], relation.rows, relation.bound, Ties::Stable)?;
        self.note(format!("trim to {} rows", relation.bound));
        Ok(self.span_of(&relation, order, 0, relation.bound))
    }
}
