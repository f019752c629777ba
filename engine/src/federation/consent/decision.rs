//! What an owner has decided on a proposal, and how many of the approved runs each analyst has used.
//!
//! The parties are asked a script's queries one by one, and trust no client to say which of them make up a run. A query
//! joins a recent run that has the same values and has not had that query. Otherwise it begins a new run. So no query is
//! answered more often than there are runs.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::period::Period;
use crate::federation::id::Digest;
use crate::federation::units::{self, DAY};

/// A run's later queries may start until so many seconds after its first.
const MAX_RUN_SECONDS: u64 = DAY.as_secs();
/// Beyond this many, an analyst's oldest unfinished run is over.
const MAX_UNFINISHED_RUNS: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Decision {
    /// The serial number of the owner's statement.
    pub serial: u64,
    pub time: u64,
    pub ruling: Ruling,
    /// The runs of all analysts, in all periods.
    pub runs_used: u32,
    /// The only disclosures that an approved run may make.
    #[serde(default)]
    pub leaks: BTreeSet<String>,
    /// The keys are the analysts' names. The first release had one analyst, and stored only `runs_used`.
    #[serde(default)]
    usage: BTreeMap<String, Usage>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "snake_case")]
pub enum Ruling {
    Approved(Approval),
    Declined { reason: String },
    Revoked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Approval {
    /// Each analyst has this many runs.
    pub runs: u32,
    /// The runs are renewed in each such period.
    #[serde(default)]
    pub per: Option<Period>,
    /// The last second in which a query may start, since 1970.
    pub until: u64,
    pub waives_thresholds: bool,
}

/// One query of a proposal's script, as it is asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunStep {
    /// The query's place among the script's queries.
    pub query: usize,
    /// The script has this many queries.
    pub queries: usize,
    /// The digest of the parameters' values, which are the same throughout a run.
    pub values: Digest,
}

/// One analyst's runs under one approval.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Usage {
    /// The runs are those of the period that began at this second, or of all time if there are no periods.
    since: u64,
    runs: u32,
    /// The oldest comes first.
    unfinished: Vec<UnfinishedRun>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct UnfinishedRun {
    time: u64,
    values: Digest,
    /// The places of the queries that it has not had.
    remaining: BTreeSet<usize>,
}

impl Usage {
    fn run_awaiting(&self, step: RunStep) -> Option<usize> {
        self.unfinished.iter().position(|run| run.values == step.values && run.remaining.contains(&step.query))
    }
}

impl Decision {
    pub(super) fn new(serial: u64, time: u64, ruling: Ruling, leaks: BTreeSet<String>) -> Decision {
        Decision { serial, time, ruling, runs_used: 0, leaks, usage: BTreeMap::new() }
    }

    /// Returns the approval, unless it has expired at `time`.
    pub(crate) fn approval_at(&self, time: u64) -> Option<Approval> {
        let Ruling::Approved(approval) = self.ruling else { return None };
        (time <= approval.until).then_some(approval)
    }

    /// Returns the approval, if it lets the analyst take this step at `time`.
    pub(super) fn allowing(&self, analyst: &str, step: RunStep, time: u64) -> Option<Approval> {
        let approval = self.approval_at(time)?;
        let usage = self.usage_at(approval, analyst, time);
        (usage.runs < approval.runs || usage.run_awaiting(step).is_some()).then_some(approval)
    }

    /// Counts a step that the approval allows. A run counts in the period in which it begins.
    pub(super) fn count(&mut self, analyst: &str, step: RunStep, time: u64) {
        let Ruling::Approved(approval) = self.ruling else { return };
        let mut usage = self.usage_at(approval, analyst, time);
        let run = match usage.run_awaiting(step) {
            Some(run) => run,
            None => {
                self.runs_used = self.runs_used.saturating_add(1);
                usage.runs += 1;
                usage.unfinished.push(UnfinishedRun {
                    time,
                    values: step.values,
                    remaining: (0..step.queries).collect(),
                });
                usage.unfinished.len() - 1
            }
        };
        usage.unfinished[run].remaining.remove(&step.query);
        usage.unfinished.retain(|run| !run.remaining.is_empty());
        if usage.unfinished.len() > MAX_UNFINISHED_RUNS {
            usage.unfinished.remove(0);
        }
        self.usage.insert(analyst.into(), usage);
    }

    fn usage_at(&self, approval: Approval, analyst: &str, time: u64) -> Usage {
        let mut usage = self.usage.get(analyst).cloned().unwrap_or_default();
        if self.usage.is_empty() {
            usage.runs = self.runs_used;
        }
        // A clock that is set back renews nothing.
        let start = approval.per.map_or(0, |period| period.start(time));
        if start > usage.since {
            usage.since = start;
            usage.runs = 0;
        }
        usage.unfinished.retain(|run| time.saturating_sub(run.time) < MAX_RUN_SECONDS);
        usage
    }

