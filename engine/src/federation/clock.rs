//! The time that `now()` gives in a federation.
//!
//! The analyst asks the parties for the time once for a script, and names it in each request. So all members bind the
//! same constant, also when a detached result is fetched days later. Nobody takes the analyst's word for it.

use orq_error::{Error, Result};

use super::units::moment;
use crate::query::Task;

/// Clocks may differ by this many seconds.
const MAX_SECONDS_AHEAD: u64 = 5 * 60;
/// The later queries of a script have the time of its start, which may be this many seconds ago.
const MAX_SECONDS_BEHIND: u64 = 60 * 60;

/// Refuses a query that reads the time, unless its time is near the `trusted` one. Both are in seconds since 1970.
pub fn check_time(task: &Task, trusted: u64) -> Result {
    let allowed = trusted.saturating_sub(MAX_SECONDS_BEHIND)..=trusted.saturating_add(MAX_SECONDS_AHEAD);
    if !task.reads_clock() || allowed.contains(&task.time) {
        return Ok(());
    }
    let message = format!("the query takes the time to be {}, but it is {}", moment(task.time), moment(trusted));
    Err(Error::refused(message).with_help(
        "a query that reads the time must start within an hour of its script, and the members' clocks must agree",
    ))
}

/// Refuses an `agreed` time that is far ahead of this party's `own`. Of two parties, one alone can move it forward.
pub fn check_not_ahead(agreed: u64, own: u64) -> Result {
    if agreed <= own.saturating_add(MAX_SECONDS_AHEAD) {
        return Ok(());
    }
    let message = format!("one party takes the time to be {}, and the other {}", moment(agreed), moment(own));
    Err(Error::refused(message).with_help("runs are renewed by the calendar, so the parties' clocks must agree"))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use orq_catalog::Schema;
    use orq_mpc::Scheme;
    use orq_planner::{Budget, Options};

    use super::*;
    use crate::federation::facts::QueryRequest;

    #[test]
    fn one_clock_cannot_start_the_next_period() {
        assert!(check_not_ahead(1300, 1000).is_ok());
        assert!(check_not_ahead(1301, 1000).is_err());
    }

    #[test]
    fn only_a_query_that_reads_the_time_needs_one_near_the_agreed() {
        const AGREED: u64 = 1_800_000_000;
        let schema = "CREATE TABLE t (day DATE); CREATE VIEW past AS SELECT day FROM t WHERE day < current_date";
        let schema = Arc::new(Schema::parse(schema, 8).unwrap());
        let is_accepted = |sql: &str, time: u64| {
            let request = QueryRequest::new(sql, 0, &Options::default(), time);
            check_time(&request.task(Scheme::Rep3, &schema, &Budget::default(), "study", true).unwrap(), AGREED).is_ok()
        };
        for sql in ["SELECT now()", "SELECT count(*) FROM past", "SELECT 1 FROM t WHERE now() > '2020-01-01'"] {
            let times = [0, AGREED - 3601, AGREED - 3600, AGREED + 300, AGREED + 301, u64::MAX];
            assert_eq!(times.map(|time| is_accepted(sql, time)), [false, false, true, true, false, false], "{sql}");
        }
        assert!(is_accepted("SELECT day FROM t", 0));
    }
}
