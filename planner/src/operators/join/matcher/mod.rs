//! The one primitive behind every join: each row of one side, a *receiver*, gets the sum over the rows of the other side
//! that match it, its *senders*.
//!
//! `physical::choose_join` picks the algorithm, and `build` emits it. Each algorithm has a file. Validity is no part of
//! a key, since a row that must not count sends zero.

mod alignment;
mod band;
mod build;
mod carry;
mod key_columns;
mod keys;
mod lookup_table;
mod merge_orders;
mod merge_runs;
mod neighbours;
mod nested_loop;
mod parts_apart;
mod range_map;
mod range_tree;
mod runs;

pub use alignment::align;
pub use band::{BandWords, EndWord, encode_band};
pub use carry::{Matcher, aggregate_matches};
pub use key_columns::{KeyColumns, orders_of};
pub use keys::{JoinSide, encode_keys};
pub use parts_apart::is_aligned;
