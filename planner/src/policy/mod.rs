//! The owners' policies, applied to the bound plan before any rewrite can hide a use.
//!
//! [`govern`](govern::govern) is the entry. `thresholds` rewrites the plan so that it withholds what stands on too few
//! people. `uses` finds what the query does with each stored column. `checker` holds both against every owner's policy,
//! and gives a [`Verdict`] or a refusal.

mod checker;
mod govern;
mod refusal;
#[cfg(test)]
mod tests;
mod thresholds;
mod uses;
mod verdict;

pub(crate) use govern::govern;
pub use verdict::Verdict;
