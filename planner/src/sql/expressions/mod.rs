//! Binds expressions, which may add subqueries, aggregates and windows to their scope. `expr` is the entry.

mod arg_extreme;
mod call;
pub mod call_syntax;
mod clock;
mod expr;
mod parameter;
mod percentile;
mod subquery;
mod user;
mod window;

pub use expr::listed;
