//! Reads an owner's table from its database, and has the database do what it does exactly as the engine would.
//!
//! A `source` file says where the table is, or a [`Frame`] of Spark holds it.
//! A [`Snapshot`] of it is one read-only transaction. It first has the
//! database test every row against the schema. If all pass, filters and groupings are pushed into the database:
//! `dialect` spells each column as whole units or as bytes, which all of them compute with alike, and `render` spells
//! expressions over those. Otherwise all rows are fetched and checked here, which finds the one at fault.
//!
//! The analyst sees whether a query fails, so no fault may depend on its filters. A pushed statement therefore reads
//! only the very expressions that were tested on all rows.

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
