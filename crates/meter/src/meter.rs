//! The meter of one thread, and the calls that count against it.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::Relaxed;

use crate::account::MemoryAccount;
use crate::allocator::allocated;
use crate::bounds::{Bounds, Stop, Usage};

/// The bounds are checked again after this many steps, or once this many more bytes are allocated.
pub(crate) const STEPS_BETWEEN_CHECKS: u64 = 1 << 16;
const BYTES_BETWEEN_CHECKS: i64 = 1 << 20;

/// The counts that every [`spend`] reads.
struct Counter {
    steps: Cell<u64>,
    check_above_steps: Cell<u64>,
    check_above_bytes: Cell<i64>,
}

struct Meter {
    bounds: Bounds,
    usage: Usage,
    /// The work that runs now is stopped above this count.
    step_limit: u64,
    is_optional: bool,
    account: MemoryAccount,
    /// The stack stood at this address when the work began.
    stack_start: usize,
}

impl Meter {
    /// Switches to the budget of optional work at the count `start`. Returns false if such work is running already.
    fn begin_optional(&mut self, start: u64) -> bool {
        if self.is_optional {
            return false;
        }
        self.is_optional = true;
        self.step_limit = start + self.bounds.optional_steps.saturating_sub(self.usage.optional_steps);
        true
    }

    /// Switches back to the main budget, from which the steps `spent` on optional work take nothing.
    fn end_optional(&mut self, spent: u64) {
        self.is_optional = false;
        self.usage.optional_steps += spent;
        self.step_limit = self.bounds.steps.saturating_add(self.usage.optional_steps);
    }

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
    let account = MemoryAccount::new();
    METER.set(Some(Meter { bounds, usage: Usage::default(), step_limit, is_optional: false, account, stack_start }));
    COUNTER.with(|counter| counter.steps.set(0));
    let outcome = run_until_stopped(work);
    let mut usage = METER.take().map(|meter| meter.usage).unwrap_or_default();
    usage.steps = steps() - usage.optional_steps;
    match outcome {
        Ok(result) => (Ok(result), usage),
        Err(payload) => match payload.downcast::<Stop>() {
            Ok(stop) => (Err(*stop), usage),
            Err(panic) => resume_unwind(panic),
        },
    }
}

/// Runs work that only improves a result, and gives it up if it takes too many steps or gates.
///
/// A lack of memory still stops everything. Members have different limits, and must not come to different results.
pub fn optional<T>(work: impl FnOnce() -> T) -> Option<T> {
    let start = steps();
    let is_outermost = with_meter(|meter| meter.begin_optional(start));
    if is_outermost != Some(true) {
        return Some(work());
    }
    let outcome = run_until_stopped(work);
    with_meter(|meter| meter.end_optional(steps() - start));
    // The limit has changed, so the next step checks the bounds.
    COUNTER.with(|counter| counter.check_above_steps.set(0));
    match outcome {
        Ok(result) => Some(result),
        Err(payload) if matches!(payload.downcast_ref(), Some(Stop::Steps | Stop::Gates)) => None,
        Err(payload) => resume_unwind(payload),
    }
}

/// Runs `work`, and catches a stop or a panic.
fn run_until_stopped<T>(work: impl FnOnce() -> T) -> std::thread::Result<T> {
    catch_unwind(AssertUnwindSafe(|| {
        check_bounds();
        work()
    }))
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
        check_bounds();
    }
}

/// Says that the work holds at least this many bytes in all, or is about to. This stops it before a large allocation,
/// and it is all that is known of memory in a program without the [`CountingAllocator`](crate::CountingAllocator).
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
fn check_bounds() {
    let step_limit = with_meter(|meter| meter.step_limit).unwrap_or(u64::MAX);
    COUNTER.with(|counter| {
        counter.check_above_steps.set(steps().saturating_add(STEPS_BETWEEN_CHECKS).min(step_limit));
        counter.check_above_bytes.set(allocated() + BYTES_BETWEEN_CHECKS);
    });
    stop_if(|meter| {
        let held = meter.account.update(meter.stack_start.abs_diff(stack_position()));
        if meter.bounds.cancelled.load(Relaxed) {
            Some(Stop::Cancelled)
        } else if steps() > step_limit {
            Some(Stop::Steps)
        } else if let Some(stop) = meter.hold(held) {
            Some(stop)
        } else if meter.account.is_too_large(meter.bounds.bytes) {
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
