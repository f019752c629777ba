//! The cost model of `dealer`, which simulates the requests, the corrections, and the parties' messages between them.

use orq_cost::{Cost, Route};

use super::arithmetic::operand_shape;
use super::permute::chain;
use super::request::{Correlation, Label, Request};
use super::reserve::BLOCK_BYTES;
use crate::bundle::BundleShape;
use crate::prg::{SEED_BYTES, Seed};
use crate::protocols::additive::{ArithmeticShape, CorrelationCosts, charge_keys, charge_reveal};
use crate::simulation::{BYTE_NS, Message, charge_repeated, charge_round, need_scratch, random_access_ns};

#[derive(Clone, Copy)]
pub(crate) struct DealerCosts {
    pub parties: usize,
}

pub(crate) fn charge_start(parties: usize, cost: &mut Cost) {
    charge_keys(parties, cost);
    charge_round((0..parties).map(|from| Message { from, to: parties, bytes: SEED_BYTES }), cost);
}

/// The sizes of one exchange with the dealer.
struct RequestCost {
    parties: usize,
    request_bytes: usize,
    correction_bytes: usize,
}

impl RequestCost {
    /// Charges the request, then what the parties do meanwhile, then the correction.
    fn charge(&self, cost: &mut Cost, meanwhile: impl Fn(&mut Cost)) {
        let dealer = self.parties;
        charge_round([Message { from: 0, to: dealer, bytes: self.request_bytes }], cost);
        meanwhile(cost);
        charge_round([Message { from: dealer, to: self.parties - 1, bytes: self.correction_bytes }], cost);
        // The parties wait while the dealer draws for all of them.
        cost.work += (self.parties * self.correction_bytes) as f64 * BYTE_NS / 2.0;
    }
}

impl DealerCosts {
    fn request(self, correlation: Correlation) -> RequestCost {
        let correction_bytes = correlation.correction_bytes();
        let request_bytes = Request { lane: 0, label: Label::default(), correlation }.encode().len();
        RequestCost { parties: self.parties, request_bytes, correction_bytes }
    }

    fn charge_pass(self, rows: usize, backward: bool, payload: &BundleShape, cost: &mut Cost) {
        let chain = chain(self.parties, backward);
        let bytes = payload.length();
        let correlation = Correlation::Permutation { backward, payload: payload.clone(), seed: Seed::default() };
        self.request(correlation).charge(cost, |cost| {
            charge_round((1..self.parties).map(|from| Message { from, to: self.parties, bytes: SEED_BYTES }), cost);
            charge_round(chain[1..].iter().map(|&from| Message { from, to: chain[0], bytes }), cost);
            for pair in chain.windows(2) {
                charge_round([Message { from: pair[0], to: pair[1], bytes }], cost);
            }
        });
        // The dealer expands each party's factor, and then applies it.
        let accesses = (rows * self.parties * (1 + payload.columns.len())) as f64;
        cost.work += accesses * (1.0 + random_access_ns(4 * rows));
    }
}

impl CorrelationCosts for DealerCosts {
    fn parties(self) -> usize {
        self.parties
    }

    fn members(self) -> usize {
        self.parties + 1
    }

    fn has_cheap_forks(self) -> bool {
        true
    }

    fn charge_triples(self, bytes: usize, times: u64, opening: &dyn Fn(&mut Cost), cost: &mut Cost) {
        let request = self.request(Correlation::Triples(bytes));
        charge_repeated(times, cost, |cost| request.charge(cost, opening));
    }

    fn charge_reserve(self, _mean: usize, bound: usize, cost: &mut Cost) {
        let whole_blocks = (bound / BLOCK_BYTES) as u64;
        let rest = bound % BLOCK_BYTES;
        self.charge_triples(BLOCK_BYTES, whole_blocks, &|_| {}, cost);
        if rest > 0 {
            self.charge_triples(rest, 1, &|_| {}, cost);
        }
        // Each further block is requested in the midst of the sort, which waits for it.
        for clock in &mut cost.clocks {
            *clock += 2 * whole_blocks;
        }
    }

    fn charge_arithmetic(self, items: &[ArithmeticShape], cost: &mut Cost) {
        let operands = operand_shape(items);
        let request = self.request(Correlation::Arithmetic(items.to_vec()));
        request.charge(cost, |cost| charge_reveal(self.parties, &operands, cost));
        need_scratch(cost, 8 * operands.length() as u64);
    }

    fn charge_permutation(self, rows: usize, route: Route, payload: &BundleShape, cost: &mut Cost) {
        if route != Route::Backward {
            self.charge_pass(rows, false, payload, cost);
        }
        if route != Route::Forward {
            self.charge_pass(rows, true, payload, cost);
        }
    }
}
