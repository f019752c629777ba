//! A rehearsal of the three parties' messages.

use orq_cost::{Conversion, Cost, CostModel, Keep, Operation, Route};

use super::arithmetic_to_bits::dealer;
use super::convert::dealing;
use super::permute::outsider;
use super::{next, previous};
use crate::bundle::Outline;
use crate::permutation::legs;
use crate::prg::SEED_BYTES;
use crate::protocol::{TOSS_BYTES, conversion_output};
use crate::share::wire::packed_bytes;
use crate::simulation::{self, BYTE_NS, Batch, CostSimulation, MESSAGE_NS, exchange, framed};

pub(crate) struct Rep3Costs;

pub(crate) fn charge_start(tally: &mut Cost) {
    pass_around(SEED_BYTES as u64, 1, tally);
}

/// Each party sends to the previous one, `times` times in a row.
fn pass_around(bytes: u64, times: u64, tally: &mut Cost) {
    if bytes == 0 {
        return;
    }
    // From the second pass on, three more passes add three to every clock.
    let skipped = times.saturating_sub(2) / 3 * 3;
    for _ in skipped..times {
        exchange((0..3).map(|party| (party, previous(party), bytes as usize)), tally);
    }
    for clock in tally.clocks.iter_mut() {
        *clock += skipped;
    }
    for sent in tally.bytes.iter_mut() {
        *sent += skipped * framed(bytes);
    }
    tally.work += skipped as f64 * (MESSAGE_NS + bytes as f64 * BYTE_NS);
}

fn to_outsider(outsider: usize, bytes: usize) -> [(usize, usize, usize); 2] {
    [(previous(outsider), outsider, bytes), (next(outsider), outsider, bytes)]
}

fn convert(items: &[Conversion], tally: &mut Cost) {
    let mut dealt = [0; 3];
    let mut reshared = [0; 3];
    for (index, &item) in items.iter().enumerate() {
        let (dealer, bytes) = dealing(index, item);
        let (rows, width) = conversion_output(item);
        dealt[dealer] += bytes;
        reshared[dealer] += packed_bytes(rows, width);
    }
    exchange((0..3).map(|dealer| (dealer, previous(dealer), dealt[dealer])), tally);
    exchange((0..3).flat_map(|dealer| to_outsider(dealer, reshared[dealer])), tally);
}

fn arithmetic_to_bits(numbers: &[(usize, u32)], tally: &mut Cost) {
    let mut dealt = [0; 3];
    for (index, &(rows, width)) in numbers.iter().enumerate() {
        dealt[dealer(index, rows)] += rows.div_ceil(8) * width as usize;
    }
    exchange((0..3).map(|dealer| (dealer, next(dealer), dealt[dealer])), tally);
}

fn travel(rows: usize, route: Route, keep: Keep, planes: usize, widths: &[u32], tally: &mut Cost) {
    let whole = Outline::row_words(rows, planes, widths).length();
    let kept = Outline::shares(keep.rows(), planes, widths).length();
    let idle: Vec<usize> = legs(3, false, route).iter().map(|leg| outsider(rows, leg.factor)).collect();
    for pair in idle.windows(2).filter(|pair| pair[0] != pair[1]) {
        exchange([(pair[1], pair[0], whole)], tally);
    }
    exchange(to_outsider(idle[idle.len() - 1], kept), tally);
}

impl CostSimulation for Rep3Costs {
    fn products(&self, batch: Batch, times: u64, tally: &mut Cost) {
        pass_around(batch.results as u64, times, tally);
    }

    fn open(&self, values: &Outline, tally: &mut Cost) {
        pass_around(values.length() as u64, 1, tally);
    }
}

impl CostModel for Rep3Costs {
    fn senders(&self) -> usize {
        3
    }

    fn components(&self) -> usize {
        2
    }

    fn summands(&self) -> usize {
        2
    }

    fn charge(&self, operation: &Operation, tally: &mut Cost) {
        simulation::charge_shared(self, operation, tally);
        match operation {
            Operation::Convert(items) => convert(items, tally),
            Operation::ArithmeticToBits(numbers) => arithmetic_to_bits(numbers, tally),
            Operation::ApplyPermutation { rows, route, keep, planes, widths } => {
                travel(*rows, *route, *keep, *planes, widths, tally)
            }
            Operation::CoinToss => pass_around(TOSS_BYTES as u64, 1, tally),
            Operation::Gates(_) | Operation::Sort(_) | Operation::Deliver(_) => {}
        }
    }
}
