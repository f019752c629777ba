//! The types of expressions, and the conversions and range checks that SQL makes without being asked.

mod coerce;
mod expr_type;
mod interval;
mod range_checks;
mod typed;
mod zone;

pub use coerce::unify;
pub use expr_type::Type;
pub use interval::{HOUR, MINUTE, SECOND, interval, parse_interval, unit};
pub use range_checks::{
    in_calendar, in_double_range, null_past_range, within_double, within_type, without_calendar_check,
};
pub use typed::{Typed, UnboundParameter};
pub use zone::{is_utc, parse_zoned};
