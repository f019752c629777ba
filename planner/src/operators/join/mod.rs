//! Joins. All of them stand on the `matcher`, which carries values between the rows that match.
//!
//! `tree` joins a whole tree of inner joins in the order that `physical` has chosen. Each step of it, and each outer
//! join, is a `binary` join, or a `group_join` if only aggregates of the matches are wanted.

mod best_match;
mod binary;
mod condition;
mod defer_repeats;
mod equivalence;
mod evaluate_at_source;
mod group_both_sides;
mod group_join;
mod limit_before_pairs;
mod look_up;
mod many_to_many;
mod matcher;
mod rank_text;
mod slots;
mod split_or;
mod tree;

pub use best_match::{FirstRows, keeps_only_first};
pub use binary::join_operator;
pub use group_join::{group_join, group_join_operator};
pub use matcher::{JoinSide, KeyColumns, Matcher, aggregate_matches, orders_of};
pub use tree::join_tree;
