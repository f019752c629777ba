//! Reads an owner's table from its database, and pushes down the work that the database does exactly as the engine
//! would.
//!
//! A `source` file says where the table is, or a [`Frame`] of Spark holds it. One of the `drivers` connects to it, and
//! a [`Snapshot`] is one read-only transaction. The snapshot first has the database validate every row against the
//! schema. If all rows pass, filters and groupings are pushed down: `sql::canonical` writes each column as whole units
//! or as bytes, with which all databases compute alike, and `sql::render` writes expressions over those. Otherwise all
//! rows are fetched and checked here, which finds the one at fault.
//!
//! The analyst sees whether a query fails, so no fault may depend on its filters. A pushed statement therefore reads
//! only the very expressions that were validated on all rows.
//!
//! A new kind of database has a driver, an arm in `drivers::connect`, a variant of `Dialect`, and a function in
//! `sql::canonical`.

mod connection;
mod drivers;
mod error;
mod gather;
mod snapshot;
mod source;
mod sql;

pub use connection::OnRow;
pub use drivers::Frame;
pub use snapshot::Snapshot;
pub use source::is_source;
