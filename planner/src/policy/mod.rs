//! The owners' policies, applied to the bound plan before any rewrite can hide a use.
//!
//! [`govern`] is the entry, and `own_rows` first sets the analyst's own rows apart.
//! `thresholds` rewrites the plan so that it withholds what stands on too few
//! people. `uses` finds what the query does with each stored column. `checker` holds both against every owner's policy,
//! and gives a [`Verdict`] or a refusal. Where no exact answer is allowed, `noise` makes a differentially private one.

mod checker;
mod govern;
mod noise;
mod own_rows;
mod refusal;
mod request;
#[cfg(test)]
mod tests;
mod thresholds;
mod unique_keys;
mod uses;
mod verdict;
mod views;

pub(crate) use own_rows::{among_owners_read, govern};
pub(crate) use request::Request;
pub use verdict::Verdict;
