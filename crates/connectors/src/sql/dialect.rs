//! The differences between the databases' SQL dialects: names, parameters, casts and comparisons.

/// This type is several times faster than the wide one, so a number has it wherever its bounds allow.
pub(super) const SPARK_NARROW: &str = "BIGINT";
const SPARK_NARROW_BITS: u64 = 63;
pub(super) const SPARK_WIDE: &str = "DECIMAL(38, 0)";

/// The SQLite driver registers this function, which tells whether a value is text in valid UTF-8. SQLite itself never
/// checks that.
pub(crate) const SQLITE_IS_TEXT: &str = "orq_is_text";
/// The SQLite driver registers this function, which gives a date's days since 1970 by the engine's own calendar, or
/// NULL if the value is no date.
pub(crate) const SQLITE_DAYS: &str = "orq_days";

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
pub(crate) enum StoredType {
    /// An integer or a decimal.
    Exact,
    /// A decimal with so many fractional digits.
    Scaled(u32),
    Boolean,
    Date,
    Timestamp,
    /// An instant, which is read in UTC.
    TimestampWithZone,
    Text,
    /// Each value has a type of its own, as in SQLite.
    Any,
    /// A float or a string of bytes in MySQL, whose cast to text drops digits and replaces bytes. It is only fetched.
    Raw,
    /// MySQL's `BIT`, which is fetched as the number that it spells.
    Bits,
    /// Any other type, which is only fetched.
    Other,
}

impl Dialect {
    pub fn quoted(self, name: &str) -> String {
        let quote = if self == Dialect::MySql { "`" } else { "\"" };
        format!("{quote}{}{quote}", name.replace(quote, &quote.repeat(2)))
    }

    /// Returns the placeholder of the parameter with this number, which counts from one.
    pub fn parameter(self, number: usize) -> String {
        if self == Dialect::Postgres { format!("CAST(${number} AS text)") } else { "?".into() }
    }

    /// Casts a whole number, or its digits, to the widest exact type.
    pub fn whole(self, sql: &str) -> String {
        match self {
            Dialect::Sqlite => format!("CAST({sql} AS INTEGER)"),
            Dialect::Postgres => format!("CAST({sql} AS numeric)"),
            Dialect::MySql => format!("CAST({sql} AS DECIMAL(65, 0))"),
            Dialect::Spark => format!("CAST({sql} AS {})", SPARK_WIDE),
        }
    }

    /// Casts the [`parameter`](Dialect::parameter) that has these digits to a number.
    pub fn literal(self, parameter: &str, digits: &str) -> String {
        match self {
            Dialect::Spark if digits.parse::<i64>().is_ok() => format!("CAST({parameter} AS {})", SPARK_NARROW),
            _ => self.whole(parameter),
        }
    }

    /// Returns what is bound for a text. Spark pastes parameters into the SQL, where settings change what quotes mean,
    /// so it gets hexadecimal digits.
    pub fn encoded(self, text: &str) -> String {
        if self == Dialect::Spark { text.bytes().map(|byte| format!("{byte:02x}")).collect() } else { text.into() }
    }

    /// Turns the [`parameter`](Dialect::parameter) that has an [`encoded`](Dialect::encoded) text into its bytes.
    pub fn decoded(self, parameter: &str) -> String {
        if self == Dialect::Spark { format!("unhex({parameter})") } else { self.bytes(parameter) }
    }

    /// Filters a view behind an optimisation fence, so that the condition is tested only on rows that the view gives.
    /// An optimiser would otherwise try it before the view's own filters, and compute columns of rows never validated.
    pub fn filtered_view(self, view: &str, columns: &str, condition: &str) -> String {
        if self == Dialect::Spark {
            // Spark moves no condition that it takes to be random. The added part is never true.
            format!("{view} WHERE ({condition}) OR spark_partition_id() < 0")
        } else {
            // No condition is moved past a limit.
            format!("(SELECT {columns} FROM {view} LIMIT {} OFFSET 0) AS fenced WHERE {condition}", i64::MAX)
        }
    }

    /// Widens an operand as far as a step needs whose result has up to `bits` bits.
    pub fn widened(self, sql: &str, bits: u64) -> String {
        if self == Dialect::Spark && bits > SPARK_NARROW_BITS { self.whole(sql) } else { sql.into() }
    }

    /// Returns the bits of the greatest magnitude that [`whole`](Dialect::whole) numbers compute with exactly.
    pub fn exact_bits(self) -> u64 {
        match self {
            Dialect::Sqlite => 63,
            Dialect::Postgres => 1000,
            Dialect::MySql => 210,
            Dialect::Spark => 126,
        }
    }

    /// Casts a text so that it compares byte by byte.
    pub fn bytes(self, sql: &str) -> String {
        match self {
            Dialect::Sqlite => format!("(CAST({sql} AS TEXT) COLLATE BINARY)"),
            Dialect::Postgres => format!("(CAST({sql} AS text) COLLATE \"C\")"),
            Dialect::MySql => format!("CAST(CONVERT({sql} USING utf8mb4) AS BINARY)"),
            Dialect::Spark => format!("CAST({sql} AS BINARY)"),
        }
    }

    /// Returns the condition that [`bytes`](Dialect::bytes) are at most `max_bytes` long, and have no NUL.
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

    /// Casts a condition to 0, 1 or NULL.
    pub fn bit(self, condition: &str) -> String {
        match self {
            Dialect::Postgres => format!("CAST({condition} AS integer)"),
            Dialect::Spark => format!("CAST({condition} AS {})", SPARK_NARROW),
            Dialect::Sqlite | Dialect::MySql => condition.into(),
        }
    }

    /// Casts an output to the form in which the driver reads it.
    pub fn output(self, sql: &str, ty: StoredType) -> String {
        match (self, ty) {
            (Dialect::Sqlite | Dialect::Spark, _) | (Dialect::MySql, StoredType::Text | StoredType::Raw) => sql.into(),
            (Dialect::MySql, StoredType::Bits) => format!("CAST(CAST({sql} AS UNSIGNED) AS CHAR)"),
            (Dialect::Postgres, StoredType::TimestampWithZone) => format!("CAST({sql} AT TIME ZONE 'UTC' AS text)"),
            (Dialect::Postgres, _) => format!("CAST({sql} AS text)"),
            (Dialect::MySql, _) => format!("CAST({sql} AS CHAR)"),
        }
    }
}
