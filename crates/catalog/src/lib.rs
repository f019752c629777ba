//! What everyone agrees on before a query runs: types, values, the public schema, and how a column becomes bits.
//!
//! [`Schema::parse`] reads `CREATE TABLE` statements and gives each [`Column`] the narrowest [`Encoding`] that its
//! type and `CHECK`s allow. An owner pushes values into a [`ColumnData`], which refuses whatever the encoding cannot
//! hold, so the planner may trust those bounds. Results come back as [`Value`]s.

mod arrange;
mod asof;
mod calendar;
mod column;
mod column_data;
mod decimal;
mod error;
mod limits;
mod order;
mod partition;
mod positional;
mod schema;
mod spelling;
mod sql;
mod table_data;
mod tokenizer;
mod types;
mod value;
mod walk;
mod widening;

pub use asof::{ASOF_INNER, ASOF_LEFT};
pub use calendar::{MICROS_PER_DAY, date_from_parts, day_of_month, parse_date, parse_timestamp};
pub use column::{Column, Encoding, Misfit};
pub use column_data::ColumnData;
pub use decimal::{Decimal, ParseDecimalError};
pub use error::SqlError;
pub use limits::{
    MAX_CHAIN, MAX_COLUMNS, MAX_NESTED_TOKENS, MAX_NESTING, MAX_PRECISION, MAX_SQL_BYTES, MAX_TEXT_BYTES,
};
pub use order::{MAX_ORDER_BITS, OrderForm, RowOrder};
pub use partition::Partition;
pub use positional::takes_columns_by_position;
pub use schema::{Check, DEFAULT_TEXT_BYTES, ForeignKey, Index, Inserters, OWNER, Schema, Table, TableVersion, View};
pub use spelling::closest;
pub use sql::{normalize, parse_expression, parse_located, parse_sql, with_deep_stack};
pub use table_data::{DataError, Origin, RepeatedKey, TableData};
pub use tokenizer::tokenizer;
pub use types::{DOUBLE_SCALE, SqlType};
pub use value::Value;
