//! A rehearsal of the parties' messages, around those of their source of correlations.

use orq_cost::{Cost, CostModel, Gate, Operation, Route};

use super::peers::{KEY_BYTES, is_scattered};
use super::ring::RingShape;
use crate::bundle::Outline;
use crate::simulation::{self, BYTE_NS, Batch, CostSimulation, all_links, exchange, need, repeat};

/// The costs of a [`Source`](super::Source).
pub(crate) trait SourceCosts: Copy + Send + Sync + 'static {
    fn parties(self) -> usize;

    /// The parties and whoever helps them.
    fn members(self) -> usize;

    /// Whether a fork costs nothing to start.
    fn has_cheap_forks(self) -> bool;

    /// An empty tally in the midst of a job, on which to compare operations.
    fn blank(self) -> Cost {
        Cost::new(self.members())
    }

    /// `times` batches of triples in a row, each around the opening that uses it.
    fn triples(self, bytes: usize, times: u64, opening: &dyn Fn(&mut Cost), tally: &mut Cost);

    /// All that the triples of a reserve cost.
    fn reserve(self, mean: usize, bound: usize, tally: &mut Cost);

    fn ring(self, items: &[RingShape], tally: &mut Cost);

    fn travel(self, rows: usize, route: Route, columns: &Outline, tally: &mut Cost);
}

#[derive(Clone, Copy)]
pub(crate) struct AdditiveCosts<S> {
    source: S,
    /// Triples have been paid for.
    reserved: bool,
}

pub(crate) fn charge_keys(parties: usize, tally: &mut Cost) {
    exchange(all_links(parties).map(|(from, to)| (from, to, KEY_BYTES)), tally);
}

pub(crate) fn charge_reveal(parties: usize, values: &Outline, tally: &mut Cost) {
    if !is_scattered(values, parties) {
        let length = values.length();
        return exchange(all_links(parties).map(|(from, to)| (from, to, length)), tally);
    }
    let slices = Vec::from_iter((0..parties).map(|party| values.slice(party, parties).length()));
    exchange(all_links(parties).map(|(from, to)| (from, to, slices[to])), tally);
    exchange(all_links(parties).map(|(from, to)| (from, to, slices[from])), tally);
}

impl<S: SourceCosts> AdditiveCosts<S> {
    pub fn new(source: S) -> AdditiveCosts<S> {
        AdditiveCosts { source, reserved: false }
    }

    fn ring(&self, items: &[RingShape], tally: &mut Cost) {
        if items.iter().any(|item| item.rows > 0) {
            self.source.ring(items, tally);
        }
    }
}

impl<S: SourceCosts> CostSimulation for AdditiveCosts<S> {
    fn products(&self, Batch { conjunctions, gates, .. }: Batch, times: u64, tally: &mut Cost) {
        if conjunctions > 0 {
            let opening = |tally: &mut Cost| self.open(&Outline::planes(2 * conjunctions, 8), tally);
            match self.reserved {
                true => repeat(times, tally, opening),
                false => self.source.triples(conjunctions, times, &opening, tally),
            }
            tally.work += conjunctions as f64 * times as f64 * 2.0 * BYTE_NS;
            // The operands, the triples, and the masked operands in each direction.
            need(tally, 9 * conjunctions as u64);
        }
        self.ring(&Vec::from_iter(gates.iter().copied().filter_map(RingShape::of_gate)), tally);
    }

    fn open(&self, values: &Outline, tally: &mut Cost) {
        charge_reveal(self.parties(), values, tally);
    }

    fn parties(&self) -> usize {
        self.source.parties()
    }

    fn reserve(&self, mean: usize, bound: usize, tally: &mut Cost) -> Option<Box<dyn CostSimulation>> {
        self.source.reserve(mean, bound, tally);
        Some(Box::new(AdditiveCosts { reserved: true, ..*self }))
    }

    fn multiply_add(&self, rows: usize, width: u32, terms: usize, tally: &mut Cost) {
        self.charge(&Operation::Gates(vec![Gate::Multiply { rows, width }; terms]), tally);
        tally.multiplications -= (rows * (terms - 1)) as u64;
    }
}

impl<S: SourceCosts> CostModel for AdditiveCosts<S> {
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
        let mut tally = self.source.blank();
        self.charge(operation, &mut tally);
        tally
    }

    fn charge(&self, operation: &Operation, tally: &mut Cost) {
        simulation::charge_shared(self, operation, tally);
        match operation {
            Operation::Convert(items) => {
                self.ring(&Vec::from_iter(items.iter().copied().map(RingShape::of_conversion)), tally)
            }
            Operation::ApplyPermutation { rows, route, planes, widths, .. } => {
                let columns = Outline::row_words(*rows, *planes, widths);
                if columns.length() > 0 {
                    self.source.travel(*rows, *route, &columns, tally);
                }
            }
            _ => {}
        }
    }
}
