//! The PostgreSQL wire protocol in front of the engine, on the analyst's own machine.
//!
//! A [`Gateway`] gives each connection a thread. `protocol` frames and encrypts its messages, checks its password and encodes its
//! values, and `session` answers its requests. `sql` splits what the client sends into statements, and each goes one
//! of three ways: a driver's housekeeping command only changes the session, a query about the schema goes to the
//! `catalog`, and all else runs on an engine's session from the `pool`. Parameters are handed on as values, and never
//! as text. The `pgwire` crate supplies the messages and SCRAM.

mod catalog;
mod clients;
mod endpoint;
mod error;
mod logins;
mod pool;
mod protocol;
mod server;
mod session;
mod settings;
mod sql;
mod sqlstate;
mod thread;

pub use endpoint::Endpoint;
pub use pool::Backend;
pub use protocol::login::random_password;
pub use protocol::tls::Certificate;
pub use server::Gateway;
