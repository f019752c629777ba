//! Answers SQL over several owners' tables under secure multi-party computation.
//!
//! An [`Engine`] plays every role inside one process: the owners, who check and share their rows; the parties, each on
//! its own threads with only its own shares, linked by mutual TLS; and the analyst, who alone sees a result.
//!
//! ```
//! use orq_engine::{Engine, Options, Value};
//!
//! let mut engine = Engine::new("CREATE TABLE pay (salary INTEGER NOT NULL)", Options::default())?;
//! engine.add_rows("pay", "north", &[vec![52_000.into()], vec![61_000.into()]])?;
//! engine.add_rows("pay", "south", &[vec![47_000.into()]])?;
//! let answers = engine.run("SELECT sum(salary) FROM pay")?;
//! assert_eq!(answers[0].rows, [[Value::from(160_000)]]);
//! # Ok::<(), orq_engine::Error>(())
//! ```

#![warn(missing_docs)]

mod cancel;
mod client;
mod describe;
mod engine;
mod options;
mod owners;
mod parties;
mod rows;
mod session;

pub use cancel::Canceller;
pub use client::{Client, PartyStatus, Status, Upload, UploadMode, UploadOptions};
pub use describe::{Description, StatementKind, Table, TableColumn};
pub use engine::Engine;
pub use options::{Event, Options};
pub use orq_catalog::{Decimal, ParseDecimalError, SqlType, Value};
pub use orq_cost::Network;
pub use orq_ingest::{DateOrder, DecimalMark, ReadOptions, Separator, TextEncoding};
pub use orq_mpc::Scheme;
pub use orq_planner::{Explanation, Rule, SortChoice};
pub use orq_runtime::{Answer, Column, Error, ErrorKind, Result, Revealed, Stats};
pub use rows::Rows;
pub use session::Session;

/// Locks `mutex` even after a panic in a caller's function.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
