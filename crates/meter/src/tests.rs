//! Work is stopped at each of its bounds, and nowhere else.

use std::alloc::System;
use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::allocator::CountingAllocator;
use crate::bounds::{Bounds, Stop};
use crate::meter::{STEPS_BETWEEN_CHECKS, hold, hold_gates, measure, optional, spend};

#[global_allocator]
static ALLOCATOR: CountingAllocator<System> = CountingAllocator(System);

const MB: usize = 1 << 20;

fn bounds() -> Bounds {
    Bounds {
        steps: 1000,
        optional_steps: 100,
        gates: 10,
        bytes: u64::MAX,
        spare_bytes: 20 * MB as u64,
        bytes_for_gate: MB as u64,
        cancelled: Arc::default(),
    }
}

fn spend_singly(steps: usize) {
    for _ in 0..steps {
        spend(1);
    }
}

fn allocate(megabytes: usize) -> Vec<u8> {
    let block = black_box(vec![0; megabytes * MB]);
    spend(1);
    block
}

#[test]
fn work_stops_exactly_at_its_bound() {
    assert_eq!(measure(bounds(), || spend_singly(1000)).0, Ok(()));
    let (outcome, usage) = measure(bounds(), || spend_singly(5000));
    assert_eq!((outcome, usage.steps), (Err(Stop::Steps), 1001));
    assert_eq!(measure(bounds(), || hold_gates(11)).0, Err(Stop::Gates));
    // Work outside a measurement has no bound, and does not count in the next one.
    spend_singly(5000);
    assert_eq!(measure(bounds(), || spend(7)).1.steps, 7);
}

#[test]
fn nested_work_counts_in_the_outer_measurement() {
    let twice = || [600, 600].map(|steps| measure(bounds(), || spend(steps)).0);
    assert_eq!(measure(bounds(), twice).0, Err(Stop::Steps));
}

#[test]
fn optional_work_is_given_up_and_takes_nothing_from_the_rest() {
    let (outcome, usage) = measure(bounds(), || {
        let attempts = [60, 60, 1].map(|steps| optional(|| spend_singly(steps)).is_some());
        spend_singly(1000);
        attempts
    });
    assert_eq!((outcome, usage.steps), (Ok([true, false, false]), 1000));
    let after_an_attempt = || {
        spend_singly(990);
        optional(|| spend(5));
        spend_singly(11);
    };
    assert_eq!(measure(bounds(), after_an_attempt).0, Err(Stop::Steps));
}

#[test]
fn a_lack_of_memory_never_changes_a_result() {
    assert_eq!(measure(bounds(), || optional(|| hold(21 * MB))).0, Err(Stop::SpareBytes));
}

#[test]
fn memory_counts_until_it_is_freed() {
    assert_eq!(measure(bounds(), || [8; 5].map(|megabytes| allocate(megabytes).len())).0, Ok([8 * MB; 5]));
    assert_eq!(measure(bounds(), || [8; 5].map(allocate).len()).0, Err(Stop::SpareBytes));
}

#[test]
fn the_stack_counts_as_memory() {
    fn descend(levels: usize) {
        let frame = [0u8; 1000];
        spend(1000);
        if levels > 0 {
            descend(levels - 1);
        }
        black_box(&frame);
    }
    let tight = || Bounds { steps: u64::MAX, spare_bytes: 300_000, ..bounds() };
    assert_eq!([10, 600].map(|levels| measure(tight(), || descend(levels)).0), [Ok(()), Err(Stop::SpareBytes)]);
}

#[test]
fn gates_bring_their_own_memory() {
    let with_gates = |gates| {
        hold_gates(gates);
        hold(25 * MB);
    };
    assert_eq!([4, 5].map(|gates| measure(bounds(), || with_gates(gates)).0), [Err(Stop::SpareBytes), Ok(())]);
}

#[test]
fn threads_share_the_memory() {
    let shared = || Bounds { bytes: 400 * MB as u64, spare_bytes: u64::MAX, ..bounds() };
    let beside = |megabytes| std::thread::spawn(move || measure(shared(), || allocate(megabytes).len()).0).join();
    let (outcomes, _) = measure(shared(), || {
        let _held = allocate(300);
        [250, 10].map(|megabytes| beside(megabytes).unwrap())
    });
    assert_eq!(outcomes, Ok([Err(Stop::SharedBytes), Ok(10 * MB)]));
    assert_eq!([250, 401].map(|megabytes| beside(megabytes).unwrap()), [Ok(250 * MB), Err(Stop::Bytes)]);
}

#[test]
fn cancelled_work_stops_within_a_count() {
    let bounds = Bounds { steps: u64::MAX, ..bounds() };
    let cancelled = bounds.cancelled.clone();
    let (outcome, usage) = measure(bounds, || {
        cancelled.store(true, Relaxed);
        spend_singly(10_000_000);
    });
    assert_eq!(outcome, Err(Stop::Cancelled));
    assert!(usage.steps <= STEPS_BETWEEN_CHECKS + 1);
}

#[test]
#[should_panic(expected = "a bug")]
fn a_panic_stays_a_panic() {
    let _ = measure(bounds(), || optional(|| panic!("a bug")));
}
