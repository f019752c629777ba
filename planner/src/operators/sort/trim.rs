//! Drops dummy rows where keys and domains bound the real ones.
//!
//! The rule is sound because the bound is public, and a sort by the valid bit puts every real row within it.

use orq_catalog::SqlError;
use orq_cost::Ties;

use super::late_fetch::span_of;
use super::sorter::Sorter;
use crate::operators::relation::Relation;
use crate::physical::Method;
use crate::rewrite::Rule;

/// Drops invalid rows down to the relation's bound, if that at least halves it.
pub fn trimmed(sorter: &mut Sorter<'_>, relation: Relation) -> Result<Relation, SqlError> {
    let halves = relation.bound * 2 <= relation.rows && relation.rows > 0;
    if halves && sorter.rules.fire(Rule::Trim) { cut_to_bound(sorter, &relation) } else { Ok(relation) }
}

pub fn cut_to_bound(sorter: &mut Sorter<'_>, relation: &Relation) -> Result<Relation, SqlError> {
    let is_dummy = sorter.graph.not(relation.valid);
    let order = sorter.sort(&[is_dummy], relation.rows, relation.bound, Ties::Stable)?;
    sorter.recorder.note(Method::Trim { rows: relation.bound });
    span_of(sorter, relation, order, 0, relation.bound)
}
