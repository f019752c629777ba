//! The cost model of the additive protocol: the parties' messages, around those of their source of correlations.

use orq_cost::{Cost, CostModel, Gate, Operation, Route};

use super::arithmetic::ArithmeticShape;
use super::peers::{KEY_BYTES, is_revealed_in_slices};
use crate::bundle::BundleShape;
use crate::protocols::common_cost::charge_common;
use crate::simulation::{BYTE_NS, CostSimulation, ProductBatch, charge_all_to_all, charge_repeated, need_scratch};

/// The costs of a [`CorrelationSource`](super::source::CorrelationSource).
pub(crate) trait CorrelationCosts: Copy + Send + Sync + 'static {
    fn parties(self) -> usize;

    /// Counts the parties and the dealer, if there is one.
    fn members(self) -> usize;

    /// Whether a fork costs nothing to start.
    fn has_cheap_forks(self) -> bool;

    /// Returns a cost of zero in the midst of a job, from which operations can be compared.
    fn steady_state(self) -> Cost {
        Cost::new(self.members())
    }

    /// Charges `times` batches of triples in a row, each around the `opening` of the operands that it masks.
    fn charge_triples(self, bytes: usize, times: u64, opening: &dyn Fn(&mut Cost), cost: &mut Cost);

    /// Charges all that the triples of a reserve cost.
    fn charge_reserve(self, mean: usize, bound: usize, cost: &mut Cost);

    fn charge_arithmetic(self, items: &[ArithmeticShape], cost: &mut Cost);

    fn charge_permutation(self, rows: usize, route: Route, payload: &BundleShape, cost: &mut Cost);
}

#[derive(Clone, Copy)]
pub(crate) struct AdditiveCosts<S> {
    source: S,
    /// The triples have been paid for.
    reserved: bool,
}

/// Charges [`Peers::start`](super::peers::Peers::start).
pub(crate) fn charge_keys(parties: usize, cost: &mut Cost) {
    charge_all_to_all(parties, |_, _| KEY_BYTES, cost);
}

/// Charges [`Peers::reveal_masked`](super::peers::Peers::reveal_masked).
pub(crate) fn charge_reveal(parties: usize, values: &BundleShape, cost: &mut Cost) {
    if is_revealed_in_slices(values, parties) {
        let slices = Vec::from_iter((0..parties).map(|party| values.slice(party, parties).length()));
        charge_all_to_all(parties, |_, to| slices[to], cost);
        charge_all_to_all(parties, |from, _| slices[from], cost);
    } else {
        let length = values.length();
        charge_all_to_all(parties, |_, _| length, cost);
    }
}

impl<S: CorrelationCosts> AdditiveCosts<S> {
    pub fn new(source: S) -> AdditiveCosts<S> {
        AdditiveCosts { source, reserved: false }
    }

    fn charge_arithmetic(&self, items: &[ArithmeticShape], cost: &mut Cost) {
        if items.iter().any(|item| item.rows > 0) {
            self.source.charge_arithmetic(items, cost);
        }
    }
}

impl<S: CorrelationCosts> CostSimulation for AdditiveCosts<S> {
    fn charge_products(&self, batch: ProductBatch, times: u64, cost: &mut Cost) {
        let bytes = batch.and_bytes;
        if bytes > 0 {
            let opening = |cost: &mut Cost| self.charge_opening(&BundleShape::planes(2 * bytes, 8), cost);
            if self.reserved {
                charge_repeated(times, cost, opening);
            } else {
                self.source.charge_triples(bytes, times, &opening, cost);
            }
            cost.work += bytes as f64 * times as f64 * 2.0 * BYTE_NS;
            // A party holds the operands, the triples, and the masked operands in each direction.
            need_scratch(cost, 9 * bytes as u64);
        }
        self.charge_arithmetic(&Vec::from_iter(batch.gates.iter().copied().filter_map(ArithmeticShape::of_gate)), cost);
    }

    fn charge_opening(&self, values: &BundleShape, cost: &mut Cost) {
        charge_reveal(self.parties(), values, cost);
    }

    fn parties(&self) -> usize {
        self.source.parties()
    }

    fn charge_reserve(&self, mean: usize, bound: usize, cost: &mut Cost) -> Option<Box<dyn CostSimulation>> {
        self.source.charge_reserve(mean, bound, cost);
        Some(Box::new(AdditiveCosts { reserved: true, ..*self }))
    }

    fn charge_multiply_add(&self, rows: usize, width: u32, terms: usize, cost: &mut Cost) {
        self.charge(&Operation::Gates(vec![Gate::Multiply { rows, width }; terms]), cost);
        cost.multiplications -= (rows * (terms - 1)) as u64;
    }
}

impl<S: CorrelationCosts> CostModel for AdditiveCosts<S> {
    fn senders(&self) -> usize {
        self.source.members()
    }

    fn components(&self) -> usize {
        1
    }

    fn summands(&self) -> usize {
        self.parties()
    }

    fn has_cheap_forks(&self) -> bool {
        self.source.has_cheap_forks()
    }

    fn price(&self, operation: &Operation) -> Cost {
        let mut cost = self.source.steady_state();
        self.charge(operation, &mut cost);
        cost
    }

    fn charge(&self, operation: &Operation, cost: &mut Cost) {
        charge_common(self, operation, cost);
        match operation {
            Operation::Convert(items) => {
                self.charge_arithmetic(&Vec::from_iter(items.iter().copied().map(ArithmeticShape::of_conversion)), cost)
            }
            Operation::ApplyPermutation { rows, route, planes, widths, .. } => {
                let payload = BundleShape::row_words(*rows, *planes, widths);
                if payload.length() > 0 {
                    self.source.charge_permutation(*rows, *route, &payload, cost);
                }
            }
            _ => {}
        }
    }
}
