//! What each call sends, from public sizes alone.
//!
//! Bytes and rounds are exact. Times are nanoseconds of one party, fitted roughly to the benchmarks.

use orq_cost::Cost;
use orq_net::framed_length;

use crate::block::BLOCK_BYTES;
use crate::products::Shape;
use crate::schedule::{BATCH, PLAIN, Refill, Strip, batches, is_silent};
use crate::{base, ferret, permute, products, softspoken};

const SETUP_NS: f64 = 1.4e7;
/// For each message that is sent or received.
const MESSAGE_NS: f64 = 2000.0;
/// For each OT that the extension makes, each that Ferret hands out, and each iteration that it begins.
const EXTENDED_NS: f64 = 45.0;
const SILENT_NS: f64 = 20.0;
const ITERATION_NS: f64 = 5e6;
/// Beyond the OTs: for each triple, each transfer, and each byte of a transfer's values.
const TRIPLE_NS: f64 = 6.0;
const TRANSFER_NS: f64 = 15.0;
const VALUE_BYTE_NS: f64 = 1.6;

/// Rehearses the calls of one [`Ot`](crate::Ot), whose parties are senders 0 and 1 of a [`Cost`].
///
/// OTs are made ahead, so the cost of a call depends on those before it. A new `Ot` and every fork start at the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ledger {
    /// For each party as the chooser, its place in the schedule of refills.
    pub drawn: [u64; 2],
}

impl Ledger {
    /// [`Ot::new`](crate::Ot::new).
    pub fn setup(tally: &mut Cost) {
        exchange([base::MESSAGE_BYTES; 2], tally);
        exchange([softspoken::SETUP_BYTES; 2], tally);
        tally.work += SETUP_NS;
    }

    /// [`Ot::triples`](crate::Ot::triples).
    pub fn triples(&mut self, count: usize, tally: &mut Cost) {
        for first in (0..count).step_by(BATCH) {
            self.prepare([BATCH.min(count - first); 2], 0, tally);
        }
        tally.work += count as f64 * TRIPLE_NS;
    }

    /// How many more triples small calls can take from the extension. One call for more takes none from it.
    pub fn plain_triples(&self) -> usize {
        PLAIN.saturating_sub(self.drawn[0].max(self.drawn[1])) as usize
    }

    /// [`Ot::products`](crate::Ot::products).
    pub fn products(&mut self, shapes: &[Shape], tally: &mut Cost) {
        self.transfer(products::strips(shapes), tally);
    }

    /// [`Ot::permute`](crate::Ot::permute) either way, by a factor of party `knower`, of columns `bits` wide in all.
    pub fn permute(&mut self, knower: usize, rows: usize, bits: usize, tally: &mut Cost) {
        self.transfer(permute::strips(knower, rows, bits), tally);
    }

    fn transfer<T: Copy>(&mut self, strips: Vec<Strip<T>>, tally: &mut Cost) {
        for [zero, one] in batches(strips) {
            let count = zero.count + one.count;
            let bytes = zero.value_bytes() + one.value_bytes();
            self.prepare([zero.count, one.count], count * (BLOCK_BYTES + 1) + bytes, tally);
            exchange([zero.flip_bytes(), one.flip_bytes()], tally);
            exchange([one.value_bytes(), zero.value_bytes()], tally);
            tally.work += count as f64 * TRANSFER_NS + bytes as f64 * VALUE_BYTE_NS;
        }
    }

    /// `counts` are by chooser. The caller needs `scratch` bytes beside the OTs that wait.
    fn prepare(&mut self, counts: [usize; 2], mut scratch: usize, tally: &mut Cost) {
        let refills = [0, 1].map(|chooser| {
            let refill = Refill::before(&mut self.drawn[chooser], counts[chooser]);
            tally.work += refill.extended as f64 * EXTENDED_NS + refill.iterations as f64 * ITERATION_NS;
            if is_silent(self.drawn[chooser]) {
                tally.work += counts[chooser] as f64 * SILENT_NS;
                scratch += (2 + refill.iterations) * ferret::INPUTS * BLOCK_BYTES;
            } else {
                scratch += 2 * refill.extended * BLOCK_BYTES;
            }
            refill
        });
        exchange(refills.map(Refill::extension_bytes), tally);
        exchange([refills[1].tree_bytes(), refills[0].tree_bytes()], tally);
        tally.scratch = tally.scratch.max(scratch as u64);
    }
}

/// Each party sends its number of bytes, unless that is zero, and then receives.
fn exchange(bytes: [usize; 2], tally: &mut Cost) {
    let messages = [0, 1].map(|from| (from, 1 - from, framed_length(bytes[from])));
    let sent = &messages[usize::from(bytes[0] == 0)..1 + usize::from(bytes[1] != 0)];
    if !sent.is_empty() {
        tally.exchange(sent);
        tally.work += sent.len() as f64 * MESSAGE_NS;
    }
}
