//! Runs a query in stages, with owners that stay online and compute on their own rows.
//!
//! Every member follows the same [`QueryPlan`](orq_planner::QueryPlan), which it has planned for itself. An [`Agent`]
//! runs its local steps in the clear (`local`) on its [`Holding`]s, matches keys with another owner (`matching`) or shows
//! them to all (`publishing`), sorts for the parties, and shares just the vectors that a joint plan reads. Its [`Pace`]
//! hides how long that takes. A [`Party`] holds those for the one query (`held`), and runs
//! the joint plans on one protocol. Agents talk to parties only, which pass on sealed messages between them (`links`).

mod agent;
mod held;
mod holding;
mod join_limit;
mod links;
mod local;
mod matching;
mod pace;
mod party;
mod publishing;
mod random;
mod rows;
mod spooling;

pub use agent::Agent;
pub use holding::{Holding, Holdings, count_part};
pub use links::Links;
pub use pace::Pace;
pub use party::{Collision, Outcome, Party};
pub use spooling::SpoolSpace;
