//! One client's session, from its login until it leaves.
//!
//! `connection` holds the state. `messages` is the loop that answers the client, `prepare` resolves a statement, and
//! `execute` runs it under a `watchdog`.

mod connection;
mod execute;
mod messages;
mod prepare;
mod statement;
mod transaction;
mod watchdog;

pub use messages::serve;
