//! The part of the cost models that does not depend on the protocol: counts of gates, local work, and sorts.
//!
//! Times are nanoseconds of one party, fitted roughly to the benchmarks.

use orq_cost::{Conversion, Cost, CostModel, Gate, Operation, Route};
use orq_net::framed_length;

use crate::bundle::Outline;
use crate::permutation::PLANES_PER_COLUMN;
use crate::protocol::{conversion_output, gate_output};
use crate::share::wire::packed_bytes;
use crate::share::word::word_bytes;
use crate::sort;

/// For each item of a batch.
const ITEM_NS: f64 = 80.0;
/// For each 64 rows of one AND's cross terms.
const TERM_NS: f64 = 1.0;
/// For each byte of a ring element that is masked or multiplied.
const ELEMENT_NS: f64 = 0.4;
/// For each row word that is transposed.
pub(crate) const TRANSPOSE_NS: f64 = 4.0;
/// For each byte that is masked, sent and received.
pub(crate) const BYTE_NS: f64 = 1.0;
/// For each message that is sent and received.
pub(crate) const MESSAGE_NS: f64 = 4000.0;

/// A batch of products, in the terms in which protocols pay for it.
#[derive(Clone, Copy)]
pub(crate) struct Batch<'a> {
    /// The packed size of the results.
    pub results: usize,
    /// The packed size of all single ANDs.
    pub conjunctions: usize,
    /// All the arithmetic gates, and perhaps others.
    pub gates: &'a [Gate],
}

/// `times` batches in a row, each of `gates` sums of ANDs, with `terms` ANDs in all.
#[derive(Clone, Copy)]
pub(crate) struct Layers {
    pub gates: usize,
    pub terms: usize,
    pub times: usize,
}

impl Layers {
    /// One batch of single ANDs.
    pub fn once(gates: usize) -> Layers {
        Layers { gates, terms: gates, times: 1 }
    }
}

/// What sorts need of a cost model beyond the public operations. Repeats take constant time.
pub(crate) trait CostSimulation: CostModel {
    /// The messages of `times` batches of products in a row.
    fn products(&self, batch: Batch, times: u64, tally: &mut Cost);

    /// The messages of an opening.
    fn open(&self, values: &Outline, tally: &mut Cost);

    /// The members that compute.
    fn parties(&self) -> usize {
        self.senders()
    }

    /// How often a party rearranges each column on its way along a permutation.
    fn gathers(&self) -> usize {
        self.components()
    }

    /// Charges the preparation of ANDs whose bytes have this `mean`, and for which the protocol reserves `bound`.
    /// Gives the model of what they then cost, if it is another.
    fn reserve(&self, _mean: usize, _bound: usize, _tally: &mut Cost) -> Option<Box<dyn CostSimulation>> {
        None
    }

    /// For each row, a sum of `terms` products.
    fn multiply_add(&self, rows: usize, width: u32, _terms: usize, tally: &mut Cost) {
        self.charge(&Operation::Gates(vec![Gate::Multiply { rows, width }]), tally);
    }

    fn and_layers(&self, rows: usize, Layers { gates, terms, times }: Layers, tally: &mut Cost) {
        let all = gates as u64 * times as u64;
        tally.and_gates += rows as u64 * all;
        tally.work += all as f64 * (ITEM_NS + rows as f64 / 64.0 * TERM_NS * 3.0);
        let batch = Batch { results: gates * rows.div_ceil(8), conjunctions: terms * rows.div_ceil(8), gates: &[] };
        self.products(batch, times as u64, tally);
    }
}

/// Messages `(from, to, bytes)` of one round, of which the empty ones are not sent.
pub(crate) fn exchange(messages: impl IntoIterator<Item = (usize, usize, usize)>, tally: &mut Cost) {
    let mut sent = Vec::with_capacity(12);
    for (from, to, bytes) in messages.into_iter().filter(|&(_, _, bytes)| bytes > 0) {
        sent.push((from, to, framed(bytes as u64)));
        tally.work += (MESSAGE_NS + bytes as f64 * BYTE_NS) / tally.bytes.len() as f64;
        need(tally, 2 * bytes as u64);
    }
    tally.exchange(&sent);
}

/// Each party with each other one.
pub(crate) fn all_links(parties: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..parties).flat_map(move |from| (0..parties).filter(move |&to| to != from).map(move |to| (from, to)))
}

/// Rehearses the messages of `step` `times` times. Once two steps advance all senders' clocks alike, so do all further.
pub(crate) fn repeat(mut times: u64, tally: &mut Cost, step: impl Fn(&mut Cost)) {
    while times >= 4 {
        let mut twice = tally.branch();
        for _ in 0..2 {
            step(&mut twice);
        }
        let senders = || (0..twice.bytes.len()).filter(|&member| twice.bytes[member] > 0);
        let gains = Vec::from_iter(senders().map(|member| twice.clocks[member] - tally.clocks[member]));
        let further = if gains.windows(2).all(|pair| pair[0] == pair[1]) { times / 2 - 1 } else { 0 };
        tally.merge(&twice);
        for (member, gain) in senders().zip(gains) {
            tally.bytes[member] += further * twice.bytes[member];
            tally.clocks[member] += further * gain;
        }
        tally.work += further as f64 * twice.work;
        times -= 2 * (further + 1);
    }
    for _ in 0..times {
        step(tally);
    }
}

