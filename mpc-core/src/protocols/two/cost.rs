//! A rehearsal of the oblivious transfers, on their own ledger.

use orq_cost::{Cost, Route, bits_for};
use orq_ot::{Ledger, Shape};

use super::PARTIES;
use crate::bundle::Outline;
use crate::permutation::legs;
use crate::protocols::additive::{RingShape, SourceCosts, charge_keys};
use crate::simulation::repeat;

/// The ledger takes a step for each million transfers. A call of more than `EXACT` is scaled up from a `SAMPLE`, so
/// that the planner can price sorts that would take years.
const EXACT: f64 = (1u64 << 28) as f64;
const SAMPLE: f64 = (1u64 << 22) as f64;

/// A value of this many bits takes the ledger as long as one transfer more.
const BITS_PER_TRANSFER: f64 = 128.0;

/// After this many triples the extension has been paid for, and a block of silent transfers is half used.
const WARM: usize = 570_000;

#[derive(Clone, Copy)]
pub(crate) struct TwoCosts;

pub(crate) fn charge_start(tally: &mut Cost) {
    charge_keys(PARTIES, tally);
    Ledger::setup(tally);
}

fn with_ledger(tally: &mut Cost, call: impl FnOnce(&mut Ledger, &mut Cost)) {
    let mut ledger = Ledger { drawn: tally.transfers };
    call(&mut ledger, tally);
    tally.transfers = ledger.drawn;
}

/// Both closures take the number by which to divide the rows.
fn rehearse(tally: &mut Cost, effort: impl Fn(usize) -> f64, call: impl Fn(usize, &mut Ledger, &mut Cost)) {
    if effort(1) <= EXACT {
        return with_ledger(tally, |ledger, tally| call(1, ledger, tally));
    }
    let divisor = (effort(1) / SAMPLE) as usize;
    let mut sample = TwoCosts.blank();
    with_ledger(&mut sample, |ledger, sample| call(divisor, ledger, sample));
    let scale = effort(1) / effort(divisor);
    let scaled = |count: u64| (count as f64 * scale) as u64;
    for (bytes, &more) in tally.bytes.iter_mut().zip(&sample.bytes) {
        *bytes = bytes.saturating_add(scaled(more));
    }
    for clock in tally.clocks.iter_mut() {
        *clock += scaled(sample.rounds());
    }
    tally.work += sample.work * scale;
    tally.scratch = tally.scratch.max(sample.scratch);
    tally.transfers = sample.transfers;
}

fn triples(bytes: usize, tally: &mut Cost) {
    let count = |divisor| 8 * bytes.div_ceil(divisor);
    rehearse(tally, |divisor| count(divisor) as f64, |divisor, ledger, tally| ledger.triples(count(divisor), tally));
}

impl SourceCosts for TwoCosts {
    fn parties(self) -> usize {
        PARTIES
    }

    fn members(self) -> usize {
        PARTIES
    }

    fn has_cheap_forks(self) -> bool {
        false
    }

    fn blank(self) -> Cost {
        let mut ledger = Ledger::default();
        ledger.triples(WARM, &mut Cost::new(PARTIES));
        Cost { transfers: ledger.drawn, ..Cost::new(PARTIES) }
    }

    fn triples(self, bytes: usize, times: u64, opening: &dyn Fn(&mut Cost), tally: &mut Cost) {
        if 8.0 * bytes as f64 * times as f64 > EXACT {
            triples(bytes * times as usize, tally);
            return repeat(times, tally, opening);
        }
        for _ in 0..times {
            triples(bytes, tally);
            opening(tally);
        }
    }

    /// Nothing is reserved: the sort takes its triples in many small calls, which use up the extension first.
    fn reserve(self, mean: usize, _bound: usize, tally: &mut Cost) {
        let plain = mean.min(Ledger { drawn: tally.transfers }.plain_triples() / 8);
        triples(plain, tally);
        triples(mean - plain, tally);
    }

    fn ring(self, items: &[RingShape], tally: &mut Cost) {
        let transfers = |item: &RingShape| if item.planes == 0 { item.width } else { item.planes };
        let effort = |divisor| items.iter().map(|it| it.rows.div_ceil(divisor) as f64 * f64::from(transfers(it))).sum();
        rehearse(tally, effort, |divisor, ledger, tally| {
            let shape = |&RingShape { rows, width, planes, numbers }| match (rows.div_ceil(divisor), numbers) {
                (rows, 0) => Shape::BitsToArithmetic { rows, bits: planes, width },
                (rows, 1) => Shape::Select { rows, width },
                (rows, _) => Shape::Multiply { rows, width },
            };
            ledger.products(&Vec::from_iter(items.iter().map(shape)), tally)
        });
    }

    fn travel(self, rows: usize, route: Route, columns: &Outline, tally: &mut Cost) {
        let bits: usize = columns.columns.iter().map(|&(_, width)| width as usize).sum();
        let rows = |divisor| if divisor == 1 { rows } else { rows.div_ceil(divisor).max(2) };
        let switches = |rows: usize| rows as f64 * f64::from(bits_for(rows));
        let effort = |divisor| switches(rows(divisor)) * (bits as f64 / BITS_PER_TRANSFER).max(1.0);
        rehearse(tally, effort, |divisor, ledger, tally| {
            for leg in legs(PARTIES, false, route).iter() {
                ledger.permute(leg.factor, rows(divisor), bits, tally);
            }
        });
    }
}
