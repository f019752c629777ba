//! The lifecycle of a query, written once for each role. An `Engine`, a `Member` and a federation all follow it.
//!
//! 1. **Bind.** [`parse_script`] resolves each statement against the schema, and makes it a [`Task`].
//! 2. **Admit.** In [`admit`], a member checks the task against the owners' policies, has the verdict logged, plans it,
//!    and compares the plan with its [`Peers`]. Then the run is charged to the owners' approvals.
//! 3. **Run.** In [`run`], a party waits for memory and computes the plan's stages on its shares. It is left with its
//!    share of the result. Owners that are online take their part as an [`Agent`](crate::owner::Agent).
//! 4. **Deliver.** The analyst has made the same plan, so no party can tell it how to read the shares. It keeps them
//!    [`Unread`] until no peer can time it, and then [`hand_out`] gives the caller the answers.
//!
//! What differs between deployments is behind three interfaces: the [`Peers`], the [`Store`](crate::exec::Store), and a
//! [`Host`] for policies, the audit log and memory.

mod admit;
mod deliver;
mod encoding;
mod host;
mod report;
mod run;
mod script;
mod task;

pub use admit::{Admitted, admit, judge};
pub use deliver::{Delivered, ScriptEnd, Unread, hand_out};
pub use encoding::{Digest, Hex, decode, encode};
pub use host::{Computed, Host, Peers};
pub use report::{Metrics, Report, ResultShare, Staged};
pub use run::{Resources, run};
pub(crate) use script::excerpts;
pub use script::{Goal, Script, parse_script};
pub use task::{BindContext, Excerpt, Mode, Task};
