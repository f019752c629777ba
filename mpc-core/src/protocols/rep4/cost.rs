//! The cost model of `rep4`, which simulates the four parties' messages.

use orq_cost::{Conversion, Cost, CostModel, Keep, Operation, Route};

use super::convert::split_bytes;
use super::joint::{CROSSING, HALVES, JointRound, JointSend, OPENINGS, PAIRS};
use super::keys::{CONTRIBUTION_BYTES, KEY_HASH_BYTES};
use super::party::{PARTIES, SLOTS};
use super::permute::{outsider, resharing_sends};
use crate::bundle::BundleShape;
use crate::permutation::factor_steps;
use crate::protocol::COIN_TOSS_BYTES;
use crate::protocols::common_cost::charge_common;
use crate::share::operands::{conversion_input, conversion_output, is_selection};
use crate::share::wire::packed_bytes;
use crate::simulation::{BYTE_NS, CostSimulation, ProductBatch, charge_all_to_all, charge_repeated, need_scratch};

pub(crate) struct Rep4Costs;

pub(crate) fn charge_start(cost: &mut Cost) {
    charge_all_to_all(PARTIES, |_, _| CONTRIBUTION_BYTES, cost);
    charge_all_to_all(PARTIES, |_, _| KEY_HASH_BYTES, cost);
}

fn charge_joint_round(sends: &[JointSend], length: usize, cost: &mut Cost) {
    let round = JointRound { sends, length };
    charge_all_to_all(PARTIES, |from, to| round.bytes(from, to), cost);
    // Each byte is also computed by the party that vouches for it, and hashed at both ends.
    cost.work += 2.0 * BYTE_NS * (sends.len() * length) as f64 / PARTIES as f64;
    need_scratch(cost, (3 * SLOTS * length) as u64);
}

fn charge_conversions(items: &[Conversion], cost: &mut Cost) {
    let mut cross_bytes = 0;
    let mut product_bytes = 0;
    for &item in items {
        let (result_rows, width) = conversion_output(item);
        if is_selection(item) {
            cross_bytes += packed_bytes(conversion_input(item).rows, width);
            product_bytes += packed_bytes(result_rows, width);
        } else {
            cross_bytes += packed_bytes(result_rows, width);
        }
    }
    charge_joint_round(HALVES, items.iter().copied().map(split_bytes).sum(), cost);
    charge_joint_round(CROSSING, cross_bytes, cost);
    charge_joint_round(&PAIRS, product_bytes, cost);
}

fn charge_permutation(rows: usize, route: Route, keep: Keep, planes: usize, widths: &[u32], cost: &mut Cost) {
    let all_bytes = BundleShape::row_words(rows, planes, widths).length();
    let kept_bytes = BundleShape::shares(keep.rows(), planes, widths).length();
    let steps = factor_steps(PARTIES, false, route);
    let mut idle = outsider(rows, steps[0].factor);
    for step in steps {
        let leaver = outsider(rows, step.factor);
        if leaver != idle {
            charge_joint_round(&resharing_sends(idle, Some(leaver)), all_bytes, cost);
            idle = leaver;
        }
    }
    charge_joint_round(&resharing_sends(idle, None), kept_bytes, cost);
}

impl CostSimulation for Rep4Costs {
    fn charge_products(&self, batch: ProductBatch, times: u64, cost: &mut Cost) {
        charge_repeated(times, cost, |cost| charge_joint_round(&PAIRS, batch.result_bytes, cost));
    }

    fn charge_opening(&self, values: &BundleShape, cost: &mut Cost) {
        charge_joint_round(&OPENINGS, values.length(), cost);
    }

    /// A party applies each of three factors to two components.
    fn reorderings(&self) -> usize {
        2 * SLOTS
    }
}

impl CostModel for Rep4Costs {
    fn senders(&self) -> usize {
        PARTIES
    }

    fn components(&self) -> usize {
        SLOTS
    }

    fn summands(&self) -> usize {
        HALVES.len()
    }

    fn permutes_in_blocks(&self) -> bool {
        true
    }

    fn charge(&self, operation: &Operation, cost: &mut Cost) {
        charge_common(self, operation, cost);
        match operation {
            Operation::Convert(items) => charge_conversions(items, cost),
            Operation::ArithmeticToBits(numbers) => {
                let bytes = numbers.iter().map(|&(rows, width)| rows.div_ceil(8) * width as usize).sum();
                charge_joint_round(HALVES, bytes, cost);
            }
            Operation::ApplyPermutation { rows, route, keep, planes, widths } => {
                charge_permutation(*rows, *route, *keep, *planes, widths, cost)
            }
            Operation::CoinToss => self.charge_opening(&BundleShape::planes(COIN_TOSS_BYTES, 8), cost),
            Operation::Gates(_) | Operation::Sort(_) | Operation::Deliver(_) => {}
        }
    }
}
