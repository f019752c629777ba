//! The logical plan: what a query means, with no word of how it is computed.
//!
//! A [`Query`] is a tree of relational operators, a [`Plan`], whose [`Expr`]s call the primitive functions in [`Func`].
//! A [`ColumnId`] identifies a column throughout the query, and [`Names`] says what each is called.

mod aggregate;
mod built_in;
mod constant;
mod emptiness;
mod expr;
mod func;
mod materialized;
mod names;
mod order;
mod part_filter;
mod plan;
#[cfg(test)]
mod print;
mod privacy;
mod pruning;
mod query;
mod range;
mod range_analysis;
mod simplify;
mod substitute;
mod user_function;
mod window;

pub use aggregate::{Aggregate, Aggregates, Estimate, Reducer};
pub use built_in::{
    MATH_FUNCTIONS, NULL_CHECK, is_aggregate, is_arg_extreme, is_built_in, is_ordered_set, is_window, known_names,
    reads_clock, reads_user,
};
pub use constant::{Constant, DOUBLE_DIGITS, MONTHS_RADIX, power_of_ten};
pub use emptiness::is_always_empty;
pub use expr::{ColumnId, ColumnSet, Expr, columns_of, exprs_of};
pub use func::{FallibleStep, Func, Rounding, Statistic, TextFunc};
pub use materialized::MaterializedView;
pub use names::{Names, SqlCall, ViewUse};
pub use order::{Selection, SortKey};
pub use part_filter::{OwnerSet, PartFilter};
pub use plan::{JoinKind, Plan};
#[cfg(test)]
pub use print::print;
pub use privacy::{Cap, Distribution, Draw, PrivacyStep, Release};
pub use pruning::prune_parts;
pub use query::{Output, Query, Variant};
pub use range::{Limit, NumericRange};
pub use range_analysis::RangeAnalysis;
pub(crate) use user_function::FunctionKind;
pub use user_function::{Function, Functions};
pub use window::{Bound, Frame, WindowCall};
