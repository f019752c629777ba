//! What owners have allowed in a federation: their policies, and their rulings on analysts' proposals.
//!
//! All of it is in the [`ConsentRegistry`], a part of the manifest. So it changes at all parties or none, and a party
//! that goes back to an earlier one no longer agrees with the others. An owner's consent changes only by a
//! [`SignedStatement`] that each party has verified.

mod decision;
mod insert;
mod period;
mod policy;
mod proposal;
mod registry;
mod rules;
mod scope;
mod statement;
mod template;

pub use decision::{Approval, Decision, Ruling, RunStep};
pub use period::Period;
pub use policy::InstalledPolicy;
pub(crate) use policy::{check_limited_members, parse_new_policy};
pub use proposal::{Invocation, Proposal, ProposalId};
pub use registry::ConsentRegistry;
pub use rules::{Holders, QueryRules};
pub(crate) use scope::{WildcardScope, allows_everyone};
pub use statement::{ConsentAction, ConsentStatement, SignedStatement};
pub(crate) use template::ProposedQuery;
pub use template::Template;
