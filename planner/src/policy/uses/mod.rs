//! Finds the uses that a query makes of stored columns.
//!
//! In one walk from the scans to the result, each column gets the lineage of the stored columns that it was made
//! from, and every place that reads one tells the checker what it does with them.
//!
//! The matches on operators, functions and reducers have no default arm: a new one does not compile until its use is
//! decided here.

mod aggregates;
mod exprs;
mod finder;
mod lineage;
mod operators;
mod result;

pub(super) use result::report;
