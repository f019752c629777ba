//! `GROUP BY`. `physical::choose_grouping` picks the algorithm, and `group_by` emits it.

mod by_domain;
mod by_sorting;
mod group_by;
mod groups;

pub use by_sorting::SortedGroups;
pub use group_by::aggregate_operator;