    /// Describes the decision as it bears on these analysts, such as "approved until 2031-05-17 23:59:59 UTC, with 2 of
    /// 3 runs left".
    pub fn describe(&self, analysts: &[&str], time: u64) -> String {
        match &self.ruling {
            Ruling::Approved(approval) => self.describe_approval(*approval, analysts, time),
            Ruling::Declined { reason } if reason.is_empty() => "declined".into(),
            Ruling::Declined { reason } => format!("declined: {reason}"),
            Ruling::Revoked => "revoked".into(),
        }
    }

    fn describe_approval(&self, approval: Approval, analysts: &[&str], time: u64) -> String {
        let Approval { runs, per, until, waives_thresholds } = approval;
        let end = units::moment(until);
        if time > until {
            return format!("approved, but that expired at {end}");
        }
        let left = |analyst: &str| runs.saturating_sub(self.usage_at(approval, analyst, time).runs);
        let in_period = per.map(|period| format!(" for this {period}")).unwrap_or_default();
        if analysts.iter().all(|analyst| left(analyst) == 0) {
            let renewal = per.map(|period| period.next_start(time)).filter(|&next| next <= until);
            let renewal = renewal.map(|next| format!(" until {}", units::moment(next))).unwrap_or_default();
            return format!("approved, but its runs{in_period} are used up{renewal}");
        }
        let counts = match analysts {
            [analyst] => format!("{} of {runs} runs left{in_period}", left(analyst)),
            _ => {
                let each =
                    Vec::from_iter(analysts.iter().map(|analyst| format!("{analyst} {} of {runs}", left(analyst))));
                format!("runs left{in_period} ({})", each.join(", "))
            }
        };
        let waiver = if waives_thresholds { " and its thresholds waived" } else { "" };
        format!("approved until {end}, with {counts}{waiver}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// This is noon on the last day of January 2027.
    const NOON: u64 = 1_801_396_800;
    const HOUR: u64 = 3600;

    fn approved(runs: u32, per: Option<Period>) -> Decision {
        let approval = Approval { runs, per, until: u64::MAX, waives_thresholds: false };
        Decision::new(1, 0, Ruling::Approved(approval), BTreeSet::new())
    }

    /// Asks one query of a script of two, and returns whether it is allowed.
    fn ask(decision: &mut Decision, analyst: &str, query: usize, value: u8, time: u64) -> bool {
        let step = RunStep { query, queries: 2, values: Digest::of("test", &value) };
        let is_allowed = decision.allowing(analyst, step, time).is_some();
        if is_allowed {
            decision.count(analyst, step, time);
        }
        is_allowed
    }

    #[test]
    fn no_query_is_answered_more_often_than_there_are_runs() {
        for order in 0..64 {
            let mut decision = approved(2, None);
            let mut asked = [0, 0];
            for query in (0..6).map(|bit| (order >> bit) & 1) {
                asked[query] += 1;
                assert_eq!(ask(&mut decision, "a", query, 0, NOON), asked[query] <= 2, "{order:06b}");
            }
        }
    }

    #[test]
    fn a_run_has_one_analyst_one_set_of_values_and_one_day() {
        let mut decision = approved(1, None);
        assert!(ask(&mut decision, "a", 0, 7, NOON));
        assert!(!ask(&mut decision, "a", 1, 8, NOON));
        assert!(!ask(&mut decision, "a", 1, 7, NOON + 24 * HOUR));
        assert!(ask(&mut decision, "b", 1, 7, NOON));
        assert!(ask(&mut decision, "a", 1, 7, NOON + 23 * HOUR));
    }

    #[test]
    fn runs_are_renewed_once_in_each_period() {
        let mut decision = approved(1, Some(Period::Month));
        assert!(ask(&mut decision, "a", 0, 0, NOON));
        assert!(!ask(&mut decision, "a", 0, 0, NOON + 12 * HOUR - 1));
        let words = "approved, but its runs for this month are used up until 2027-02-01 00:00:00 UTC";
        assert_eq!(decision.describe(&["a"], NOON), words);
        // January's run ends in February, and leaves February's whole.
        for query in [1, 0, 1] {
            assert!(ask(&mut decision, "a", query, 0, NOON + 12 * HOUR));
        }
        assert!(!ask(&mut decision, "a", 0, 0, NOON));
        assert!(!ask(&mut decision, "a", 0, 0, NOON + 28 * 24 * HOUR));
        assert!(ask(&mut decision, "a", 0, 0, NOON + 29 * 24 * HOUR));
    }

    #[test]
    fn the_first_releases_runs_stay_used() {
        let stored = r#"{"serial": 2, "time": 5, "runs_used": 1,
                         "ruling": {"approved": {"runs": 2, "until": 4000000000, "waives_thresholds": false}}}"#;
        let mut decision: Decision = serde_json::from_str(stored).unwrap();
        assert!(ask(&mut decision, "a", 0, 0, NOON));
        assert!(!ask(&mut decision, "a", 0, 0, NOON));
    }
}
