//! Answers SQL over several owners' tables under secure multi-party computation.
//!
//! A [`Session`] runs, explains and describes SQL, tells its progress and can be cancelled. There are three:
//!
//! - An [`Engine`] plays every role inside one process: the owners, who check and share their rows; the parties, each
//!   on its own threads with only its own shares, linked by mutual TLS; and the analyst, who alone sees a result.
//! - A [`Client`] is an owner or an analyst of a federation of `orq-sql party` processes.
//! - A [`Member`](member::Member) is one party, owner or analyst inside your program, over that program's own links.
//!
//! [`dataflow`] builds queries step by step, and a [`Function`] adds a function or an aggregate of your own.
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
//!
//! What this crate documents is the stable API. Its hidden items, and the workspace's other crates, may change in any
//! release. So may the wording of errors and the layout of plans.

#![warn(missing_docs)]

// Each module imports only those below it here.
mod api;

mod node;

#[doc(hidden)]
pub mod federation;

#[doc(hidden)]
pub mod query;

#[doc(hidden)]
pub mod owner;

#[doc(hidden)]
pub mod exec;

mod event;
mod outside_runtime;

pub use api::cancel::Canceller;
pub use api::client::{Client, PartyStatus, Status, Upload, UploadMode, UploadOptions};
pub use api::describe::{Description, StatementKind, Table, TableColumn};
pub use api::engine::Engine;
pub use api::options::Options;
pub use api::rows::Rows;
pub use api::session::Session;
pub use api::{dataflow, member};
pub use event::Event;
pub use exec::{Answer, Column, Revealed, Stats};
pub use orq_catalog::{Decimal, ParseDecimalError, SqlType, Value};
pub use orq_cost::Network;
pub use orq_error::{Error, ErrorKind, Result};
pub use orq_error::{ErrorCode, Place};
pub use orq_ingest::{DateOrder, DecimalMark, ReadOptions, Separator, TextEncoding};
pub use orq_mpc::Scheme;
pub use orq_planner::{CountingAllocator, Explanation, Function, Margin, Noise, Rule, SortChoice};

pub mod circuit {
    //! What a [`Function`](crate::Function) is written on. Each value stands for all rows at once, and each operation
    //! adds gates to the query's circuit. Operations on constants, and bits that a range settles, add none.

    pub use orq_planner::circuit::{Bit, Circuit, Int, Nullable, Operand};
}

#[cfg(doctest)]
#[doc = include_str!("../../docs/rust.md")]
struct Manual;
