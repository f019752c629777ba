//! The cost model of `rep3`, which simulates the three parties' messages.

use orq_cost::{Conversion, Cost, CostModel, Keep, Operation, Route};
use orq_net::framed_length;

use super::convert::dealt_bytes;
use super::party::{dealer_of, next, previous};
use super::permute::outsider;
use crate::bundle::BundleShape;
use crate::permutation::factor_steps;
use crate::prg::SEED_BYTES;
use crate::protocol::COIN_TOSS_BYTES;
use crate::protocols::common_cost::charge_common;
use crate::share::operands::{conversion_input, conversion_output};
use crate::share::wire::packed_bytes;
use crate::simulation::{BYTE_NS, CostSimulation, MESSAGE_NS, Message, ProductBatch, charge_round};

pub(crate) struct Rep3Costs;

pub(crate) fn charge_start(cost: &mut Cost) {
    charge_passes(SEED_BYTES, 1, cost);
}

/// Charges `times` rounds in which each party sends to the previous one.
fn charge_passes(bytes: usize, times: u64, cost: &mut Cost) {
    if bytes == 0 {
        return;
    }
    // From the second pass on, three more passes add three to every clock.
    let skipped = times.saturating_sub(2) / 3 * 3;
    for _ in skipped..times {
        charge_round((0..3).map(|from| Message { from, to: previous(from), bytes }), cost);
    }
    for clock in &mut cost.clocks {
        *clock += skipped;
    }
    for sent in &mut cost.bytes {
        *sent += skipped * framed_length(bytes);
    }
    cost.work += skipped as f64 * (MESSAGE_NS + bytes as f64 * BYTE_NS);
}

/// Lists the messages in which the other two parties reshare to `outsider`.
fn resharing(outsider: usize, bytes: usize) -> [Message; 2] {
    [previous(outsider), next(outsider)].map(|from| Message { from, to: outsider, bytes })
}

fn charge_conversions(items: &[Conversion], cost: &mut Cost) {
    let mut dealt = [0; 3];
    let mut reshared = [0; 3];
    for (index, &item) in items.iter().enumerate() {
        let dealer = dealer_of(index, conversion_input(item).rows);
        let (rows, width) = conversion_output(item);
        dealt[dealer] += dealt_bytes(item);
        reshared[dealer] += packed_bytes(rows, width);
    }
    charge_round((0..3).map(|from| Message { from, to: previous(from), bytes: dealt[from] }), cost);
    charge_round((0..3).flat_map(|dealer| resharing(dealer, reshared[dealer])), cost);
}

fn charge_arithmetic_to_bits(numbers: &[(usize, u32)], cost: &mut Cost) {
    let mut dealt = [0; 3];
    for (index, &(rows, width)) in numbers.iter().enumerate() {
        dealt[dealer_of(index, rows)] += rows.div_ceil(8) * width as usize;
    }
    charge_round((0..3).map(|from| Message { from, to: next(from), bytes: dealt[from] }), cost);
}

fn charge_permutation(rows: usize, route: Route, keep: Keep, planes: usize, widths: &[u32], cost: &mut Cost) {
    let all_bytes = BundleShape::row_words(rows, planes, widths).length();
    let kept_bytes = BundleShape::shares(keep.rows(), planes, widths).length();
    let steps = factor_steps(3, false, route);
    let mut idle = outsider(rows, steps[0].factor);
    for step in steps {
        let leaver = outsider(rows, step.factor);
        if leaver != idle {
            charge_round([Message { from: leaver, to: idle, bytes: all_bytes }], cost);
            idle = leaver;
        }
    }
    charge_round(resharing(idle, kept_bytes), cost);
}

impl CostSimulation for Rep3Costs {
    fn charge_products(&self, batch: ProductBatch, times: u64, cost: &mut Cost) {
        charge_passes(batch.result_bytes, times, cost);
    }

    fn charge_opening(&self, values: &BundleShape, cost: &mut Cost) {
        charge_passes(values.length(), 1, cost);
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

    fn compares_digits(&self) -> bool {
        true
    }

    fn permutes_in_blocks(&self) -> bool {
        true
    }

    fn charge(&self, operation: &Operation, cost: &mut Cost) {
        charge_common(self, operation, cost);
        match operation {
            Operation::Convert(items) => charge_conversions(items, cost),
            Operation::ArithmeticToBits(numbers) => charge_arithmetic_to_bits(numbers, cost),
            Operation::ApplyPermutation { rows, route, keep, planes, widths } => {
                charge_permutation(*rows, *route, *keep, *planes, widths, cost)
            }
            Operation::CoinToss => charge_passes(COIN_TOSS_BYTES, 1, cost),
            Operation::Gates(_) | Operation::Sort(_) | Operation::Deliver(_) => {}
        }
    }
}
