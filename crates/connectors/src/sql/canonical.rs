//! Writes a stored column as an SQL expression in the engine's own representation, its *canonical form*.
//!
//! That form is whole units for numbers, dates, timestamps and booleans, and bytes for text. Collations, rounding and
//! calendars then have no part in a comparison or a sum.

use std::ops::RangeInclusive;

use orq_catalog::{Column, Encoding, MAX_PRECISION, MICROS_PER_DAY, SqlType};

use super::dialect::{Dialect, SPARK_NARROW, SPARK_WIDE, SQLITE_DAYS, SQLITE_IS_TEXT, StoredType};

/// MySQL groups longer texts by their starts alone.
const MAX_MYSQL_TEXT: u32 = 1024;
/// A float is sure to keep this many decimal digits.
const FLOAT_DIGITS: u32 = 15;
/// Up to this many units, a few roundings of a float together stay far below half a unit. Spark is much faster with a
/// float than with a decimal.
const SPARK_FLOAT_UNITS: i128 = 10i128.pow(14);

const ALWAYS_TRUE: &str = "1 = 1";

/// A stored column in canonical form.
pub(crate) struct CanonicalColumn {
    /// The SQL expression for the column's value.
    pub value: String,
    /// An SQL condition that holds in the rows where `value` gives the stored value exactly.
    pub is_exact: String,
}

impl CanonicalColumn {
    /// Returns the stored column `name` in canonical form, if the database can compute with it as the schema's
    /// `column`.
    pub fn new(dialect: Dialect, name: &str, stored: StoredType, column: &Column) -> Option<Self> {
        if column.ty == SqlType::Double {
            return None;
        }
        match dialect {
            Dialect::Sqlite => in_sqlite(name, stored, column.ty),
            Dialect::Postgres => in_postgres(name, stored, column.ty),
            Dialect::MySql => in_mysql(name, stored, column.ty),
            Dialect::Spark => in_spark(name, stored, column),
        }
    }

    fn always_exact(value: String) -> Self {
        Self { value, is_exact: ALWAYS_TRUE.to_owned() }
    }
}

fn in_sqlite(name: &str, stored: StoredType, ty: SqlType) -> Option<CanonicalColumn> {
    let dialect = Dialect::Sqlite;
    if stored != StoredType::Any {
        return None;
    }
    match ty {
        SqlType::Text { .. } => {
            Some(CanonicalColumn { value: dialect.bytes(name), is_exact: format!("{SQLITE_IS_TEXT}({name})") })
        }
        SqlType::Date => Some(CanonicalColumn::always_exact(format!("{SQLITE_DAYS}({name})"))),
        SqlType::Timestamp => None,
        _ if ty.scale() == 0 => {
            Some(CanonicalColumn { value: name.into(), is_exact: format!("typeof({name}) = 'integer'") })
        }
        // A float stands for a decimal of few digits if it is the float nearest to that decimal.
        _ if ty.scale() <= FLOAT_DIGITS => {
            let factor = power_of_ten(ty.scale());
            let value = dialect.whole(&format!("round({name} * {factor}.0)"));
            let is_short =
                format!("typeof({name}) IN ('integer', 'real') AND abs({name} * {factor}.0) < 1e{FLOAT_DIGITS}");
            let is_exact = format!("{is_short} AND {value} / {factor}.0 = {name}");
            Some(CanonicalColumn { value, is_exact })
        }
        _ => None,
    }
}

fn in_postgres(name: &str, stored: StoredType, ty: SqlType) -> Option<CanonicalColumn> {
    let dialect = Dialect::Postgres;
    let days = format!("CAST({name} AS date) - DATE '1970-01-01'");
    let value = match (ty, stored) {
        (SqlType::Text { .. }, StoredType::Text) => dialect.bytes(name),
        (SqlType::Date, StoredType::Date) => dialect.whole(&format!("CASE WHEN isfinite({name}) THEN {days} END")),
        (SqlType::Timestamp, StoredType::Timestamp) => {
            let days = dialect.whole(&days);
            let seconds = dialect.whole(&format!("extract(epoch FROM CAST({name} AS time))"));
            format!("CASE WHEN isfinite({name}) THEN {days} * {MICROS_PER_DAY} + round({seconds} * 1000000) END")
        }
        (SqlType::Text { .. } | SqlType::Date | SqlType::Timestamp, _) => return None,
        (SqlType::Boolean, StoredType::Boolean) => dialect.bit(name),
        (_, StoredType::Exact) => return Some(exact_number(dialect, name, ty.scale())),
        _ => return None,
    };
    Some(CanonicalColumn::always_exact(value))
}

