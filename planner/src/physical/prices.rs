//! What the planner minimises: seconds on the chosen network, from the protocol's own cost model.

use orq_cost::{
    Conversion, Cost, CostModel, Gate, Keep, MAX_ROWS, Network, Operation, Route, SortAlgorithm, SortShape, Ties,
    bits_for,
};

/// Unit prices are read off operations of this many rows and bits, where framing does not count.
const SAMPLE_ROWS: usize = 1 << 20;
const SAMPLE_BITS: usize = 64;

/// The prices of the protocol's basic steps, in seconds.
pub struct Prices<'a> {
    model: &'a dyn CostModel,
    network: Network,
    /// A step is charged this part of its rounds, because the steps that run beside it share them.
    round_share: f64,
    /// The price of one AND gate.
    pub gate: f64,
    /// The price of the local work on one more entry of a lookup, for one row.
    pub entry: f64,
    /// The price of one bit of one row in a conversion to a ring, or in a selection.
    pub select: f64,
    /// The price of turning one secret bit into a number, for each bit of the ring.
    pub convert: f64,
    /// The price of applying a permutation to one bit of one row, before it is shared again.
    pub permute: f64,
    /// The price of sharing that bit again.
    pub reshare: f64,
    /// Whether an inner product costs less than summing selections. It does where only its result is sent.
    pub has_cheap_inner_products: bool,
    pub compares_digits: bool,
}

/// All that the price of a sort depends on, besides its algorithm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SortFacts {
    pub rows: usize,
    pub key_bits: usize,
    /// Only this many leading rows need be in their places.
    pub limit: usize,
    pub ties: Ties,
}

#[derive(Clone, Copy, Debug)]
pub struct PricedSort {
    pub shape: SortShape,
    pub price: f64,
    pub rounds: u64,
}

impl SortFacts {
    /// A stable sort of all rows.
    pub fn stable(rows: usize, key_bits: usize) -> SortFacts {
        SortFacts { rows, key_bits, limit: rows, ties: Ties::Stable }
    }
}

fn bytes_and_work(network: Network, cost: &Cost) -> f64 {
    cost.mean_bytes() * network.seconds_per_byte() + cost.work / 1e9
}

impl<'a> Prices<'a> {
    pub fn new(model: &'a dyn CostModel, network: Network, round_share: f64) -> Prices<'a> {
        let rows = SAMPLE_ROWS;
        let width = SAMPLE_BITS as u32;
        let cells = (SAMPLE_ROWS * SAMPLE_BITS) as f64;
        let unit = |operation: Operation| bytes_and_work(network, &model.price(&operation)) / cells;
        let lookup = |entries| unit(Operation::Gates(vec![Gate::Lookup { rows, entries }]));
        let permuting = |kept: usize| {
            let keep = Keep::all(kept);
            let widths = Vec::new();
            unit(Operation::ApplyPermutation { rows, route: Route::Forward, keep, planes: SAMPLE_BITS, widths })
        };
        let inner_product = unit(Operation::Gates(vec![Gate::Dot { rows, width }]));
        let summed_selections = unit(Operation::Convert(vec![Conversion::SelectTotal { rows, width }]));
        let permute = permuting(1);
        Prices {
            model,
            network,
            round_share,
            gate: unit(Operation::Gates(vec![Gate::And { rows, terms: 1 }; SAMPLE_BITS])),
            entry: lookup(2 * SAMPLE_BITS) - lookup(SAMPLE_BITS),
            select: unit(Operation::Convert(vec![Conversion::Select { rows, width }])),
            convert: unit(Operation::Convert(vec![Conversion::BitsToArithmetic { rows, bits: 1, width }])),
            permute,
            reshare: permuting(rows) - permute,
            has_cheap_inner_products: inner_product < summed_selections,
            compares_digits: model.compares_digits(),
        }
    }

    /// The price of rounds that other steps share.
    pub fn rounds(&self, rounds: f64) -> f64 {
        rounds * self.round_share * self.network.seconds_per_round()
    }

    /// What rounds cost beyond their price if no other step shares them.
    pub fn unshared_rounds(&self, rounds: f64) -> f64 {
        rounds * self.network.seconds_per_round() - self.rounds(rounds)
    }

    pub fn sort(&self, facts: SortFacts, algorithm: SortAlgorithm) -> PricedSort {
        let SortFacts { rows, key_bits, limit, ties } = facts;
        let shape = SortShape { rows, key_bits, limit, ties, algorithm };
        let cost = self.model.price(&Operation::Sort(shape));
        let rounds = cost.rounds();
        PricedSort { shape, price: bytes_and_work(self.network, &cost) + self.rounds(rounds as f64), rounds }
    }

    /// The price of making a permutation of so many rows from their destinations.
    pub fn place(&self, rows: usize) -> f64 {
        let rows = rows.min(MAX_ROWS);
        self.sort(SortFacts::stable(rows, bits_for(rows) as usize), SortAlgorithm::Destinations).price
    }

    /// The price of permuting this many bits, counted over all rows, and sharing them again.
    pub fn permuted_bits(&self, bits: usize) -> f64 {
        bits as f64 * (self.permute + self.reshare)
    }

    /// The price of carrying `bits` along an alignment of `rows` rows to `kept` of them.
    pub fn sweep(&self, rows: usize, kept: usize, bits: usize) -> f64 {
        (2.0 * rows as f64 * self.permute + kept as f64 * self.reshare) * bits as f64
    }
}
