//! Rewrites of the logical plan that need no sizes. `passes` has their order.
//!
//! Each has a file that says why it is sound. An optional one also has a [`Rule`], by which it can be turned off. The
//! rules that weigh costs stand beside the physical operators that they choose between.

mod constant_pushdown;
mod decorrelate;
pub(crate) mod eager_projection;
mod existence;
pub(crate) mod factor_or;
pub(crate) mod faults;
pub(crate) mod filter_pushdown;
mod fuse_group_join;
mod limit_pushdown;
mod passes;
pub(crate) mod pre_aggregate;
pub(crate) mod pull_up_correlation;
mod rule;
mod subquery_pushdown;
#[cfg(test)]
mod tests;

pub(crate) use passes::rewrite;
#[cfg(test)]
pub(crate) use passes::rewrite_observed;
pub use rule::Rule;
pub(crate) use rule::Rules;
