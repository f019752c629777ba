//! Lowers a logical plan to a graph of gates. Each relational operator is an oblivious algorithm.
//!
//! Operators are lowered from the tables up, so each choice sees the true rows, widths and keys of its inputs. An
//! operator gathers those facts, asks a chooser in `physical`, emits the gates of the answer and records it.
//!
//! `driver` walks the logical plan, and `output` ends a stage. Each folder builds on those before it: `scalar`, `sort`,
//! `reduce`, `join`, `aggregate`, `window`.

mod aggregate;
mod dependencies;
mod derived_table;
mod driver;
mod encoding;
mod finest_set;
mod join;
mod joined_subqueries;
mod limits;
mod lowering;
mod materialized_view;
mod output;
mod privacy;
mod recode;
mod recorder;
mod reduce;
mod relation;
mod scalar;
mod scan;
mod scanned_rows;
mod sort;
mod union;
mod window;

pub use derived_table::{DerivedTable, unnamed_table};
pub use lowering::Lowering;
pub use output::{
    CHECKED_PART, Delivery, Fault, FinalKey, Finish, Formulas, Layout, ResultColumn, SOURCES, StageTable, deliver,
    describe_rows, drop_repeats, false_order, grouped_rows, guard_key, owner_rows, repeated_key, repeated_keys,
    shuffled_rows,
};
pub use recorder::Recorder;
pub use sort::{FullSort, HasAgent};
