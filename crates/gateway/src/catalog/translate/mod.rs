//! Translates a query of the catalog from PostgreSQL's SQL into SQLite's.
//!
//! The walk over the syntax tree is a set of methods on one [`Translator`], in a file for each kind of node. In the
//! output, tables are named `t1`, `t2`, ... and a query's columns `c0`, `c1`, ... A boolean is 0 or 1, and an array is
//! a JSON list.

mod call;
mod cast;
mod expr;
mod from;
mod functions;
mod query;
mod scope;
mod translator;
mod typed;

pub use functions::{is_helper_function, is_keyword_function, reads_catalog};
pub use translator::Translator;
pub use typed::Relation;
