//! Advice on what would make a query cheaper.
//!
//! `usage` reads from the query what its author expects of each column. `suggestions` guesses the constraints that
//! agree with that, with the keys and with the row counts. `savings` plans the query again with each.

mod savings;
mod suggestions;
mod usage;

pub(super) use savings::advice;
