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
mod links;
mod local;
mod matching;
mod pace;
mod party;
mod publishing;
mod rows;

pub use agent::Agent;
pub use holding::{Holding, Holdings, count_part};
pub use links::Links;
pub use pace::Pace;
pub use party::{Collision, Outcome, Party};

use orq_catalog::SqlError;
use orq_runtime::{Error, ErrorKind};

fn failed(message: &str) -> Error {
    Error::new(ErrorKind::Failed, message)
}

fn unplanned(error: SqlError) -> Error {
    Error::in_sql(&error, "")
}

fn too_many_rows(limit: usize) -> Error {
    Error::new(ErrorKind::Refused, format!("a join has more than {limit} rows: allow more with SET max_join_rows = N"))
}

fn random_bytes<const N: usize>() -> orq_runtime::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|_| failed("the system gave no random bytes"))?;
    Ok(bytes)
}

/// The pseudo-random stream of a key.
fn stream_of(key: &[u8; 32], purpose: &str) -> blake3::OutputReader {
    blake3::Hasher::new_keyed(key).update(purpose.as_bytes()).finalize_xof()
}
