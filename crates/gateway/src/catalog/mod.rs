//! `pg_catalog` and `information_schema`, which hold only the public schema and so need no party.
//!
//! `routing` picks the queries that are for the catalog. Each connection has the catalog in an in-memory SQLite
//! `database`, which `fill` populates. `translate` turns a query into SQLite's SQL, and works out PostgreSQL's types on
//! the way. No name that the client wrote enters that SQL, and parameters are bound.

mod database;
mod fill;
mod names;
mod natives;
mod routing;
mod storage;
mod translate;

pub use database::Catalog;
pub use fill::Identity;
pub use routing::answers;
