//! Binds expressions, which may add subqueries, aggregates and windows to their scope. `expr` is the entry.

mod call;
pub mod call_syntax;
mod expr;
mod parameter;
mod percentile;
mod subquery;
mod window;
