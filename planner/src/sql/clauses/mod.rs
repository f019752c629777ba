//! Binds the clauses of a query into relational operators. `query` is the entry.

mod asof;
pub mod from;
mod group;
mod join;
pub mod order;
mod query;
mod recursion;
mod select;
mod select_list;
mod series;
mod unnest;
