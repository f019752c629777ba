//! The cost model of `two`, which simulates the oblivious transfers on an [`OtSimulator`].

use orq_cost::{Cost, Route, bits_for};
use orq_ot::{OtSimulator, ProductShape};

use super::source::PARTIES;
use crate::bundle::BundleShape;
use crate::permutation::factor_steps;
use crate::protocols::additive::{ArithmeticShape, CorrelationCosts, charge_keys};
use crate::simulation::{charge_repeated, need_scratch};

/// The simulator takes a step for each million transfers. A call of more than `EXACT` is scaled up from a `SAMPLE`, so
/// that the planner can price sorts that would take years.
const EXACT: f64 = (1u64 << 28) as f64;
const SAMPLE: f64 = (1u64 << 22) as f64;

/// A value of this many bits takes the simulator as long as one transfer more.
const BITS_PER_TRANSFER: f64 = 128.0;

/// After this many triples the extension has been paid for, and a block of silent transfers is half used.
const WARM_UP_TRIPLES: usize = 570_000;

#[derive(Clone, Copy)]
pub(crate) struct TwoCosts;

pub(crate) fn charge_start(cost: &mut Cost) {
    charge_keys(PARTIES, cost);
    OtSimulator::setup(cost);
}

/// Runs `call` on a simulator that goes on from the transfers that `cost` has used.
fn with_simulator(cost: &mut Cost, call: impl FnOnce(&mut OtSimulator, &mut Cost)) {
    let mut simulator = OtSimulator { drawn: cost.transfers };
    call(&mut simulator, cost);
    cost.transfers = simulator.drawn;
}

/// Charges `call`: exactly if it takes few `transfers`, and otherwise scaled up from a run on fewer rows. Both closures
/// take the number by which to divide the rows.
fn simulate(cost: &mut Cost, transfers: impl Fn(usize) -> f64, call: impl Fn(usize, &mut OtSimulator, &mut Cost)) {
    if transfers(1) <= EXACT {
        return with_simulator(cost, |simulator, cost| call(1, simulator, cost));
    }
    let divisor = (transfers(1) / SAMPLE) as usize;
    let mut sample = TwoCosts.steady_state();
    with_simulator(&mut sample, |simulator, sample| call(divisor, simulator, sample));
    let scale = transfers(1) / transfers(divisor);
    let scaled = |count: u64| (count as f64 * scale) as u64;
    for (bytes, &more) in cost.bytes.iter_mut().zip(&sample.bytes) {
        *bytes = bytes.saturating_add(scaled(more));
    }
    for clock in &mut cost.clocks {
        *clock += scaled(sample.rounds());
    }
    cost.work += sample.work * scale;
    need_scratch(cost, sample.scratch);
    cost.transfers = sample.transfers;
}

fn simulate_triples(bytes: usize, cost: &mut Cost) {
    let count = |divisor| 8 * bytes.div_ceil(divisor);
    simulate(cost, |divisor| count(divisor) as f64, |divisor, simulator, cost| simulator.triples(count(divisor), cost));
}

/// A multiplication takes a transfer for each bit of a row, and the other operations one for each plane.
fn transfers_of(item: ArithmeticShape, divisor: usize) -> f64 {
    let per_row = if item.planes == 0 { item.width } else { item.planes };
    item.rows.div_ceil(divisor) as f64 * f64::from(per_row)
}

fn product_shape(item: ArithmeticShape, divisor: usize) -> ProductShape {
    let rows = item.rows.div_ceil(divisor);
    let width = item.width;
    match item.numbers {
        0 => ProductShape::BitsToArithmetic { rows, bits: item.planes, width },
        1 => ProductShape::Select { rows, width },
        _ => ProductShape::Multiply { rows, width },
    }
}

impl CorrelationCosts for TwoCosts {
    fn parties(self) -> usize {
        PARTIES
    }

    fn members(self) -> usize {
        PARTIES
    }

    fn has_cheap_forks(self) -> bool {
        false
    }

    fn steady_state(self) -> Cost {
        let mut simulator = OtSimulator::default();
        simulator.triples(WARM_UP_TRIPLES, &mut Cost::new(PARTIES));
        Cost { transfers: simulator.drawn, ..Cost::new(PARTIES) }
    }

    fn charge_triples(self, bytes: usize, times: u64, opening: &dyn Fn(&mut Cost), cost: &mut Cost) {
        if 8.0 * bytes as f64 * times as f64 > EXACT {
            simulate_triples(bytes * times as usize, cost);
            return charge_repeated(times, cost, opening);
        }
        for _ in 0..times {
            simulate_triples(bytes, cost);
            opening(cost);
        }
    }

    /// Nothing is reserved: the sort takes its triples in many small calls, which use up the extension first.
    fn charge_reserve(self, mean: usize, _bound: usize, cost: &mut Cost) {
        let from_extension = mean.min(OtSimulator { drawn: cost.transfers }.extension_triples_left() / 8);
        simulate_triples(from_extension, cost);
        simulate_triples(mean - from_extension, cost);
    }

    fn charge_arithmetic(self, items: &[ArithmeticShape], cost: &mut Cost) {
        let transfers = |divisor| items.iter().map(|&item| transfers_of(item, divisor)).sum();
        simulate(cost, transfers, |divisor, simulator, cost| {
            let shapes = Vec::from_iter(items.iter().map(|&item| product_shape(item, divisor)));
            simulator.products(&shapes, cost);
        });
    }

    fn charge_permutation(self, rows: usize, route: Route, payload: &BundleShape, cost: &mut Cost) {
        let bits: usize = payload.columns.iter().map(|column| column.width as usize).sum();
        let sampled_rows = |divisor| if divisor == 1 { rows } else { rows.div_ceil(divisor).max(2) };
        let switches = |rows: usize| rows as f64 * f64::from(bits_for(rows));
        let transfers = |divisor| switches(sampled_rows(divisor)) * (bits as f64 / BITS_PER_TRANSFER).max(1.0);
        simulate(cost, transfers, |divisor, simulator, cost| {
            for step in factor_steps(PARTIES, false, route) {
                simulator.permute(step.factor, sampled_rows(divisor), bits, cost);
            }
        });
    }
}
