//! Sorts, and the operators that only reorder or drop rows. A sort yields a secret permutation and moves no column.

mod block_merge;
mod hash_keys;
mod late_fetch;
mod owner_orders;
mod ranks;
mod reduce_keys;
mod runs;
mod sorter;
mod top_k;
mod trim;

pub use block_merge::{Run, SortedList, merged_positions};
pub use hash_keys::matching_word;
pub use owner_orders::{OwnerOrders, PartOrder, StoredKey};
pub use ranks::{most_groups, ranked_group_word, ranked_order_word, ranks_along};
pub use reduce_keys::{group_word, independent_keys, order_word};
pub use runs::{run_ends, run_starts, secret_planes, starts_of_runs};
pub use sorter::{FullSort, Gathered, HasAgent, Sorter};
pub use top_k::{describe_selection, limit_operator, select_rows};
pub use trim::{cut_to_bound, trimmed};
