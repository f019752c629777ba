//! Equalities beyond those that find one row are tested after the join, as a filter. That makes a shorter sort, and
//! one that other joins and queries need too.
//!
//! Sound because the keys that stay already leave at most one candidate, on which the others are then checked.

use super::Lowering;
use super::condition::Condition;
use super::relation::Relation;
use crate::rewrite::Rule;

impl Lowering<'_> {
    pub(super) fn with_fewest_keys(&self, condition: &Condition, right: &Relation) -> Condition {
        let mut condition = condition.clone();
        for index in (0..condition.keys.len()).rev() {
            let key = condition.keys.remove(index);
            if condition.most_matches(right, 1) <= 1 && self.rules.fire(Rule::PullUpPredicates) {
                condition.residual.push(key.as_expr());
            } else {
                condition.keys.insert(index, key);
            }
        }
        condition
    }
}
