//! The TPC-H benchmark's data, schema and queries.
//!
//! [`generate`] writes the tables, [`query`] gives a query's text, and [`check_answer`] validates its rows at scale 1.
//! Scale 1 is about a gigabyte. Nothing here knows how a query is run.

mod answers;
mod data;
mod queries;
mod schema;
mod sizes;

pub use answers::check_answer;
pub use data::{Format, SCALES, generate};
pub use queries::{QUERIES, query};
pub use schema::{schema, schema_without_keys};
pub use sizes::row_counts;
