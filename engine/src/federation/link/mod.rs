//! From a socket to a mutually authenticated connection between two members, who run the same release with the same
//! `federation.toml`.

mod accept;
mod agent_links;
mod channel;
mod crowding;
mod diagnosis;
mod dial;
mod greeting;
mod proxy;
mod runtime;

pub use accept::{DeputyCertificate, IncomingCall, accept_call};
pub use agent_links::AgentLinks;
pub use channel::{Channel, Lane};
pub use crowding::caller_to_displace;
pub use dial::{LEADER, REDIAL, dial, dial_worker, handshake};
pub(crate) use dial::{fetch_file, fetch_first_file};
pub use greeting::{answer, send_file};
pub(crate) use runtime::wait_for;
pub use runtime::{POLL, failure_of, runtime};
