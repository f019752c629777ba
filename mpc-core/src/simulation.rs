//! The building blocks of the cost models, which simulate a protocol's messages from public sizes alone.
//!
//! Times are nanoseconds of one party, fitted roughly to the benchmarks.

use orq_cost::{Cost, CostModel, Gate, Operation};
use orq_net::framed_length;

use crate::bundle::BundleShape;

/// The time for each item of a batch.
pub(crate) const ITEM_NS: f64 = 80.0;
/// The time for each 64 rows of one AND's cross terms.
pub(crate) const TERM_NS: f64 = 1.0;
/// The time for each row word that is transposed.
pub(crate) const TRANSPOSE_NS: f64 = 4.0;
/// The time for each byte that is masked, sent and received.
pub(crate) const BYTE_NS: f64 = 1.0;
/// The time for each message that is sent and received.
pub(crate) const MESSAGE_NS: f64 = 4000.0;

/// A batch of products, in the terms in which protocols pay for it.
#[derive(Clone, Copy)]
pub(crate) struct ProductBatch<'a> {
    /// The packed size of the results.
    pub result_bytes: usize,
    /// The packed size of all single ANDs.
    pub and_bytes: usize,
    /// The gates include all the arithmetic ones, and may leave out the boolean ones.
    pub gates: &'a [Gate],
}

/// `times` batches in a row, each of `gates` sums of ANDs, with `terms` ANDs in all.
#[derive(Clone, Copy)]
pub(crate) struct AndLayers {
    pub gates: usize,
    pub terms: usize,
    pub times: usize,
}

impl AndLayers {
    /// Returns one batch of single ANDs.
    pub fn once(gates: usize) -> AndLayers {
        AndLayers { gates, terms: gates, times: 1 }
    }
}

/// What sorts need of a cost model beyond the public operations. Repeats take constant time.
pub(crate) trait CostSimulation: CostModel {
    /// Charges the messages of `times` batches of products in a row.
    fn charge_products(&self, batch: ProductBatch, times: u64, cost: &mut Cost);

    /// Charges the messages of an opening.
    fn charge_opening(&self, values: &BundleShape, cost: &mut Cost);

    /// Counts the members that compute.
    fn parties(&self) -> usize {
        self.senders()
    }

    /// Says how often a party reorders each column when a permutation is applied.
    fn reorderings(&self) -> usize {
        self.components()
    }

    /// Charges the preparation of ANDs whose bytes have this `mean`, and for which the protocol reserves `bound`.
    /// Returns the model of what they then cost, if it is another.
    fn charge_reserve(&self, _mean: usize, _bound: usize, _cost: &mut Cost) -> Option<Box<dyn CostSimulation>> {
        None
    }

    /// Charges a sum of `terms` products for each row.
    fn charge_multiply_add(&self, rows: usize, width: u32, _terms: usize, cost: &mut Cost) {
        self.charge(&Operation::Gates(vec![Gate::Multiply { rows, width }]), cost);
    }

    fn charge_and_layers(&self, rows: usize, layers: AndLayers, cost: &mut Cost) {
        let gates = layers.gates as u64 * layers.times as u64;
        cost.and_gates += rows as u64 * gates;
        cost.work += gates as f64 * (ITEM_NS + rows as f64 / 64.0 * TERM_NS * 3.0);
        let plane_bytes = rows.div_ceil(8);
        let batch = ProductBatch {
            result_bytes: layers.gates * plane_bytes,
            and_bytes: layers.terms * plane_bytes,
            gates: &[],
        };
        self.charge_products(batch, layers.times as u64, cost);
    }
}

/// A message between two members, by its length without framing.
#[derive(Clone, Copy)]
pub(crate) struct Message {
    pub from: usize,
    pub to: usize,
    pub bytes: usize,
}

/// Charges the messages of one round, of which the empty ones are not sent.
pub(crate) fn charge_round(messages: impl IntoIterator<Item = Message>, cost: &mut Cost) {
    let mut sent = Vec::with_capacity(12);
    for Message { from, to, bytes } in messages {
        if bytes == 0 {
            continue;
        }
        sent.push((from, to, framed_length(bytes)));
        cost.work += (MESSAGE_NS + bytes as f64 * BYTE_NS) / cost.bytes.len() as f64;
        need_scratch(cost, 2 * bytes as u64);
    }
    cost.exchange(&sent);
}

/// Charges a round in which each party sends `bytes(from, to)` to each other one.
pub(crate) fn charge_all_to_all(parties: usize, bytes: impl Fn(usize, usize) -> usize, cost: &mut Cost) {
    let links = (0..parties).flat_map(|from| (0..parties).filter(move |&to| to != from).map(move |to| (from, to)));
    charge_round(links.map(|(from, to)| Message { from, to, bytes: bytes(from, to) }), cost);
}

/// Charges `step` `times` times. Once two steps advance all senders' clocks alike, so do all further ones, and those
/// are multiplied out.
pub(crate) fn charge_repeated(mut times: u64, cost: &mut Cost, step: impl Fn(&mut Cost)) {
    while times >= 4 {
        let mut twice = cost.branch();
        step(&mut twice);
        step(&mut twice);
        let senders = || (0..twice.bytes.len()).filter(|&member| twice.bytes[member] > 0);
        let gains = Vec::from_iter(senders().map(|member| twice.clocks[member] - cost.clocks[member]));
        let further = if gains.windows(2).all(|pair| pair[0] == pair[1]) { times / 2 - 1 } else { 0 };
        cost.merge(&twice);
        for (member, gain) in senders().zip(gains) {
            cost.bytes[member] += further * twice.bytes[member];
            cost.clocks[member] += further * gain;
        }
        cost.work += further as f64 * twice.work;
        times -= 2 * (further + 1);
    }
    for _ in 0..times {
        step(cost);
    }
}

/// Notes that an operation needs this much working memory.
pub(crate) fn need_scratch(cost: &mut Cost, bytes: u64) {
    cost.scratch = cost.scratch.max(bytes);
}

/// Returns the time of one access to a random row of a table of this size.
pub(crate) fn random_access_ns(table_bytes: usize) -> f64 {
    (table_bytes as f64 / 2e6).sqrt().clamp(1.0, 8.0)
}
