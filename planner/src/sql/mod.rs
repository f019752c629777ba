//! From SQL text to a logical plan: statements are parsed, names resolved, types checked and shorthands written out.
//!
//! `script` parses, and `bind` is the entry to the binder, whose state is in `scope`. The binder walks a query's
//! `clauses` and their `expressions`. It gives each value one of the `types`, and `functions` writes SQL's operators
//! and functions in the primitives of the logical plan. Last, `finish` settles what only the whole query shows.

pub(crate) mod argument;
mod bind;
mod clauses;
mod expressions;
mod finish;
mod functions;
pub(crate) mod literal;
mod parameter_setting;
mod scope;
pub(crate) mod script;
pub(crate) mod setting;
mod syntax;
#[cfg(test)]
pub(crate) mod tests;
mod types;

pub use bind::{bind_checks, bind_formula, bind_query, bind_row_condition, bind_variant, bind_view};
