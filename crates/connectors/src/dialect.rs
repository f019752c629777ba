//! How each database spells a name, a parameter, and a column in the engine's own terms.
//!
//! Those terms are whole units for numbers, dates, timestamps and booleans, and bytes for text. Collations, rounding
//! and calendars then have no part in a comparison or a sum.

use orq_catalog::{Column, MICROS_PER_DAY, SqlType};

use crate::{spark, sqlite};

/// MySQL groups longer texts by their starts alone.
const MAX_MYSQL_TEXT: u32 = 1024;
/// The decimal digits that a float is sure to keep.
const FLOAT_DIGITS: u32 = 15;

#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(all(feature = "postgresql", feature = "mysql")), allow(dead_code))]
pub(crate) enum Dialect {
    Sqlite,
    Postgres,
    MySql,
    Spark,
}

/// The type of a column in the database.
#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(all(feature = "postgresql", feature = "mysql")), allow(dead_code))]
pub(crate) enum Kind {
    /// An integer or a decimal.
    Exact,
    /// A decimal with so many fractional digits.
    Scaled(u32),
    Boolean,
    Date,
    Timestamp,
    /// An instant, which is read in UTC.
    Zoned,
    Text,
    /// Each value has its own.
    Any,
    /// A float or a string of bytes in MySQL, whose cast to text drops digits and replaces bytes. It is only fetched.
    Raw,
    /// MySQL's `BIT`, which is fetched as the number that it spells.
    Bits,
    /// Any other, which is only fetched.
    Other,
}

/// A column in the engine's terms.
pub(crate) struct Spelled {
    pub value: String,
    /// True of a stored value that `value` gives exactly.
    pub is_exact: String,
}

impl Dialect {
    pub fn quoted(self, name: &str) -> String {
        let quote = if self == Dialect::MySql { "`" } else { "\"" };
        format!("{quote}{}{quote}", name.replace(quote, &quote.repeat(2)))
    }

    /// The parameter with this number, from one.
    pub fn parameter(self, number: usize) -> String {
        if self == Dialect::Postgres { format!("CAST(${number} AS text)") } else { "?".into() }
    }

    /// A whole number, or its digits, in the widest exact type.
    pub fn whole(self, sql: &str) -> String {
        match self {
            Dialect::Sqlite => format!("CAST({sql} AS INTEGER)"),
            Dialect::Postgres => format!("CAST({sql} AS numeric)"),
            Dialect::MySql => format!("CAST({sql} AS DECIMAL(65, 0))"),
            Dialect::Spark => format!("CAST({sql} AS {})", spark::WIDE),
        }
    }

    /// The [`parameter`](Dialect::parameter) that has these digits, as a number.
    pub fn literal(self, parameter: &str, digits: &str) -> String {
        match self {
            Dialect::Spark if digits.parse::<i64>().is_ok() => format!("CAST({parameter} AS {})", spark::NARROW),
            _ => self.whole(parameter),
        }
    }

    /// What is bound for a text. Spark pastes parameters into the SQL, where settings change what quotes mean, so it
    /// gets hexadecimal digits.
    pub fn encoded(self, text: &str) -> String {
        if self == Dialect::Spark { text.bytes().map(|byte| format!("{byte:02x}")).collect() } else { text.into() }
    }

    /// The [`parameter`](Dialect::parameter) that has an [`encoded`](Dialect::encoded) text, as that text's bytes.
    pub fn decoded(self, parameter: &str) -> String {
        if self == Dialect::Spark { format!("unhex({parameter})") } else { self.bytes(parameter) }
    }

    /// The rows of a view that meet a condition, which is tested only on rows that the view gives. An optimiser would
    /// otherwise try it before the view's own filters, and so compute columns of rows that were never tested.
    pub fn filtered_view(self, view: &str, columns: &str, condition: &str) -> String {
        if self == Dialect::Spark {
            // Spark moves no condition that it takes to be random. The added part is never true.
            format!("{view} WHERE ({condition}) OR spark_partition_id() < 0")
        } else {
            // No condition is moved past a limit.
            format!("(SELECT {columns} FROM {view} LIMIT {} OFFSET 0) AS fenced WHERE {condition}", i64::MAX)
        }
    }

    /// An operand of a step whose result has up to so many bits.
    pub fn widened(self, sql: &str, bits: u64) -> String {
        if self == Dialect::Spark && bits > spark::NARROW_BITS { self.whole(sql) } else { sql.into() }
    }

    /// The bits of the greatest magnitude that [`whole`](Dialect::whole) numbers compute with exactly.
    pub fn exact_bits(self) -> u64 {
        match self {
            Dialect::Sqlite => 63,
            Dialect::Postgres => 1000,
            Dialect::MySql => 210,
            Dialect::Spark => 126,
        }
    }

    /// A text that compares byte by byte.
    pub fn bytes(self, sql: &str) -> String {
        match self {
            Dialect::Sqlite => format!("(CAST({sql} AS TEXT) COLLATE BINARY)"),
            Dialect::Postgres => format!("(CAST({sql} AS text) COLLATE \"C\")"),
            Dialect::MySql => format!("CAST(CONVERT({sql} USING utf8mb4) AS BINARY)"),
            Dialect::Spark => format!("CAST({sql} AS BINARY)"),
        }
    }

