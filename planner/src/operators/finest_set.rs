//! Computes a coarser grouping set from the groups of a finer one, in place of from all the rows again.
//!
//! The rule is sound because each coarse group is a union of fine ones, over which sums and counts add up and extremes combine.

use crate::logical::{Aggregate, Plan};
use crate::rewrite::{Rules, eager_projection};

/// The `coarse` grouping as one of the `fine` grouping's rows, if they group the same rows and that can be done.
pub fn regrouped(coarse: &Plan, fine: &Plan, rules: &Rules) -> Option<Plan> {
    let Plan::Aggregate { input, keys, aggregates } = coarse else { return None };
    let Plan::Aggregate { input: fine_input, keys: fine_keys, aggregates: partials } = fine else { return None };
    let mut on_groups = Vec::new();
    for (id, key) in keys {
        let (fine_id, _) = fine_keys.iter().find(|(_, fine_key)| fine_key == key)?;
        on_groups.push((*id, (*fine_id).into()));
    }
    let mut combined = Vec::new();
    for (id, aggregate) in aggregates {
        let (partial, _) = partials.iter().find(|(_, partial)| partial == aggregate)?;
        if !aggregate.is_decomposable() {
            return None;
        }
        combined.push((*id, Aggregate::of(aggregate.reducer, (*partial).into())));
    }
    // Each set has lost the columns that it does not read.
    let same_rows = eager_projection::apply((**fine_input).clone(), &coarse.clone().reads(), &rules.clone());
    (same_rows == **input).then(|| fine.clone().aggregate(on_groups, combined))
}
