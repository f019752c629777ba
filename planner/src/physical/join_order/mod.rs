//! The search for the order of inner joins: dynamic programming over connected sets of tables, or a greedy pass when
//! those are too many.
//!
//! A step looks one side up by its key, reduces one side to partial aggregates, or forms pairs. Which table's rows a
//! plan ends on decides what later steps cost, so each set keeps its best plan for each such table. An alignment that
//! the query or the parties already have is free. Any tree is sound, because inner joins commute and associate.

mod estimate;
mod mask;
mod search;

pub use estimate::{JoinTree, OrderLookup};
pub use search::{JoinOrder, choose_join_order};