    /// True of [`bytes`](Dialect::bytes) that are no more than so many, and have no NUL.
    pub fn fits(self, text: &str, max_bytes: u32) -> String {
        match self {
            Dialect::Sqlite => {
                format!("length(CAST({text} AS BLOB)) <= {max_bytes} AND instr(CAST({text} AS BLOB), x'00') = 0")
            }
            Dialect::Postgres => format!("octet_length({text}) <= {max_bytes}"),
            Dialect::MySql => format!("length({text}) <= {max_bytes} AND instr({text}, x'00') = 0"),
            Dialect::Spark => format!("length({text}) <= {max_bytes} AND NOT contains({text}, x'00')"),
        }
    }

    /// A condition as 0, 1 or NULL.
    pub fn bit(self, condition: &str) -> String {
        match self {
            Dialect::Postgres => format!("CAST({condition} AS integer)"),
            Dialect::Spark => format!("CAST({condition} AS {})", spark::NARROW),
            Dialect::Sqlite | Dialect::MySql => condition.into(),
        }
    }

    /// An output as the connection reads it.
    pub fn output(self, sql: &str, kind: Kind) -> String {
        match (self, kind) {
            (Dialect::Sqlite | Dialect::Spark, _) | (Dialect::MySql, Kind::Text | Kind::Raw) => sql.into(),
            (Dialect::MySql, Kind::Bits) => format!("CAST(CAST({sql} AS UNSIGNED) AS CHAR)"),
            (Dialect::Postgres, Kind::Zoned) => format!("CAST({sql} AT TIME ZONE 'UTC' AS text)"),
            (Dialect::Postgres, _) => format!("CAST({sql} AS text)"),
            (Dialect::MySql, _) => format!("CAST({sql} AS CHAR)"),
        }
    }

    /// The stored column `name`, if the database can compute with it as the schema's `column`.
    pub fn spelled(self, name: &str, kind: Kind, column: &Column) -> Option<Spelled> {
        use Dialect::{MySql, Postgres, Sqlite};
        let scale = column.ty.scale();
        let always = || "1 = 1".to_owned();
        let unit = format!("1{}", "0".repeat(scale as usize));
        let days = || format!("CAST({name} AS date) - DATE '1970-01-01'");
        // MySQL may have stored the 30th of February, and counts it as a day of March.
        let is_in_month = || format!("dayofmonth({name}) BETWEEN 1 AND dayofmonth(last_day({name}))");
        let (value, is_exact) = match (self, column.ty, kind) {
            (_, SqlType::Double, _) | (MySql, SqlType::Text { max_bytes: MAX_MYSQL_TEXT.. }, _) => return None,
            (Dialect::Spark, ..) => return spark::spelled(name, kind, column),
            // MySQL's UTF-8 may hold halves of surrogate pairs, which do not survive this conversion.
            (MySql, SqlType::Text { .. }, Kind::Text) => {
                let converted = self.bytes(&format!("CONVERT({name} USING utf16)"));
                (self.bytes(name), format!("{converted} = {}", self.bytes(name)))
            }
            (_, SqlType::Text { .. }, Kind::Text) => (self.bytes(name), always()),
            (Sqlite, SqlType::Text { .. }, Kind::Any) => (self.bytes(name), format!("{}({name})", sqlite::IS_TEXT)),
            (Sqlite, SqlType::Date, Kind::Any) => (format!("{}({name})", sqlite::DAYS), always()),
            (Postgres, SqlType::Date, Kind::Date) => {
                (self.whole(&format!("CASE WHEN isfinite({name}) THEN {} END", days())), always())
            }
            (Postgres, SqlType::Timestamp, Kind::Timestamp) => {
                let time =
                    format!("round({} * 1000000)", self.whole(&format!("extract(epoch FROM CAST({name} AS time))")));
                (
                    format!("CASE WHEN isfinite({name}) THEN {} * {MICROS_PER_DAY} + {time} END", self.whole(&days())),
                    always(),
                )
            }
            (MySql, SqlType::Date, Kind::Date) => {
                (self.whole(&format!("DATEDIFF({name}, DATE '1970-01-01')")), is_in_month())
            }
            (MySql, SqlType::Timestamp, Kind::Timestamp) => (
                self.whole(&format!("TIMESTAMPDIFF(MICROSECOND, TIMESTAMP '1970-01-01 00:00:00', {name})")),
                is_in_month(),
            ),
            (_, SqlType::Text { .. } | SqlType::Date | SqlType::Timestamp, _) => return None,
            (Postgres, SqlType::Boolean, Kind::Boolean) => (self.bit(name), always()),
            (Postgres | MySql, _, Kind::Exact) => {
                let units = format!("{name} * {}", self.whole(&unit));
                (self.whole(&format!("floor({units})")), format!("{units} = floor({units})"))
            }
            (Sqlite, _, Kind::Any) if scale == 0 => (name.into(), format!("typeof({name}) = 'integer'")),
            // A float stands for a decimal of few digits if it is the float nearest to that.
            (Sqlite, _, Kind::Any) if scale <= FLOAT_DIGITS => {
                let units = self.whole(&format!("round({name} * {unit}.0)"));
                let is_short =
                    format!("typeof({name}) IN ('integer', 'real') AND abs({name} * {unit}.0) < 1e{FLOAT_DIGITS}");
                (units.clone(), format!("{is_short} AND {units} / {unit}.0 = {name}"))
            }
            _ => return None,
        };
        Some(Spelled { value, is_exact })
    }
}
