//! What owners allow. This crate holds the rules; the planner applies them to a query, and each party enforces them.
//!
//! [`Policy::parse`] reads one owner's file. A [`Governance`] joins the policies of all owners for one analyst, and
//! answers who must agree to what.

mod audience;
mod budget;
mod error;
mod governance;
mod keywords;
mod parse;
mod policy;
mod rivals_starter;
mod starter;
mod threshold;
mod words;

pub use audience::Audience;
pub use budget::{Delta, Epsilon, PrivacyLoss};
pub use error::PolicyError;
pub use governance::{Governance, Owner};
pub use keywords::{Leak, Operation, Step, Use};
pub use policy::{
    BlockRule, ColumnRef, Consent, Grant, MAX_ROWS_PER_PERSON, NoiseRule, Person, Policy, Relaxation, Requirement,
    ViewColumns,
};
pub use rivals_starter::rivals_policy;
pub use starter::starter_policy;
pub use threshold::{Counted, Share, Strictness, Threshold};
