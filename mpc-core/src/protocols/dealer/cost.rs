//! A rehearsal of the requests to the dealer, its answers, and the parties' messages between them.

use orq_cost::{Cost, Route};

use super::permute::chain;
use super::request::{Demand, Label, Request};
use super::reserve::BLOCK_BYTES;
use super::ring::operand_outline;
use crate::bundle::Outline;
use crate::prg::{SEED_BYTES, Seed};
use crate::protocols::additive::{RingShape, SourceCosts, charge_keys, charge_reveal};
use crate::simulation::{BYTE_NS, exchange, need, random_access_ns, repeat};

#[derive(Clone, Copy)]
pub(crate) struct DealerCosts {
    pub parties: usize,
}

pub(crate) fn charge_start(parties: usize, tally: &mut Cost) {
    charge_keys(parties, tally);
    exchange((0..parties).map(|party| (party, parties, SEED_BYTES)), tally);
}

impl DealerCosts {
    /// The request, then what the parties do meanwhile, then the answer.
    fn ask(self, demand: Demand, meanwhile: impl Fn(&mut Cost)) -> impl Fn(&mut Cost) {
        let dealer = self.parties;
        let answer = demand.correction_bytes();
        let request = Request { lane: 0, label: Label::default(), demand }.encode().len();
        move |tally| {
            exchange([(0, dealer, request)], tally);
            meanwhile(tally);
            exchange([(dealer, dealer - 1, answer)], tally);
            // The parties wait while the dealer draws for all of them.
            tally.work += (self.parties * answer) as f64 * BYTE_NS / 2.0;
        }
    }

    fn pass(self, rows: usize, backward: bool, columns: &Outline, tally: &mut Cost) {
        let chain = chain(self.parties, backward);
        let length = columns.length();
        let messages = |tally: &mut Cost| {
            exchange((1..self.parties).map(|party| (party, self.parties, SEED_BYTES)), tally);
            exchange(chain[1..].iter().map(|&party| (party, chain[0], length)), tally);
            for pair in chain.windows(2) {
                exchange([(pair[0], pair[1], length)], tally);
            }
        };
        self.ask(Demand::Pass { backward, columns: columns.clone(), seed: Seed::default() }, messages)(tally);
        // The dealer expands each party's factor, and then follows it.
        let steps = (rows * self.parties * (1 + columns.columns.len())) as f64;
        tally.work += steps * (1.0 + random_access_ns(4 * rows));
    }
}

impl SourceCosts for DealerCosts {
    fn parties(self) -> usize {
        self.parties
    }

    fn members(self) -> usize {
        self.parties + 1
    }

    fn has_cheap_forks(self) -> bool {
        true
    }

    fn triples(self, bytes: usize, times: u64, opening: &dyn Fn(&mut Cost), tally: &mut Cost) {
        repeat(times, tally, self.ask(Demand::Triples(bytes), opening));
    }

    fn reserve(self, _mean: usize, bound: usize, tally: &mut Cost) {
        let whole = (bound / BLOCK_BYTES) as u64;
        let rest = bound % BLOCK_BYTES;
        repeat(whole, tally, self.ask(Demand::Triples(BLOCK_BYTES), |_| {}));
        if rest > 0 {
            self.ask(Demand::Triples(rest), |_| {})(tally);
        }
        // Each further block is asked for in the midst of the sort, which waits for it.
        for clock in tally.clocks.iter_mut() {
            *clock += 2 * whole;
        }
    }

    fn ring(self, items: &[RingShape], tally: &mut Cost) {
        let operands = operand_outline(items);
        self.ask(Demand::Ring(items.to_vec()), |tally| charge_reveal(self.parties, &operands, tally))(tally);
        need(tally, 8 * operands.length() as u64);
    }

    fn travel(self, rows: usize, route: Route, columns: &Outline, tally: &mut Cost) {
        if route != Route::Backward {
            self.pass(rows, false, columns, tally);
        }
        if route != Route::Forward {
            self.pass(rows, true, columns, tally);
        }
    }
}
