//! The cost model, which simulates each call's messages from public sizes alone.
//!
//! Bytes and rounds are exact. Times are nanoseconds of one party, fitted roughly to the benchmarks.

use orq_cost::Cost;
use orq_net::framed_length;

use crate::block::BLOCK_BYTES;
use crate::products::ProductShape;
use crate::schedule::{BATCH, EXTENSION_LIMIT, Refill, TransferRun, batches, is_silent};
use crate::{base, ferret, permute, products, softspoken};

const SETUP_NS: f64 = 1.4e7;
/// The time for each message that is sent or received.
const MESSAGE_NS: f64 = 2000.0;
/// The times for each OT that the extension makes, each that Ferret hands out, and each iteration that it begins.
const EXTENDED_NS: f64 = 45.0;
const SILENT_NS: f64 = 20.0;
const ITERATION_NS: f64 = 5e6;
/// The times beyond those of the OTs, for each triple, each transfer, and each byte of a transfer's values.
const TRIPLE_NS: f64 = 6.0;
const TRANSFER_NS: f64 = 15.0;
const VALUE_BYTE_NS: f64 = 1.6;

/// Simulates the calls of one [`Ot`](crate::endpoint::Ot), whose parties are senders 0 and 1 of a [`Cost`].
///
/// OTs are made ahead, so the cost of a call depends on those before it. A new `Ot` and every fork start at the
/// default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OtSimulator {
    /// Each party's place in the schedule of refills, as the receiver.
    pub drawn: [u64; 2],
}

impl OtSimulator {
    /// Charges [`Ot::new`](crate::endpoint::Ot::new).
    pub fn setup(cost: &mut Cost) {
        charge_exchange([base::MESSAGE_BYTES; 2], cost);
        charge_exchange([softspoken::SETUP_BYTES; 2], cost);
        cost.work += SETUP_NS;
    }

    /// Charges [`Ot::triples`](crate::endpoint::Ot::triples).
    pub fn triples(&mut self, count: usize, cost: &mut Cost) {
        for first in (0..count).step_by(BATCH) {
            self.prepare([BATCH.min(count - first); 2], 0, cost);
        }
        cost.work += count as f64 * TRIPLE_NS;
    }

    /// Counts the triples that small calls can still take from the extension. One call for more takes none from it.
    pub fn extension_triples_left(&self) -> usize {
        EXTENSION_LIMIT.saturating_sub(self.drawn[0].max(self.drawn[1])) as usize
    }

    /// Charges [`Ot::products`](crate::endpoint::Ot::products).
    pub fn products(&mut self, shapes: &[ProductShape], cost: &mut Cost) {
        self.transfer(products::runs(shapes), cost);
    }

    /// Charges [`Ot::permute`](crate::endpoint::Ot::permute) in either direction, by a factor that party
    /// `permuter` knows, of columns that are `bits` wide in all.
    pub fn permute(&mut self, permuter: usize, rows: usize, bits: usize, cost: &mut Cost) {
        self.transfer(permute::runs(permuter, rows, bits), cost);
    }

    fn transfer<T: Copy>(&mut self, runs: Vec<TransferRun<T>>, cost: &mut Cost) {
        for [zero, one] in batches(runs) {
            let count = zero.count + one.count;
            let bytes = zero.value_bytes() + one.value_bytes();
            self.prepare([zero.count, one.count], count * (BLOCK_BYTES + 1) + bytes, cost);
            charge_exchange([zero.flip_bytes(), one.flip_bytes()], cost);
            charge_exchange([one.value_bytes(), zero.value_bytes()], cost);
            cost.work += count as f64 * TRANSFER_NS + bytes as f64 * VALUE_BYTE_NS;
        }
    }

    /// Charges the refills before each party draws its count of OTs as the receiver. The caller needs `scratch` bytes
    /// beside the OTs that wait.
    fn prepare(&mut self, counts: [usize; 2], mut scratch: usize, cost: &mut Cost) {
        let mut refills = [Refill::default(); 2];
        for receiver in 0..2 {
            let refill = Refill::before(&mut self.drawn[receiver], counts[receiver]);
            cost.work += refill.extended as f64 * EXTENDED_NS + refill.iterations as f64 * ITERATION_NS;
            if is_silent(self.drawn[receiver]) {
                cost.work += counts[receiver] as f64 * SILENT_NS;
                scratch += (2 + refill.iterations) * ferret::INPUTS * BLOCK_BYTES;
            } else {
                scratch += 2 * refill.extended * BLOCK_BYTES;
            }
            refills[receiver] = refill;
        }
        charge_exchange(refills.map(Refill::extension_bytes), cost);
        charge_exchange([refills[1].tree_bytes(), refills[0].tree_bytes()], cost);
        cost.scratch = cost.scratch.max(scratch as u64);
    }
}

/// Each party sends its number of bytes, unless that is zero, and then receives.
fn charge_exchange(bytes: [usize; 2], cost: &mut Cost) {
    let messages = [0, 1].map(|from| (from, 1 - from, framed_length(bytes[from])));
    let sent = match bytes {
        [0, 0] => return,
        [_, 0] => &messages[..1],
        [0, _] => &messages[1..],
        _ => &messages[..],
    };
    cost.exchange(sent);
    cost.work += sent.len() as f64 * MESSAGE_NS;
}
