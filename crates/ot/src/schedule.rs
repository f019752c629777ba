//! When OTs are made and how calls are cut into batches. All of it follows from public counts, and the protocol and
//! the [`OtSimulator`](crate::simulator::OtSimulator) both ask here.

use std::ops::Range;

use crate::{ferret, softspoken};

/// A fork takes this many OTs from the extension. By then it has spent about what it costs to start Ferret.
pub(crate) const EXTENSION_LIMIT: u64 = 1 << 17;

/// The most OTs that a batch spends in one direction, and the most bits of values that it sends. Each takes 16 MB.
pub(crate) const BATCH: usize = 1 << 20;
const BATCH_BITS: usize = 1 << 27;

/// Whether Ferret has started by this place in the schedule.
pub(crate) fn is_silent(drawn: u64) -> bool {
    drawn > EXTENSION_LIMIT
}

/// What must be made before some OTs can be drawn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Refill {
    /// This many OTs come from the extension. Those of a refill that also has iterations start Ferret.
    pub extended: usize,
    pub iterations: usize,
}

impl Refill {
    /// Returns the refill before `count` more OTs are drawn, and advances `drawn` past them.
    pub fn before(drawn: &mut u64, count: usize) -> Refill {
        let count = count as u64;
        if !is_silent(*drawn + count) {
            let made = |drawn: u64| if drawn == 0 { 0 } else { drawn.next_power_of_two().max(softspoken::TILE as u64) };
            let extended = (made(*drawn + count) - made(*drawn)) as usize;
            *drawn += count;
            return Refill { extended, iterations: 0 };
        }
        // A call that passes the limit takes all its OTs from Ferret.
        let extended = if is_silent(*drawn) { 0 } else { ferret::INPUTS.next_multiple_of(softspoken::TILE) };
        let first = drawn.saturating_sub(EXTENSION_LIMIT);
        let each = ferret::OUTPUTS as u64;
        *drawn = EXTENSION_LIMIT + first + count;
        Refill { extended, iterations: ((first + count).div_ceil(each) - first.div_ceil(each)) as usize }
    }

    /// Returns the length of the receiver's message, which comes first.
    pub fn extension_bytes(self) -> usize {
        softspoken::message_bytes(self.extended)
    }

    /// Returns the length of the sender's message, which comes next.
    pub fn tree_bytes(self) -> usize {
        self.iterations * ferret::MESSAGE_BYTES
    }
}

/// A run of like transfers, each a product of the receiver's bit and values of `bits` bits in all.
#[derive(Clone, Debug)]
pub(crate) struct TransferRun<T> {
    pub receiver: usize,
    pub items: Range<usize>,
    pub bits: usize,
    /// The tag tells the caller what the transfers are for.
    pub tag: T,
}

/// The transfers in one direction that share their messages.
pub(crate) struct TransferBatch<T> {
    pub runs: Vec<TransferRun<T>>,
    pub count: usize,
    bits: usize,
}

impl<T> TransferBatch<T> {
    /// Returns the length of the receiver's message.
    pub fn flip_bytes(&self) -> usize {
        self.count.div_ceil(8)
    }

    /// Returns the length of the sender's answer.
    pub fn value_bytes(&self) -> usize {
        self.bits.div_ceil(8)
    }
}

/// Cuts runs into pairs of batches, one for each receiver, and keeps their order.
pub(crate) fn batches<T: Copy>(runs: Vec<TransferRun<T>>) -> impl Iterator<Item = [TransferBatch<T>; 2]> {
    let mut waiting = [Vec::new(), Vec::new()];
    for run in runs.into_iter().rev().filter(|run| run.bits > 0 && !run.items.is_empty()) {
        waiting[run.receiver].push(run);
    }
    std::iter::from_fn(move || {
        if waiting.iter().all(Vec::is_empty) {
            return None;
        }
        Some(waiting.each_mut().map(take_batch))
    })
}

/// Takes a batch off the top of a stack.
fn take_batch<T: Copy>(waiting: &mut Vec<TransferRun<T>>) -> TransferBatch<T> {
    let mut batch = TransferBatch { runs: Vec::new(), count: 0, bits: 0 };
    while batch.count < BATCH
        && batch.bits < BATCH_BITS
        && let Some(run) = waiting.last_mut()
    {
        let count = run.items.len().min(BATCH - batch.count).min((BATCH_BITS - batch.bits).div_ceil(run.bits));
        batch.runs.push(TransferRun { items: run.items.start..run.items.start + count, ..*run });
        batch.count += count;
        batch.bits += count * run.bits;
        run.items.start += count;
        waiting.pop_if(|run| run.items.is_empty());
    }
    batch
}
