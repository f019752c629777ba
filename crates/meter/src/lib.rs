//! Counts the work and the memory of planning on one thread, and stops it at a bound.
//!
//! Code that runs inside [`measure`] calls [`spend`] wherever its work grows with its input. A step is a count and not
//! a time, so every member stops the same queries. Outside [`measure`], nothing is ever stopped.
//!
//! Most of the work is in operations that cannot fail, such as making a gate or walking an expression. So a stop
//! unwinds the stack up to [`measure`]. It is no panic, and prints nothing. Measured code must keep no state that
//! outlives a stop half changed, and must not spend in a destructor.

mod allocator;

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

pub use allocator::CountingAllocator;
use allocator::{Share, allocated};

/// The bounds are checked again after this many steps, or once this many more bytes are allocated.
const STEPS_BETWEEN_CHECKS: u64 = 1 << 16;
const BYTES_BETWEEN_CHECKS: i64 = 1 << 20;

/// What a piece of work may take.
#[derive(Clone, Debug)]
pub struct Bounds {
    pub steps: u64,
    /// The further steps that all [`optional`] work may take together.
    pub optional_steps: u64,
    /// The nodes in one graph.
    pub gates: usize,
    /// The bytes that this work may hold. All measured work in the process has no more together.
    pub bytes: u64,
    /// However many bytes are to be had, it may hold only these, and some more for each gate.
    pub spare_bytes: u64,
    pub bytes_for_gate: u64,
    pub cancelled: Arc<AtomicBool>,
}

/// Why work was stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Steps,
    Gates,
    Bytes,
    SharedBytes,
    SpareBytes,
    Cancelled,
}

/// What a piece of work took.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub steps: u64,
    pub optional_steps: u64,
    /// The nodes in the largest graph.
    pub gates: usize,
    /// About the most bytes that it held.
    pub bytes: u64,
}

/// The counts that every [`spend`] reads.
struct Counter {
    steps: Cell<u64>,
    check_above_steps: Cell<u64>,
    check_above_bytes: Cell<i64>,
}

struct Meter {
    bounds: Bounds,
    usage: Usage,
    /// The count above which the work that runs now is stopped.
    step_limit: u64,
    is_optional: bool,
    share: Share,
    /// Where the stack stood when the work began.
    stack_start: usize,
}

impl Meter {
    fn hold(&mut self, bytes: u64) -> Option<Stop> {
        self.usage.bytes = self.usage.bytes.max(bytes);
        if bytes > self.bounds.bytes {
            Some(Stop::Bytes)
        } else if bytes.saturating_sub(self.usage.gates as u64 * self.bounds.bytes_for_gate) > self.bounds.spare_bytes {
            Some(Stop::SpareBytes)
        } else {
            None
        }
    }
}

thread_local! {
    static COUNTER: Counter = const {
        Counter { steps: Cell::new(0), check_above_steps: Cell::new(0), check_above_bytes: Cell::new(0) }
    };
    static METER: RefCell<Option<Meter>> = const { RefCell::new(None) };
}

/// Runs `work` within the bounds. Inside other measured work it is a part of that, and reports no usage of its own.
pub fn measure<T>(bounds: Bounds, work: impl FnOnce() -> T) -> (Result<T, Stop>, Usage) {
    if METER.with_borrow(Option::is_some) {
        return (Ok(work()), Usage::default());
    }
    let step_limit = bounds.steps;
    let stack_start = stack_position();
    let share = Share::new();
    METER.set(Some(Meter { bounds, usage: Usage::default(), step_limit, is_optional: false, share, stack_start }));
    COUNTER.with(|counter| counter.steps.set(0));
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        check();
        work()
    }));
    let mut usage = METER.take().map(|meter| meter.usage).unwrap_or_default();
    usage.steps = steps() - usage.optional_steps;
    let outcome = outcome.map_err(|payload| *payload.downcast::<Stop>().unwrap_or_else(|panic| resume_unwind(panic)));
    (outcome, usage)
}

/// Runs work that only improves a result, and gives it up if it takes too many steps or gates.
///
/// A lack of memory still stops everything. Members have different limits, and must not come to different results.
pub fn optional<T>(work: impl FnOnce() -> T) -> Option<T> {
    let start = steps();
    let is_outermost = with_meter(|meter| {
        if meter.is_optional {
            return false;
        }
        meter.is_optional = true;
        meter.step_limit = start + meter.bounds.optional_steps.saturating_sub(meter.usage.optional_steps);
        true
    });
    if is_outermost != Some(true) {
        return Some(work());
    }
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        check();
        work()
    }));
    with_meter(|meter| {
        meter.is_optional = false;
        meter.usage.optional_steps += steps() - start;
        meter.step_limit = meter.bounds.steps.saturating_add(meter.usage.optional_steps);
    });
    COUNTER.with(|counter| counter.check_above_steps.set(0));
    match outcome {
        Ok(result) => Some(result),
        Err(payload) if matches!(payload.downcast_ref(), Some(Stop::Steps | Stop::Gates)) => None,
        Err(payload) => resume_unwind(payload),
    }
}

/// Counts work. One step stands for a few nanoseconds, such as a look at one node.
#[inline]
pub fn spend(steps: usize) {
    let is_due = COUNTER.with(|counter| {
        let total = counter.steps.get().saturating_add(steps as u64);
        counter.steps.set(total);
        total > counter.check_above_steps.get() || allocated() > counter.check_above_bytes.get()
    });
    if is_due {
        check();
    }
}

/// Says that the work holds at least this many bytes in all, or is about to. This stops it before a large allocation,
/// and it is all that is known of memory in a program without the [`CountingAllocator`].
pub fn hold(bytes: usize) {
    stop_if(|meter| meter.hold(bytes as u64));
}

/// Says that a graph has grown to this many nodes.
pub fn hold_gates(gates: usize) {
    stop_if(|meter| {
        meter.usage.gates = meter.usage.gates.max(gates);
        (gates > meter.bounds.gates).then_some(Stop::Gates)
    });
}

#[cold]
fn check() {
    let step_limit = with_meter(|meter| meter.step_limit).unwrap_or(u64::MAX);
    COUNTER.with(|counter| {
        counter.check_above_steps.set(steps().saturating_add(STEPS_BETWEEN_CHECKS).min(step_limit));
        counter.check_above_bytes.set(allocated() + BYTES_BETWEEN_CHECKS);
    });
    stop_if(|meter| {
        let held = meter.share.update(meter.stack_start.abs_diff(stack_position()));
        if meter.bounds.cancelled.load(Relaxed) {
            Some(Stop::Cancelled)
        } else if steps() > step_limit {
            Some(Stop::Steps)
        } else if let Some(stop) = meter.hold(held) {
            Some(stop)
        } else if meter.share.is_too_large(meter.bounds.bytes) {
            Some(Stop::SharedBytes)
        } else {
            None
        }
    });
}

/// The stack is memory too, and a walk over a deep expression takes much of it.
fn stack_position() -> usize {
    let marker = 0u8;
    std::ptr::from_ref(&marker).addr()
}

fn steps() -> u64 {
    COUNTER.with(|counter| counter.steps.get())
}

fn with_meter<T>(change: impl FnOnce(&mut Meter) -> T) -> Option<T> {
    METER.with_borrow_mut(|meter| meter.as_mut().map(change))
}

fn stop_if(reason: impl FnOnce(&mut Meter) -> Option<Stop>) {
    if let Some(stop) = with_meter(reason).flatten() {
        resume_unwind(Box::new(stop));
    }
}

#[cfg(test)]
mod tests;
