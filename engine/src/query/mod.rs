//! The life of a query, written once for each role. An `Engine`, a `Member` and a federation all follow it.
//!
//! 1. [`parse_script`] binds each statement into a [`Task`].
//! 2. In [`admit`], a member holds the task against the owners' policies, has that logged, plans it, and compares the
//!    plan with its [`Peers`]. Then the owners' approvals are charged.
//! 3. In [`run`], a party waits for memory and computes the plan's stages on its [`Store`](crate::exec::Store). Owners
//!    that are online take their part as an [`crate::owner::Agent`]. The party is left with its share of the result.
//! 4. The analyst has made the same plan, so no party can tell it how to read the shares. It keeps them [`Unread`]
//!    until no peer can time it, and then hands out the [`Answers`].
//!
//! What differs between deployments is behind three interfaces: the [`Peers`], the store, and a [`Host`] for policies,
//! the audit log and memory.

mod analyst;
mod hex;
mod party;
mod report;
mod task;

pub use analyst::{Answers, Delivered, Unread, last_stage};
pub use hex::{Digest, Hex, decode, encode};
pub use party::{Admitted, Computed, Host, Peers, Resources, admit, judge, run};
pub use report::{Metrics, Report, Staged};
pub use task::{Excerpt, Mode, Source, Task, parse_script};