pub(crate) fn framed(bytes: u64) -> u64 {
    framed_length(bytes as usize) as u64
}

pub(crate) fn need(tally: &mut Cost, scratch: u64) {
    tally.scratch = tally.scratch.max(scratch);
}

/// The time of one access to a random row of a table of this size.
pub(crate) fn random_access_ns(table_bytes: usize) -> f64 {
    (table_bytes as f64 / 2e6).sqrt().clamp(1.0, 8.0)
}

/// The widths of the row words in which planes and numbers travel.
pub(crate) fn column_widths(planes: usize, widths: &[u32]) -> impl Iterator<Item = u32> {
    let packed =
        (0..planes).step_by(PLANES_PER_COLUMN).map(move |first| (planes - first).min(PLANES_PER_COLUMN) as u32);
    packed.chain(widths.iter().copied())
}

/// Charges all of an operation but the messages of conversions, decompositions, moves and tosses.
pub(crate) fn charge_shared(model: &dyn CostSimulation, operation: &Operation, tally: &mut Cost) {
    let components = model.components() as f64;
    match operation {
        Operation::Gates(gates) => {
            let results = gates.iter().map(|&gate| charge_gate(gate, components, tally)).sum();
            let conjunctions = gates.iter().copied().map(conjunction_bytes).sum();
            model.products(Batch { results, conjunctions, gates }, 1, tally);
        }
        Operation::Convert(items) => {
            for &item in items {
                let (results, width) = conversion_output(item);
                let elements = match item {
                    Conversion::BitsToArithmetic { rows, bits, .. } => rows as f64 * f64::from(bits + 1),
                    Conversion::Select { rows, .. } => rows as f64 * 3.0,
                    Conversion::SelectTotal { rows, .. } => rows as f64 * 2.0,
                    Conversion::Count { rows, .. } => rows as f64,
                };
                tally.multiplications += results as u64;
                tally.work += 4.0 * ITEM_NS + elements * word_bytes(width) as f64 * ELEMENT_NS * components / 2.0;
            }
        }
        Operation::ArithmeticToBits(numbers) => {
            for &(rows, width) in numbers {
                let words = rows as f64 * f64::from(width.div_ceil(64));
                tally.work += (f64::from(width) * ITEM_NS + words * TRANSPOSE_NS) * components;
                need(tally, (rows * word_bytes(width)) as u64);
            }
        }
        &Operation::ApplyPermutation { rows, route, keep, planes, ref widths } => {
            let legs = model.gathers() as f64 * if route == Route::Sweep { 2.0 } else { 1.0 };
            let mut all = 0;
            let mut widest = 0;
            for bytes in column_widths(planes, widths).map(|width| rows * word_bytes(width)) {
                tally.work += legs * (rows as f64 * random_access_ns(bytes) + bytes as f64 * ELEMENT_NS);
                all += bytes;
                widest = widest.max(bytes);
            }
            tally.work += ((rows + keep.rows()) * planes.div_ceil(64)) as f64 * TRANSPOSE_NS;
            tally.work += (planes + widths.len()) as f64 * ITEM_NS;
            // The columns, a spare one, and a message in each direction.
            need(tally, (all * (2 * model.components() - 1) + widest) as u64);
        }
        Operation::Sort(shape) => sort::charge(model, shape, tally),
        Operation::CoinToss => {}
        Operation::Deliver(rows) => {
            let bytes: u64 = rows.iter().map(|rows| rows.div_ceil(8) as u64).sum();
            let analyst = model.senders();
            tally.exchange(&Vec::from_iter((0..model.parties()).map(|party| (party, analyst, framed(bytes)))));
            tally.work += MESSAGE_NS + bytes as f64 * BYTE_NS;
            need(tally, bytes);
        }
    }
}

/// Gives the packed size of the result.
fn charge_gate(gate: Gate, components: f64, tally: &mut Cost) -> usize {
    tally.work += ITEM_NS
        + match gate {
            Gate::And { rows, terms } => rows.div_ceil(64) as f64 * (terms as f64 + 1.0) * TERM_NS,
            Gate::Lookup { rows, entries } | Gate::Tabulate { rows, entries } => {
                (rows.div_ceil(64) as f64 + 5.0) * entries as f64 * TERM_NS
            }
            Gate::Multiply { rows, width } => (rows * word_bytes(width)) as f64 * ELEMENT_NS * 2.0 * components,
            Gate::Dot { rows, width } => (rows * word_bytes(width)) as f64 * ELEMENT_NS,
        };
    let (rows, width) = gate_output(gate);
    *if width.is_some() { &mut tally.multiplications } else { &mut tally.and_gates } += rows as u64;
    packed_bytes(rows, width.unwrap_or(1))
}

/// The packed size of a gate's single ANDs.
fn conjunction_bytes(gate: Gate) -> usize {
    match gate {
        Gate::And { rows, terms: count }
        | Gate::Lookup { rows, entries: count }
        | Gate::Tabulate { rows, entries: count } => count * rows.div_ceil(8),
        Gate::Multiply { .. } | Gate::Dot { .. } => 0,
    }
}
