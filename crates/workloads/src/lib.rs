//! Example queries of the kinds that the literature on relational MPC measures, with synthetic data.
//!
//! Unlike TPC-H's, most of their joins have keys that repeat on both sides. [`tables`] makes the rows, and
//! [`generate`] writes them as files. Nothing here knows how a query is run.

mod data;
pub mod federated;
mod queries;

pub use data::{SCHEMA, SIZES, Table, generate, tables};
pub use queries::QUERIES;
