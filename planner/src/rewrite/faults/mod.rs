//! Turns the steps that can fail into ordinary values, and raises their errors as late as can be. This always runs.
//!
//! A step that fails gives NULL, and beside it travels a *fault*: a condition that is true where that happened. A
//! filter keeps a row that it cannot judge for a fault, a grouping counts the faults in each group, and the query
//! fails only if one reaches the result. So a row that anything excludes raises nothing, wherever later rules move
//! the work. Those rules, and the owners, see only steps that cannot fail, and only the analyst sees the error.

mod expressions;
mod fault;
mod joins;
mod operators;

pub use operators::{apply, fail_conditions};
