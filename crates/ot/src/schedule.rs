//! When OTs are made and how calls are cut into batches. All of it follows from public counts, and the protocol and
//! the [`Ledger`](crate::ledger::Ledger) both ask here.

use std::ops::Range;

use crate::{ferret, softspoken};

/// A fork takes this many OTs from the extension. By then it has spent about what it costs to start Ferret.
pub(crate) const PLAIN: u64 = 1 << 17;

/// The most OTs that a batch spends in one direction, and the most bits of values that it sends. Each takes 16 MB.
pub(crate) const BATCH: usize = 1 << 20;
const BATCH_BITS: usize = 1 << 27;

/// Whether Ferret has started by this place in the schedule.
pub(crate) fn is_silent(drawn: u64) -> bool {
    drawn > PLAIN
}

/// What must be made before some OTs can be drawn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Refill {
    /// OTs from the extension. Those of a refill that also has iterations start Ferret.
    pub extended: usize,
    pub iterations: usize,
}

impl Refill {
    /// Advances `drawn` by `count`.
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
        let first = drawn.saturating_sub(PLAIN);
        let each = ferret::OUTPUTS as u64;
        *drawn = PLAIN + first + count;
        Refill { extended, iterations: ((first + count).div_ceil(each) - first.div_ceil(each)) as usize }
    }

    /// What the chooser sends first.
    pub fn extension_bytes(self) -> usize {
        softspoken::message_bytes(self.extended)
    }

    /// What the sender sends next.
    pub fn tree_bytes(self) -> usize {
        self.iterations * ferret::MESSAGE_BYTES
    }
}

/// A run of like transfers, each a product of the chooser's bit and values of `bits` bits in all.
#[derive(Clone, Debug)]
pub(crate) struct Strip<T> {
    pub chooser: usize,
    pub items: Range<usize>,
    pub bits: usize,
    /// What the transfers are for.
    pub tag: T,
}

/// The transfers in one direction that share their messages.
pub(crate) struct Batch<T> {
    pub strips: Vec<Strip<T>>,
    pub count: usize,
    bits: usize,
}

impl<T> Batch<T> {
    /// What the chooser sends.
    pub fn flip_bytes(&self) -> usize {
        self.count.div_ceil(8)
    }

    /// What the sender answers.
    pub fn value_bytes(&self) -> usize {
        self.bits.div_ceil(8)
    }
}

/// Cuts strips into pairs of batches, one for each chooser, and keeps their order.
pub(crate) fn batches<T: Copy>(strips: Vec<Strip<T>>) -> impl Iterator<Item = [Batch<T>; 2]> {
    let mut waiting = [Vec::new(), Vec::new()];
    for strip in strips.into_iter().rev().filter(|strip| strip.bits > 0 && !strip.items.is_empty()) {
        waiting[strip.chooser].push(strip);
    }
    std::iter::from_fn(move || waiting.iter().any(|strips| !strips.is_empty()).then(|| waiting.each_mut().map(cut)))
}

/// Takes a batch off the top of a stack.
fn cut<T: Copy>(waiting: &mut Vec<Strip<T>>) -> Batch<T> {
    let mut batch = Batch { strips: Vec::new(), count: 0, bits: 0 };
    while batch.count < BATCH
        && batch.bits < BATCH_BITS
        && let Some(strip) = waiting.last_mut()
    {
        let count = strip.items.len().min(BATCH - batch.count).min((BATCH_BITS - batch.bits).div_ceil(strip.bits));
        batch.strips.push(Strip { items: strip.items.start..strip.items.start + count, ..*strip });
        batch.count += count;
        batch.bits += count * strip.bits;
        strip.items.start += count;
        waiting.pop_if(|strip| strip.items.is_empty());
    }
    batch
}
