//! The PostgreSQL wire protocol in front of the engine, on the analyst's own machine.
//!
//! A [`Gateway`] gives each caller a thread. `login` has it prove the password, and `connection` then answers its
//! messages. `script` cuts SQL into statements, and `statement` sends each one of three ways: a driver's housekeeping
//! is a `command`, a question about the schema goes to the `catalog`, and all else runs on a session from the `pool`.
//! Parameters are handed on as values. `pgwire` supplies the messages and SCRAM.

mod catalog;
mod command;
mod connection;
mod decode;
mod encode;
mod execute;
mod fault;
mod login;
mod mentions;
mod pool;
mod script;
mod server;
mod settings;
mod statement;
mod transaction;
mod types;
mod watch;
mod wire;

pub use login::random_password;
pub use pool::Source;
pub use server::Gateway;
