//! Spark SQL, whose session lives in the program that hosts the agent.
//!
//! Nothing here depends on a setting of that session: no step can overflow, with ANSI mode or without it, and none
//! consults a time zone or a collation. The SQL has no quoted name, no text and no ordinal.

use std::fmt::Debug;
use std::ops::RangeInclusive;
use std::sync::Arc;

use orq_catalog::{Column, Encoding, MAX_PRECISION, MICROS_PER_DAY, SqlType};
use orq_error::Result;

use crate::connection::{Connection, OnRow, Relation, RelationKind, StoredColumn, TableName};
use crate::dialect::{Dialect, Kind, Spelled};

/// Several times faster than the wide type, so a number has it wherever its bounds allow.
pub(crate) const NARROW: &str = "BIGINT";
pub(crate) const NARROW_BITS: u64 = 63;
pub(crate) const WIDE: &str = "DECIMAL(38, 0)";
/// Up to here, a few roundings of a float together stay far below half a unit. It is much faster than a decimal.
const FLOAT_UNITS: i128 = 10i128.pow(14);

/// A DataFrame that holds an owner's part of a table. It must have the same rows at each reading.
pub trait Frame: Debug + Send + Sync {
    /// Its name in SQL, which needs no quotes. There its columns are called `c0`, `c1` and so on.
    fn view(&self) -> &str;

    /// Each column's name, and its type as Spark writes it, such as `decimal(7,2)`.
    fn columns(&self) -> Vec<(String, String)>;

    /// Runs Spark SQL, with a text for each `?`.
    fn query(&self, sql: &str, parameters: &[&str], on_row: OnRow<'_>) -> Result<()>;

    /// Has the executors check all rows as an upload would, and fails with the first fault.
    fn check(&self) -> Result<()>;
}

impl Connection for Arc<dyn Frame> {
    fn dialect(&self) -> Dialect {
        Dialect::Spark
    }

    fn describe(&mut self, _: &TableName<'_>) -> Result<Relation> {
        let mut columns = Vec::new();
        for (place, (name, ty)) in self.columns().into_iter().enumerate() {
            columns.push(StoredColumn { name, sql: format!("c{place}"), kind: kind(&ty) });
        }
        Ok(Relation { from: self.view().to_owned(), columns, kind: RelationKind::View })
    }

    fn query(&mut self, sql: &str, parameters: &[&str], on_row: OnRow<'_>) -> Result<()> {
        Frame::query(&**self, sql, parameters, on_row)
    }

    fn check_in_place(&mut self) -> Result<bool> {
        self.check().map(|()| true)
    }
}

fn kind(ty: &str) -> Kind {
    match Vec::from_iter(ty.split(['(', ',', ')', ' ']))[..] {
        ["tinyint" | "smallint" | "int" | "bigint"] => Kind::Exact,
        ["decimal", _, scale, ..] => scale.parse().map_or(Kind::Other, Kind::Scaled),
        ["boolean"] => Kind::Boolean,
        ["date"] => Kind::Date,
        ["timestamp_ntz"] => Kind::Timestamp,
        ["timestamp"] => Kind::Zoned,
        ["string" | "varchar" | "char", ..] => Kind::Text,
        _ => Kind::Other,
    }
}

/// A value that is too large for these steps is NULL, which fails the survey.
pub(crate) fn spelled(name: &str, kind: Kind, column: &Column) -> Option<Spelled> {
    let scale = column.ty.scale();
    let always = || "1 = 1".to_owned();
    let days = format!("CAST(unix_date(CAST({name} AS DATE)) AS {NARROW})");
    let (value, is_exact) = match (column.ty, kind) {
        (SqlType::Text { .. }, Kind::Text) => (Dialect::Spark.bytes(name), format!("is_valid_utf8({name})")),
        (SqlType::Boolean, Kind::Boolean) => (Dialect::Spark.bit(name), always()),
        (SqlType::Date, Kind::Date) => (days, always()),
        (SqlType::Timestamp, Kind::Zoned) => (format!("unix_micros({name})"), always()),
        (SqlType::Timestamp, Kind::Timestamp) => {
            let seconds = format!("CAST(extract(SECOND FROM {name}) * 1000000 AS {NARROW})");
            let time = format!("(hour({name}) * 60L + minute({name})) * 60000000L + {seconds}");
            (format!("try_add({days} * {MICROS_PER_DAY}L, {time})"), always())
        }
        (ty, Kind::Exact | Kind::Scaled(_)) if ty.is_numeric() && scale < MAX_PRECISION => {
            let units = match scale {
                0 => name.into(),
                _ if is_within(&column.encoding, -FLOAT_UNITS..=FLOAT_UNITS) => {
                    format!("rint(CAST({name} AS DOUBLE) * 1E{scale}D)")
                }
                _ => format!("try_multiply({name}, 1{}BD)", "0".repeat(scale as usize)),
            };
            let is_exact = match kind {
                // Spark rounds both sides of a comparison of two scales, if their digits together pass 38.
                Kind::Scaled(stored) if stored > scale => {
                    format!("{name} = try_cast(try_cast({name} AS DECIMAL(38, {scale})) AS DECIMAL(38, {stored}))")
                }
                _ => always(),
            };
            let is_narrow = is_within(&column.encoding, i64::MIN.into()..=i64::MAX.into());
            (format!("try_cast({units} AS {})", if is_narrow { NARROW } else { WIDE }), is_exact)
        }
        _ => return None,
    };
    Some(Spelled { value, is_exact })
}

/// Whether the column allows only counts of units in this range.
fn is_within(encoding: &Encoding, range: RangeInclusive<i128>) -> bool {
    match encoding {
        Encoding::Range { low, high } => range.contains(low) && range.contains(high),
        Encoding::Numbers(list) => list.iter().all(|units| range.contains(units)),
        Encoding::Texts(_) | Encoding::Text { .. } => false,
    }
}
