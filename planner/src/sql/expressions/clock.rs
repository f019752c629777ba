//! `now()` and its kin. The time is a public constant that comes with the query, so every member makes the same plan.

use orq_catalog::{MICROS_PER_DAY, SqlError};

use crate::logical::Expr;
use crate::sql::argument::Clock;
use crate::sql::scope::Binder;
use crate::sql::types::{SECOND, Type, Typed};

impl Binder<'_> {
    /// Binds a function for which [`reads_clock`](crate::logical::reads_clock) holds.
    pub fn current_time(&mut self, name: &str) -> Result<Typed, SqlError> {
        let Some(Clock { seconds, is_open }) = self.clock else {
            return Err(SqlError::new(format!("{name} is allowed only in a query or a view"))
                .help("what is computed here must not change with time, so write a literal"));
        };
        self.names.reads_clock = true;
        let micros = seconds * SECOND;
        let value = match name {
            "current_date" => Typed::new(Expr::integer(micros / MICROS_PER_DAY), Type::Date),
            // A plan has one shape at every time of day, also at midnight.
            _ => Typed::new(Expr::integer(micros), Type::Timestamp),
        };
        Ok(if is_open { self.open_value(value) } else { value })
    }
}