fn in_mysql(name: &str, stored: StoredType, ty: SqlType) -> Option<CanonicalColumn> {
    let dialect = Dialect::MySql;
    // MySQL may have stored the 30th of February, and counts it as a day of March.
    let is_in_month = format!("dayofmonth({name}) BETWEEN 1 AND dayofmonth(last_day({name}))");
    match (ty, stored) {
        // MySQL's UTF-8 may hold halves of surrogate pairs, which do not survive the conversion to UTF-16.
        (SqlType::Text { max_bytes }, StoredType::Text) if max_bytes < MAX_MYSQL_TEXT => {
            let value = dialect.bytes(name);
            let converted = dialect.bytes(&format!("CONVERT({name} USING utf16)"));
            let is_exact = format!("{converted} = {value}");
            Some(CanonicalColumn { value, is_exact })
        }
        (SqlType::Date, StoredType::Date) => {
            let days = format!("DATEDIFF({name}, DATE '1970-01-01')");
            Some(CanonicalColumn { value: dialect.whole(&days), is_exact: is_in_month })
        }
        (SqlType::Timestamp, StoredType::Timestamp) => {
            let micros = format!("TIMESTAMPDIFF(MICROSECOND, TIMESTAMP '1970-01-01 00:00:00', {name})");
            Some(CanonicalColumn { value: dialect.whole(&micros), is_exact: is_in_month })
        }
        (SqlType::Text { .. } | SqlType::Date | SqlType::Timestamp, _) => None,
        (_, StoredType::Exact) => Some(exact_number(dialect, name, ty.scale())),
        _ => None,
    }
}

/// Returns an integer or a decimal of PostgreSQL or MySQL as a count of `10^-scale`.
fn exact_number(dialect: Dialect, name: &str, scale: u32) -> CanonicalColumn {
    let units = format!("{name} * {}", dialect.whole(&power_of_ten(scale)));
    CanonicalColumn { value: dialect.whole(&format!("floor({units})")), is_exact: format!("{units} = floor({units})") }
}

/// Nothing here depends on a setting of the Spark session: no step can overflow, with ANSI mode or without it, and none
/// consults a time zone or a collation. A value that is too large for a step becomes NULL, which fails validation.
fn in_spark(name: &str, stored: StoredType, column: &Column) -> Option<CanonicalColumn> {
    let dialect = Dialect::Spark;
    let days = format!("CAST(unix_date(CAST({name} AS DATE)) AS {SPARK_NARROW})");
    let value = match (column.ty, stored) {
        (SqlType::Text { .. }, StoredType::Text) => {
            return Some(CanonicalColumn { value: dialect.bytes(name), is_exact: format!("is_valid_utf8({name})") });
        }
        (SqlType::Boolean, StoredType::Boolean) => dialect.bit(name),
        (SqlType::Date, StoredType::Date) => days,
        (SqlType::Timestamp, StoredType::TimestampWithZone) => format!("unix_micros({name})"),
        (SqlType::Timestamp, StoredType::Timestamp) => {
            let seconds = format!("CAST(extract(SECOND FROM {name}) * 1000000 AS {SPARK_NARROW})");
            let time = format!("(hour({name}) * 60L + minute({name})) * 60000000L + {seconds}");
            format!("try_add({days} * {MICROS_PER_DAY}L, {time})")
        }
        (ty, StoredType::Exact | StoredType::Scaled(_)) if ty.is_numeric() && ty.scale() < MAX_PRECISION => {
            return Some(spark_number(name, stored, column));
        }
        _ => return None,
    };
    Some(CanonicalColumn::always_exact(value))
}

fn spark_number(name: &str, stored: StoredType, column: &Column) -> CanonicalColumn {
    let scale = column.ty.scale();
    let units = if scale == 0 {
        name.to_owned()
    } else if is_within(&column.encoding, -SPARK_FLOAT_UNITS..=SPARK_FLOAT_UNITS) {
        format!("rint(CAST({name} AS DOUBLE) * 1E{scale}D)")
    } else {
        format!("try_multiply({name}, {}BD)", power_of_ten(scale))
    };
    let is_exact = match stored {
        // Spark rounds both sides of a comparison of two scales, if their digits together pass 38.
        StoredType::Scaled(stored_scale) if stored_scale > scale => {
            format!("{name} = try_cast(try_cast({name} AS DECIMAL(38, {scale})) AS DECIMAL(38, {stored_scale}))")
        }
        _ => ALWAYS_TRUE.to_owned(),
    };
    let is_narrow = is_within(&column.encoding, i64::MIN.into()..=i64::MAX.into());
    let target = if is_narrow { SPARK_NARROW } else { SPARK_WIDE };
    CanonicalColumn { value: format!("try_cast({units} AS {target})"), is_exact }
}

/// Returns whether the column allows only counts of units in this range.
fn is_within(encoding: &Encoding, range: RangeInclusive<i128>) -> bool {
    match encoding {
        Encoding::Range { low, high } => range.contains(low) && range.contains(high),
        Encoding::Numbers(list) => list.iter().all(|units| range.contains(units)),
        Encoding::Texts(_) | Encoding::Text { .. } => false,
    }
}

fn power_of_ten(exponent: u32) -> String {
    format!("1{}", "0".repeat(exponent as usize))
}
