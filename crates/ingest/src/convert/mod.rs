//! Converts cells to the types of their columns.
//!
//! A [`Converter`] holds the state of one column. Its entry point is in `cells`, which hands each cell on to `numbers`,
//! `datetimes` or `texts`.

mod cells;
mod converter;
mod datetimes;
mod messages;
mod numbers;
mod remark;
mod stats;
mod texts;

pub(crate) use self::converter::{ColumnRole, Converter};
pub(crate) use self::remark::Remark;
pub use self::stats::ColumnSummary;
