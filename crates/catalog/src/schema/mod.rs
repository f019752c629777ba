//! The public schema: tables, their constraints, views, indexes and grants, and how they are read from DDL.

mod ddl;
mod definition;
mod domain;
mod grant;
mod intervals;
mod literal;
mod owner;
mod predicate;
mod table_builder;
mod version;

pub use definition::{Check, DEFAULT_TEXT_BYTES, ForeignKey, Index, Schema, Table, View};
pub use grant::Inserters;
pub use owner::OWNER;
pub use version::TableVersion;
