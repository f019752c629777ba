//! The physical plan, and every choice that goes into it.
//!
//! A chooser is a pure function of public facts: rows, widths, keys, stored sorts and options. Nothing here makes a
//! gate. Lowering, in `operators`, asks a chooser, emits the gates of its answer and records it in a [`PhysicalPlan`].
//! The search for a join order asks the same choosers about joins that may never be emitted.
//!
//! | choice | function |
//! | --- | --- |
//! | how rows find their matches | [`choose_join`] |
//! | how a many-to-many join forms its rows | [`choose_pairing`] |
//! | how a sort matches an inequality | [`choose_residual`] |
//! | how an `OR`, or an inequality beyond a band, is taken apart | [`Disjunction`], [`ExtremeTest`] |
//! | the order of inner joins | [`choose_join_order`] |
//! | how rows are grouped | [`choose_grouping`], [`choose_domain_grouping`] |
//! | how rows are sorted | [`choose_sort`], [`choose_merge`] |
//! | how owners' sorted runs are merged | [`choose_run`], [`choose_block_merge`] |

mod condition;
mod demand;
mod disjunction;
mod existence;
mod grouping;
mod join;
mod join_graph;
mod join_order;
mod merge;
mod optimizer;
mod orders;
mod plan;
mod prices;
mod sort;
#[cfg(test)]
pub mod test_model;
#[cfg(test)]
mod tests;

pub use condition::{Band, JoinKey, LEFT, RIGHT, by_side};
pub use demand::{Demand, SplitAggregates, split_aggregates};
pub use disjunction::{Disjunction, Intersection, is_sortable, residual_of};
pub use existence::ExtremeTest;
pub use grouping::{
    DomainFacts, DomainGrouping, GroupingAlgorithm, GroupingFacts, choose_domain_grouping, choose_grouping,
    prefers_inner_products,
};
pub use join::{
    JoinAlgorithm, JoinFacts, KeyTraits, Pairing, PairingAlgorithm, PairingFacts, Payload, ResidualMatch, Sweep,
    choose_join, choose_pairing, choose_residual, prefers_merge, prefers_several_sorts, repeating_price,
};
pub use join_graph::{ClassMember, JoinGraph, JoinInput};
pub use join_order::{JoinOrder, JoinTree, OrderLookup, choose_join_order};
pub use merge::{PartFacts, RunPlan, RunTree, choose_block_merge, choose_run};
pub use optimizer::Optimizer;
pub use orders::{MapFacts, SideOrder, SortedSide, marking};
pub use plan::{JoinPredicate, Method, Operator, OperatorKind, OwnerJoin, PhysicalPlan, RowSelection};
pub use prices::SortFacts;
pub use sort::{
    MergeFacts, RankFacts, SourceFacts, choose_merge, choose_sort, hashed_width, prefers_keys_in_place,
    prefers_late_fetch,
};
