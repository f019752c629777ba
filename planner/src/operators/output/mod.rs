//! The ways in which a plan ends: a result for the analyst, a table for a later stage, or a verdict on keys or on an order.

mod analyst_finishes;
mod delivery;
mod key_check;
mod layout;
mod order_check;
mod result;
mod stage_table;

pub use delivery::{Delivery, Fault, FinalKey, Finish, Formulas, Layout, ResultColumn};
pub use key_check::{drop_repeats, guard_key, repeated_key, repeated_keys};
pub use order_check::{CHECKED_PART, SOURCES, false_order};
pub use result::deliver;
pub use stage_table::{StageTable, describe_rows, grouped_rows, owner_rows, shuffled_rows};
