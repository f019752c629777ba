//! What owners allow. This crate holds the rules; the planner applies them to a query, and each party enforces them.
//!
//! [`Policy::parse`] reads one owner's file. A [`Governance`] joins the policies of all owners for one analyst, and
//! answers who must agree to what.

mod governance;
mod parse;
mod policy;
mod words;

pub use governance::{Governance, Owner};
pub use policy::{Audience, Block, ColumnRef, Consent, Grant, Person, Policy, Relaxation, Requirement, Threshold};
pub use words::{Leak, Operation, Step, Use};

/// A fault in a policy, told for the user.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct PolicyError(pub String);
