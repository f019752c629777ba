//! Hides how long an agent's work on its rows takes.

use std::time::{Duration, Instant};

const LEAST_PERIOD: Duration = Duration::from_millis(100);
/// The largest tables are in clusters, whose time does not follow from their rows.
const GREATEST_PERIOD: Duration = Duration::from_secs(10);
const MICROSECONDS_PER_ROW: u64 = 2;

/// With a period, each piece of work whose time depends on the rows seems to take a whole number of periods.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pace(pub Option<Duration>);

/// Gives the periods that work of this length takes, and the time that is left of the last. None takes no period.
fn rounded_up(taken: Duration, period: Duration) -> (u128, Duration) {
    let taken = taken.as_nanos();
    let period = period.as_nanos().max(1);
    (taken / period + 1, Duration::from_nanos((period - taken % period) as u64))
}

impl Pace {
    /// Gives a period in which a step on so many rows usually ends. It follows from the count that the parties are shown, so
    /// it tells them nothing more.
    pub fn default_period(shown_rows: u64) -> Duration {
        GREATEST_PERIOD.min(LEAST_PERIOD + Duration::from_micros(shown_rows.saturating_mul(MICROSECONDS_PER_ROW)))
    }

    /// Does the work, and waits for the end of its last period. A failure waits too. The work must not talk to a peer,
    /// who could then choose where a period ends.
    pub fn hold<T>(self, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let done = work();
        if let Some(period) = self.0 {
            let (periods, rest) = rounded_up(start.elapsed(), period);
            match periods {
                1 => tracing::debug!("a step is held"),
                _ => tracing::warn!(periods, "a step is held past one period of --pace, which the parties can see"),
            }
            std::thread::sleep(rest);
        }
        done
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_period_grows_with_the_rows_up_to_a_bound() {
        let periods = [0, 1_000_000, u64::MAX].map(|rows| Pace::default_period(rows).as_millis());
        assert_eq!(periods, [100, 2100, 10_000]);
    }

    #[test]
    fn work_ends_with_a_period() {
        let millis = Duration::from_millis;
        for (taken, periods) in [(0, 1), (1, 1), (249, 1), (250, 2), (251, 2), (1999, 8)] {
            assert_eq!(rounded_up(millis(taken), millis(250)), (periods, millis(periods as u64 * 250 - taken)));
        }
    }
}
