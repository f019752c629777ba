//! What planning one query may take.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use orq_catalog::{SqlError, with_deep_stack};
use orq_error::ErrorCode;
use orq_meter::{Bounds, Stop, Usage};

use crate::limits::{MAX_GATES, MAX_PLANNING_BYTES, MAX_STEPS};
use crate::units;

/// Ordinary queries are planned in less than this, which is small beside what any process needs to start.
const MIN_PLANNING_BYTES: u64 = 45_000_000;

/// About what a gate takes once it is scheduled.
const BYTES_FOR_GATE: u64 = 128;

const SIMPLIFY: &str = "split it into smaller queries, join with a table in place of a long list, or narrow its \
                        columns with CHECK";

/// The bounds on planning one query. Those on its work are counts, so that all members refuse the same queries.
#[derive(Clone, Debug)]
pub struct Budget {
    memory_limit: u64,
    step_limit: u64,
    cancelled: Arc<AtomicBool>,
    usage: Arc<Mutex<Usage>>,
}

impl Default for Budget {
    fn default() -> Budget {
        Budget::new(u64::MAX, Arc::default())
    }
}

impl Budget {
    /// Planning stays within `memory_limit` bytes, and stops once `cancelled` is set.
    pub fn new(memory_limit: u64, cancelled: Arc<AtomicBool>) -> Budget {
        Budget { memory_limit, step_limit: MAX_STEPS, cancelled, usage: Arc::default() }
    }

    /// Sets another bound on the steps, which lets a test meet it soon. Members that plan together need the same one.
    pub fn with_step_limit(self, step_limit: u64) -> Budget {
        Budget { step_limit, ..self }
    }

    pub fn memory_limit(&self) -> u64 {
        self.memory_limit
    }

    /// Returns the most that any one call of the planner has taken under this budget.
    pub fn usage(&self) -> Usage {
        *self.recorded()
    }

    /// Runs a call of the planner within the bounds, on a stack that fits any tree.
    ///
    /// Each outermost call has a count of its own. So its outcome does not depend on what a member has planned before.
    pub(crate) fn within<T: Send>(&self, work: impl FnOnce() -> Result<T, SqlError> + Send) -> Result<T, SqlError> {
        let bounds = Bounds {
            steps: self.step_limit,
            optional_steps: self.step_limit / 2,
            gates: MAX_GATES,
            bytes: self.planning_bytes(),
            spare_bytes: MAX_PLANNING_BYTES,
            bytes_for_gate: BYTES_FOR_GATE,
            cancelled: self.cancelled.clone(),
        };
        let (outcome, usage) = with_deep_stack(|| orq_meter::measure(bounds, work));
        let mut most = self.recorded();
        most.steps = most.steps.max(usage.steps);
        most.optional_steps = most.optional_steps.max(usage.optional_steps);
        most.gates = most.gates.max(usage.gates);
        most.bytes = most.bytes.max(usage.bytes);
        outcome.map_err(|stop| self.refusal(stop))?
    }

    fn recorded(&self) -> MutexGuard<'_, Usage> {
        self.usage.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Planning may hold half of the limit, since a list that grows leaves as much behind with the allocator.
    fn planning_bytes(&self) -> u64 {
        (self.memory_limit / 2).max(MIN_PLANNING_BYTES)
    }

    fn refusal(&self, stop: Stop) -> SqlError {
        let over = |limit: String| SqlError::limit(format!("planning this query is over the limit of {limit}"));
        let share = format!(
            "{}, which is what a memory limit of {} leaves for planning",
            units::bytes(self.planning_bytes() as f64),
            units::bytes(self.memory_limit as f64)
        );
        match stop {
            Stop::Cancelled => SqlError::new("cancelled").code(ErrorCode::Cancelled),
            Stop::Steps => over(format!("{} steps", self.step_limit)).help(SIMPLIFY),
            Stop::Gates => over(format!("{MAX_GATES} gates for each row")).help(SIMPLIFY),
            Stop::SpareBytes => {
                over(format!("{} of memory beside its gates", units::bytes(MAX_PLANNING_BYTES as f64))).help(SIMPLIFY)
            }
            Stop::Bytes => SqlError::limit(format!("planning this query needs more than {share}"))
                .help(format!("raise --memory-limit, {SIMPLIFY}")),
            Stop::SharedBytes => SqlError::limit(format!("the queries being planned together need more than {share}"))
                .help("ask again when the others are done, or raise --memory-limit"),
        }
    }
}
